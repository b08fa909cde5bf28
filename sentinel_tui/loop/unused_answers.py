"""Follows whether the agent has acted on each yes from the inbox."""

from posixpath import dirname

from sentinel_tui.cards.answers import REJECTIONS
from sentinel_tui.checkpoints.records import Checkpoint
from sentinel_tui.journal.events import Decided, Parked, Unparked
from sentinel_tui.policy.verdicts import Requirement
from sentinel_tui.session.decisions import OWN_TOOLS, connection_summary


class UnusedAnswers:
    """A yes to a refused call, or to a change that was taken back, is used by that call or by a change to its file.

    A yes to a command's connection is used by that command too, or when the connection is made.
    """

    def __init__(self) -> None:
        self._questions: dict[str, Parked] = {}
        self._refused_calls: dict[str, str] = {}
        """By question, until the call runs."""
        self._unused: dict[str, Parked] = {}
        self._own_calls: set[str] = set()
        """Such as hooks, which the agent cannot run again."""
        self.allowed_calls: set[str] = set()
        """The refused calls that got a yes, and have not been tried since."""

    @property
    def names(self) -> list[str]:
        return sorted({self._refused_calls.get(id, parked.card.subject) for id, parked in self._unused.items()})

    def note_question(self, parked: Parked) -> None:
        self._questions[parked.id] = parked

    def note_answer(self, answer: Unparked) -> None:
        parked = self._questions.pop(answer.id, None)
        if parked is None or answer.value in REJECTIONS:
            return
        if parked.id in self._refused_calls:
            self.allowed_calls.add(self._refused_calls[parked.id])
        is_write = any(each.path and each.kind in ("scope", "gate") for each in parked.claim.requirements)
        is_connection = bool(_connections(parked)) and parked.card.subject not in self._own_calls
        if parked.id in self._refused_calls or is_write or is_connection:
            self._unused[parked.id] = parked

    def note_call(self, event: Decided, call: str) -> None:
        if event.tool in OWN_TOOLS:
            self._own_calls.add(event.summary)
        self.allowed_calls.discard(call)
        for question in [id for id, refused in self._refused_calls.items() if refused == call]:
            self._unused.pop(question, None)
            if event.allowed:
                del self._refused_calls[question]
        if event.allowed:
            self._unused.pop(event.parked, None)
            for id, parked in list(self._unused.items()):
                is_run_again = event.summary == parked.card.subject and id not in self._refused_calls
                if is_run_again or event.summary in _connections(parked):
                    del self._unused[id]
        elif event.parked:
            self._refused_calls[event.parked] = call

    def note_step(self, checkpoint: Checkpoint) -> None:
        for id, parked in list(self._unused.items()):
            if any(_is_about(need, each.path) for need in parked.claim.requirements for each in checkpoint.changes):
                del self._unused[id]


def _connections(parked: Parked) -> list[str]:
    """As the journal names them. A yes to the registries or to the check's host is for whichever command needs it."""
    if parked.claim.is_recurring:
        return []
    rules = [each.rule for each in parked.claim.requirements if each.rule and each.kind == "host"]
    return [connection_summary(rule.target, rule.by) for rule in rules]


def _is_about(requirement: Requirement, path: str) -> bool:
    """`path` is relative to the tree. A generator may give a gated file another name the next time."""
    if requirement.kind == "gate" and dirname(path) and dirname(requirement.path).endswith(f"/{dirname(path)}"):
        return True
    return requirement.path.endswith(f"/{path}")
