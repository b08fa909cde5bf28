"""Expands words as bash will: braces, `~`, variables, substitutions, splitting and globs.

Theory of operation: the steps go in bash's order. Braces turn one word into several. Each part of a word then becomes
a piece: its value, whether it was quoted, and whether an expansion gave it. Unquoted pieces from expansions are split
at blanks, and last the unquoted patterns are matched against the files (`files.py`).

A value that only exists at run time is an Unknown, and makes its whole word one. That word keeps what is still
certain, such as the text that it starts with. Where bash and zsh would differ, the command is marked as opaque.
"""

import os
import re
from collections.abc import Callable
from fnmatch import fnmatchcase

from msgspec import structs

from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.repo.paths import Locations
from sentinel_tui.shell.braces import brace_expanded
from sentinel_tui.shell.files import GLOB, Files, is_approximate
from sentinel_tui.shell.state import ShellState
from sentinel_tui.shell.syntax import Arithmetic, Node, Part, Substitution, Text, Unreadable, Variable, Word
from sentinel_tui.shell.types import Touch
from sentinel_tui.shell.values import (
    DIGITS,
    PRINTED_DIGITS,
    UNKNOWN,
    Array,
    Matched,
    Unknown,
    Value,
    is_number,
    outline,
)
from sentinel_tui.shell.work_limit import WorkLimit

MAX_TRIMMED = 1_000
COST_OF_AN_ALTERNATIVE = 100
"""In characters: a word that braces make takes far longer than its length suggests."""

_COUNTERS = frozenset(("?", "$", "#", "RANDOM", "SECONDS", "LINENO", "BASHPID", "UID", "EUID"))
_ASSIGNS = lazy(r"[A-Za-z_]\w*\+?=", re.ASCII)
_TILDE = lazy(r"^(~[^/]*)")
_TILDE_IN_VALUE = lazy(r"(?:^|(?<=:))(~[^/:]*)")
_Piece = tuple[Value, bool, bool]
"""A value, whether it is quoted, and whether an expansion gave it."""


class Expander:
    """Expands the words of one simple command, in one folder."""

    def __init__(
        self,
        state: ShellState,
        cwd: str,
        locations: Locations,
        files: Files,
        work_limit: WorkLimit,
        substitute: Callable[[Node, ShellState], Value],
        may_abort: Callable[[ShellState], None],
        note_difference: Callable[[str], None],
    ) -> None:
        self._state = state
        self._cwd = cwd
        self._locations = locations
        self._files = files
        self._work_limit = work_limit
        self._substitute = substitute
        self._may_abort = may_abort
        self._note_difference = note_difference
        self.touches: list[Touch] = []
        """The environment's variables that it read."""
        self.listed: list[Touch] = []
        """The folders outside the tree in which its patterns start."""

    def words(self, words: list[Word], *, in_array: bool = False) -> list[Value]:
        values: list[Value] = []
        plain = 0
        for word in words:
            if isinstance(word, str):
                plain += len(word) + 1
                values.append(word)
            elif array := self._whole_array(word):
                self._work_limit.spend(sum(len(str(item)) + 1 for item in array.items))
                values += array.items
            else:
                alternatives = brace_expanded(word)
                self._work_limit.spend(COST_OF_AN_ALTERNATIVE * (len(alternatives) - 1))
                for alternative in alternatives:
                    named = alternative is word and not in_array and _split_assignment(word)
                    if named:
                        pieces = self._assignment(*named)
                    else:
                        pieces = self._pieces(alternative, is_split=True)
                    values += self._fields(pieces)
        self._work_limit.spend(plain)
        return values

    def one(self, word: Word, *, is_value: bool = False) -> Value:
        """As for an assignment's value or a heredoc: neither split nor globbed."""
        if isinstance(word, str):
            return _joined(self._pieces([Text(word, True)], is_value), splitting=False)
        return _joined(self._pieces(word, is_value), splitting=False)

    def declared(self, word: Word) -> list[Value]:
        """An argument of `export` that looks like an assignment is neither split nor globbed."""
        if isinstance(word, str) or brace_expanded(word)[0] is not word:
            named = None
        else:
            named = _split_assignment(word)
        if named:
            return [_joined(self._assignment(*named), splitting=False)]
        return self.words([word])

    def _assignment(self, name: str, value: list[Part]) -> list[_Piece]:
        return [(name, False, False), *self._pieces(value, is_value=True)]

    def _whole_array(self, word: list[Part]) -> Array | None:
        match word:
            case [Text(text=""), Variable(name=name, quoted=True, operator="each")]:
                value = self._state.values.get(name)
                if not isinstance(value, Array):
                    return None
                return value
        return None

    def _pieces(self, parts: list[Part], is_value: bool = False, *, is_split: bool = False) -> list[_Piece]:
        pieces: list[_Piece] = []
        for part in parts:
            if isinstance(part, Text):
                if part.quoted or "~" not in part.text:
                    pieces.append((part.text, part.quoted, False))
                else:
                    pieces += self._with_home(part.text, not pieces, part is parts[-1], is_value)
            elif isinstance(part, Variable):
                # `"$@"` and `"${list[@]}"` give many words, quoted or not.
                many = part.name == "@" or part.operator in ("part", "each")
                value = self._variable(part)
                # An unset `$!` keeps bash from splitting the rest of its word.
                is_odd = part.name == "!" and not part.quoted and len(parts) > 1
                if not part.quoted and is_split and _is_changed_by_splitting(value):
                    self._note_difference("zsh neither splits a variable into words nor expands a pattern in it.")
                if is_odd:
                    pieces.append((UNKNOWN, part.quoted and not many, True))
                else:
                    pieces.append((value, part.quoted and not many, True))
            elif isinstance(part, Substitution):
                output = self._substitute(part.body, self._state.moved(self._cwd))
                if isinstance(output, str):
                    if output == DIGITS:
                        output = PRINTED_DIGITS
                    else:
                        output = output.rstrip("\n")
                if part.is_process:
                    pieces.append(("/dev/fd/63", part.quoted, True))
                else:
                    pieces.append((output, part.quoted, True))
            else:
                pieces.append((self._arithmetic(part), True, True))
        self._work_limit.spend(
            sum(
                len(value) + 1 if isinstance(value, str) else len(value.start) + len(value.outline)
                for value, _, _ in pieces
            )
        )
        return pieces

    def _with_home(self, text: str, is_first: bool, is_last: bool, is_value: bool) -> list[_Piece]:
        if is_value:
            chunks = _TILDE_IN_VALUE.split(text)
        else:
            chunks = _TILDE.split(text)
        pieces: list[_Piece] = []
        for index, chunk in enumerate(chunks):
            if index % 2 == 0 or (index == 1 and not chunks[0] and not is_first):
                pieces.append((chunk, False, False))
            else:
                is_plain = chunk == "~" and (is_last or bool(chunks[index + 1]))
                if is_plain:
                    pieces.append((self._lookup("HOME"), True, False))
                else:
                    pieces.append((UNKNOWN, True, False))
        return pieces

    def _lookup(self, name: str) -> Value:
        if name in _COUNTERS:
            return DIGITS
        if name == "!":
            return PRINTED_DIGITS
        if name in self._state.values:
            value = self._state.values[name]
            if isinstance(value, Array):
                return UNKNOWN
            return value
        if name == "PWD":
            return self._cwd
        if name == "HOME":
            return self._locations.home
        if name == "PATH":
            # Left as it is written, so that `PATH=bin:$PATH` has a shape.
            return "$PATH"
        if name == "TMPDIR" and name in self._locations.exported:
            return self._locations.temp[0]
        self.touches.append(Touch(name, "variable"))
        return UNKNOWN

    def _variable(self, variable: Variable) -> Value:
        if variable.name == "PIPESTATUS" and not variable.operand:
            return PRINTED_DIGITS
        value, operator = self._lookup(variable.name), variable.operator
        if not operator:
            return value
        operand = self.one(variable.operand)
        if operator in ("length", "part"):
            self._may_abort(self._state)
        if operator == "length":
            return DIGITS
        if operator == ":-" and isinstance(value, str) and value.replace(PRINTED_DIGITS, ""):
            return value
        if operator == ":-" and is_number(value) and is_number(operand):
            return PRINTED_DIGITS
        if operator == ":-" and variable.name == "TMPDIR" and operand == "/tmp" and "TMPDIR" not in self._state.values:
            return operand
        if operator in ("#", "##", "%", "%%") and isinstance(value, str) and isinstance(operand, str):
            self._work_limit.spend(min(len(value), MAX_TRIMMED) * len(operand))
            return _trimmed(value, operator, operand)
        return UNKNOWN

    def _arithmetic(self, arithmetic: Arithmetic) -> str:
        # Bash evaluates a variable's text as an expression, and a subscript in that text can run a command.
        self._may_abort(self._state)
        text = self.one(arithmetic.expression)
        plain = isinstance(text, str) and re.fullmatch(r"[\w\0\s()+*/%<>=!&|^~?:,-]*", text, re.ASCII)
        if not plain or re.search(r"\w\0|\0\w|\+\+|--|(?<![=!<>])=(?!=)|<<=|>>=", plain[0]):
            raise Unreadable("its arithmetic sets a variable or uses text that is only known at run time")
        if not all(is_number(self._lookup(name)) for name in re.findall(r"[A-Za-z_]\w*", plain[0])):
            raise Unreadable("its arithmetic uses a variable that may not be a number")
        return DIGITS

    def _fields(self, pieces: list[_Piece]) -> list[Value]:
        if any(isinstance(value, Unknown) for value, _, _ in pieces):
            return [_joined(pieces, splitting=True)]
        if any(expanded and "$PATH" in str(value) for value, _, expanded in pieces):
            is_setting = re.fullmatch(r"\w*PATH=", str(pieces[0][0])) is not None
            if is_setting:
                return [_joined(pieces, splitting=False)]
            return [Unknown(splits=True)]
        fields: list[list[tuple[str, bool]]] = [[]]
        for value, quoted, expanded in pieces:
            assert isinstance(value, str)
            if expanded and not quoted and "\\" in value and GLOB.search(value):
                return [Unknown(splits=True)]
            if expanded and not quoted:
                first, *others = re.split(r"[ \t\n]+", value)
            else:
                first, *others = (value,)
            fields[-1].append((first, quoted))
            fields += [[(other, False)] for other in others]
        values = [
            value for field in fields if any(text or quoted for text, quoted in field) for value in self._glob(field)
        ]
        # A loop over a glob works on as many files as the glob itself does.
        is_matched = any(isinstance(value, Matched) for value, _, _ in pieces)
        return [Matched(value) if is_matched and isinstance(value, str) else value for value in values]

    def _glob(self, field: list[tuple[str, bool]]) -> list[Value]:
        whole = "".join(text for text, _ in field)
        if whole == "[" or not any(GLOB.search(text) for text, quoted in field if not quoted):
            return [whole]
        if any("[" in text for text, quoted in field if not quoted) and any(
            quoted and re.search(r"[][*?!^-]", text) for text, quoted in field
        ):
            return [Unknown(splits=True)]
        pattern = "".join(GLOB.sub(r"[\g<0>]", text) if quoted else text for text, quoted in field)
        cwd = self._files.leads_to(self._cwd, "/")[0]
        matches = self._files.glob(pattern.replace(DIGITS, "*"), cwd)
        folders = self._files.leads_to(os.path.dirname(GLOB.split(whole)[0]) or ".", cwd)
        self.listed += [Touch(folder, "list") for folder in folders if not self._locations.is_inside(folder)]
        # Where it is not certain that anything matches, the pattern may stay as it is.
        are_new = self._files.changes and not any(os.path.lexists(os.path.join(cwd, name)) for name in matches)
        if not matches or are_new or DIGITS in whole or is_approximate(pattern):
            matches.insert(0, whole)
        return [Matched(name) for name in matches]


def _joined(pieces: list[_Piece], *, splitting: bool) -> Value:
    unknown = [(index, value) for index, (value, _, _) in enumerate(pieces) if isinstance(value, Unknown)]
    texts = [value if isinstance(value, str) else "" for value, _, _ in pieces]
    if not unknown:
        if any(isinstance(text, Matched) for text in texts):
            return Matched("".join(texts))
        return "".join(texts)
    first, value = unknown[0]
    splits = splitting and any(
        not quoted and (not each.is_token if isinstance(each, Unknown) else bool(re.search(r"[\s*?\[]", each)))
        for each, quoted, _ in pieces
    )
    known = "".join(texts)
    if len(unknown) == 1 and not known:
        return structs.replace(value, splits=splits)
    # A range such as `$base..HEAD` is still a revision.
    is_token = all(each.is_token for _, each in unknown) and re.fullmatch(r"([\w^~.][\w^~.-]*)?", known) is not None
    start = ("".join(texts[:first]) + value.start).partition(PRINTED_DIGITS)[0]
    return Unknown(start, splits, is_token and not splits, outline="".join(outline(each) for each, _, _ in pieces))


def _is_changed_by_splitting(value: Value) -> bool:
    if isinstance(value, Unknown):
        return False
    # A pattern that matched nothing gives zsh no word at all.
    return bool(re.search(r"\s", value) or (GLOB.search(value) and not isinstance(value, Matched)))


def _split_assignment(word: list[Part]) -> tuple[str, list[Part]] | None:
    first = word[0]
    if isinstance(first, Text) and not first.quoted and (named := _ASSIGNS.match(first.text)):
        rest = first.text[named.end() :]
        if rest:
            return named[0], [Text(rest, False), *word[1:]]
        return named[0], word[1:]
    return None


def _trimmed(value: str, operator: str, pattern: str) -> Value:
    """The value of `${name#pattern}`, or of its forms with `##`, `%` and `%%`."""
    if len(value) + len(pattern) > MAX_TRIMMED or re.search(r"[\0\[\\$]", value + pattern):
        return UNKNOWN
    sizes = list(range(len(value) + 1))
    if operator in ("##", "%%"):
        sizes.reverse()
    for size in sizes:
        if operator[0] == "#":
            removed, kept = value[:size], value[size:]
        else:
            kept, removed = value[: len(value) - size], value[len(value) - size :]
        if fnmatchcase(removed, pattern):
            return kept
    return value
