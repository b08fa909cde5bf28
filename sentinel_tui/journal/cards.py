"""A question for the person, complete enough that a view needs no policy to draw it."""

from typing import Literal

from msgspec import Struct

Language = Literal["bash", "diff", "text", "markdown"]
Duration = Literal["session", "ledger"]
_DURATION_WORDS: dict[Duration, str] = {"session": "for this session", "ledger": "for good"}


class Choice(Struct, frozen=True, omit_defaults=True):
    key: str
    value: str
    label: str
    takes_text: bool = False
    lasts: Duration | None = None
    """How long the grant lasts, where the label says so."""
    short_label: str = ""
    """The label without the words for `lasts`."""
    remembers: tuple[str, ...] = ()
    """The rules that it would store, on a card whose choices store different ones."""

    @classmethod
    def lasting(cls, key: str, value: str, words: str, lasts: Duration) -> "Choice":
        """A choice whose label ends by saying how long its grant lasts."""
        return cls(key, value, f"{words} {_DURATION_WORDS[lasts]}", lasts=lasts, short_label=words)


class Detail(Struct, frozen=True):
    title: str
    text: str
    language: Language = "text"


class Card(Struct, frozen=True, omit_defaults=True):
    """Every string here may hold an agent's text: draw it as text, with control characters escaped."""

    id: str
    kind: Literal["approval", "gate", "budget", "question", "aftercheck", "blocked", "setup", "plan"]
    principal: str
    title: str
    subject: str
    """The command, path or question, whole."""
    choices: tuple[Choice, ...]
    language: Language = "text"
    marks: tuple[tuple[int, int], ...] = ()
    """The character ranges of `subject` that need the answer."""
    grade: str = ""
    why: tuple[str, ...] = ()
    remembers: tuple[str, ...] = ()
    """Exactly what "always" would store."""
    details: tuple[Detail, ...] = ()
    undo: str = ""
    """What undo could not take back after a yes, unless `why` says so."""
    may_edit: tuple[str, ...] = ()
    """The paths that approving a plan adds to the Write scope."""

    def rules_by_key(self) -> list[tuple[str, str]]:
        """Each rule that an answer would store, after that answer's key."""
        if any(choice.remembers for choice in self.choices):
            return [(choice.key, rule) for choice in self.choices for rule in choice.remembers]
        if self.kind == "blocked":
            # One that was stored before choices had `remembers` holds lines such as "a: the rule".
            return [(line[0], line[3:]) for line in self.remembers]
        key = next((choice.key for choice in self.choices if choice.value == ALWAYS.value), ALWAYS.key)
        return [(key, rule) for rule in self.remembers]

    def label_of(self, value: str) -> str:
        return next((each.label for each in self.choices if each.value == value), value)


class Answer(Struct, frozen=True):
    value: str
    text: str = ""


ONCE = Choice("y", "once", "once")
ONE_CALL = "one call"
"""An answer's value that allows the call one time, on a card whose `y` would last for the session."""
ALWAYS = Choice("a", "always", "always")
REJECT = Choice("n", "reject", "reject")
EDIT = Choice("e", "edit", "edit", takes_text=True)
PICKED = Choice("Enter", "picked", "send those ticked")
"""On a card with this choice, the options' keys tick them. The answer's text joins the ticked labels with ", "."""
EXPLAIN = Choice("r", "explain", "reject with a message", takes_text=True)
