"""Expands words as bash will: braces, `~`, variables, substitutions, splitting and globs."""

import re
from collections.abc import Callable
from fnmatch import fnmatchcase

from msgspec import structs

from sentinel_tui.shell.files import GLOB, Files
from sentinel_tui.shell.places import Places
from sentinel_tui.shell.reading import Touch
from sentinel_tui.shell.scope import Scope
from sentinel_tui.shell.syntax import Arithmetic, Node, Part, Substitution, Text, TooLarge, Unreadable, Variable, Word
from sentinel_tui.shell.values import DIGITS, UNKNOWN, Matched, Unknown, Value, is_number

MOST_WORDS = 1_000
"""From one brace expansion."""
LONGEST_VALUE = 2_000_000

_COUNTERS = frozenset(("?", "$", "!", "#", "RANDOM", "SECONDS", "LINENO", "PPID", "BASHPID", "UID", "EUID"))
_BRACES = re.compile(r"\{(?:([^{}]*,[^{}]*)|(-?\d{1,9})\.\.(-?\d{1,9}))\}")
_SLOT = re.compile("\0(\\d+)\0")
_Piece = tuple[Value, bool, bool]
"""A value, whether it is quoted, and whether an expansion gave it."""


class Expander:
    """For one simple command, in one folder."""

    def __init__(
        self, scope: Scope, cwd: str, places: Places, files: Files, substitute: Callable[[Node, Scope], Value]
    ) -> None:
        self._scope = scope
        self._cwd = cwd
        self._places = places
        self._files = files
        self._substitute = substitute
        self.touches: list[Touch] = []
        """The environment's variables that it read."""

    def words(self, words: list[Word]) -> list[Value]:
        values: list[Value] = []
        for word in words:
            if isinstance(word, str):
                values.append(word)
            else:
                for alternative in _brace_expanded(word):
                    values += self._fields(self._pieces(alternative))
        return values

    def one(self, word: Word) -> Value:
        """As for an assignment or a heredoc: neither split nor globbed."""
        return word if isinstance(word, str) else _joined(self._pieces(word), splitting=False)

    def _pieces(self, parts: list[Part]) -> list[_Piece]:
        pieces: list[_Piece] = []
        for part in parts:
            if isinstance(part, Text):
                text = part.text
                if not pieces and not part.quoted and text.startswith("~"):
                    plain = text.startswith("~/") or (text == "~" and len(parts) == 1)
                    pieces.append((self._lookup("HOME") if plain else UNKNOWN, True, False))
                    text = text[1:]
                pieces.append((text, part.quoted, False))
            elif isinstance(part, Variable):
                # `"$@"` and `"${list[@]}"` give many words, quoted or not.
                many = part.name == "@" or part.operator == "part"
                pieces.append((self._variable(part), part.quoted and not many, True))
            elif isinstance(part, Substitution):
                output = self._substitute(part.body, self._scope.moved(self._cwd))
                text_or_unknown = output.rstrip("\n") if isinstance(output, str) else output
                pieces.append(("/dev/fd/63" if part.is_process else text_or_unknown, part.quoted, True))
            else:
                pieces.append((self._arithmetic(part), True, True))
        return pieces

    def _lookup(self, name: str) -> Value:
        if name in _COUNTERS:
            return DIGITS
        if name in self._scope.values:
            return self._scope.values[name]
        if name == "PWD":
            return self._cwd
        if name == "HOME":
            return self._places.home
        if name == "PATH":
            # Left as it is written, so that `PATH=bin:$PATH` has a shape.
            return "$PATH"
        if name == "TMPDIR" and name in self._places.exported:
            return self._places.temp[0]
        self.touches.append(Touch(name, "variable"))
        return UNKNOWN

    def _variable(self, variable: Variable) -> Value:
        if variable.name == "PIPESTATUS":
            return DIGITS
        value, operator = self._lookup(variable.name), variable.operator
        if not operator:
            return value
        operand = self.one(variable.operand)
        if operator == "length":
            return DIGITS
        if operator == ":-" and isinstance(value, str) and value:
            return value
        if operator == ":-" and variable.name == "TMPDIR" and operand == "/tmp" and "TMPDIR" not in self._scope.values:
            return operand
        if operator in ("#", "##", "%", "%%") and isinstance(value, str) and isinstance(operand, str):
            return _trimmed(value, operator, operand)
        return UNKNOWN

    def _arithmetic(self, arithmetic: Arithmetic) -> str:
        # Bash evaluates a variable's text as an expression, and a subscript in that text can run a command.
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
        fields: list[list[tuple[str, bool]]] = [[]]
        for value, quoted, expanded in pieces:
            assert isinstance(value, str)
            if expanded and not quoted and "\\" in value and GLOB.search(value):
                return [Unknown(splits=True)]
            first, *others = re.split(r"[ \t\n]+", value) if expanded and not quoted else (value,)
            fields[-1].append((first, quoted))
            fields += [[(other, False)] for other in others]
        return [
            value for field in fields if any(text or quoted for text, quoted in field) for value in self._glob(field)
        ]

    def _glob(self, field: list[tuple[str, bool]]) -> list[Value]:
        whole = _limited("".join(text for text, _ in field))
        if whole == "[" or not any(GLOB.search(text) for text, quoted in field if not quoted):
            return [whole]
        if any("[" in text for text, quoted in field if not quoted) and any(
            quoted and re.search(r"[][*?!^-]", text) for text, quoted in field
        ):
            return [Unknown(splits=True)]
        pattern = "".join(GLOB.sub(r"[\g<0>]", text) if quoted else text for text, quoted in field)
        cwd = self._files.leads_to(self._cwd, "/")[0]
        matches = self._files.glob(pattern.replace(DIGITS, "*"), cwd) or [whole]
        return [Matched(name) for name in matches]


def _joined(pieces: list[_Piece], *, splitting: bool) -> Value:
    unknown = [(index, value) for index, (value, _, _) in enumerate(pieces) if isinstance(value, Unknown)]
    texts = [value if isinstance(value, str) else "" for value, _, _ in pieces]
    if not unknown:
        return _limited("".join(texts))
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
    return Unknown("".join(texts[:first]) + value.start, splits, is_token and not splits)


def _limited(text: str) -> str:
    if len(text) > LONGEST_VALUE:
        raise TooLarge(f"a word grows past {LONGEST_VALUE:,} characters")
    return text


def _trimmed(value: str, operator: str, pattern: str) -> Value:
    if len(value) > MOST_WORDS or re.search(r"[\0\[\\$]", value + pattern):
        return UNKNOWN
    sizes = range(len(value) + 1)
    for size in reversed(sizes) if len(operator) == 2 else sizes:
        cut = size if operator[0] == "#" else len(value) - size
        removed, kept = (value[:cut], value[cut:]) if operator[0] == "#" else (value[cut:], value[:cut])
        if fnmatchcase(removed, pattern):
            return kept
    return value


def _brace_expanded(parts: list[Part]) -> list[list[Part]]:
    if not any(isinstance(part, Text) and not part.quoted and "{" in part.text for part in parts):
        return [parts]
    # Quoted and computed parts take no part in it, so numbered slots stand in for them.
    template = "".join(
        part.text if isinstance(part, Text) and not part.quoted else f"\0{index}\0" for index, part in enumerate(parts)
    )
    if any(isinstance(parts[int(index)], Variable) for index in re.findall(r"\0(\d+)\0(?=[{},])", template)):
        raise Unreadable("braces may extend a variable's name")
    done: list[str] = []
    pending = [template]
    while pending:
        text = pending.pop()
        if (found := _BRACES.search(text)) is None:
            if re.search(r"\{.*(,|\.\.).*\}", text[:MOST_WORDS], re.DOTALL) and not re.search(
                r"@\{[^{},.]*\}\.\.", text
            ):
                raise Unreadable("it has an unusual brace expansion")
            done.append(text)
            continue
        pending += [text[: found.start()] + each + text[found.end() :] for each in reversed(_alternatives(found))]
        if len(done) + len(pending) > MOST_WORDS or len(text) > MOST_WORDS:
            raise Unreadable("a brace expansion is too large to follow")
    return [
        [parts[int(each)] if odd % 2 else Text(each, False) for odd, each in enumerate(_SLOT.split(text)) if each]
        for text in done
    ]


def _alternatives(found: re.Match[str]) -> list[str]:
    if found[1] is not None:
        return found[1].split(",")
    first, last = int(found[2]), int(found[3])
    width = max(len(found[2]), len(found[3])) if re.match(r"-?0\d", found[2]) or re.match(r"-?0\d", found[3]) else 0
    numbers = range(first, last + 1) if first <= last else range(first, last - 1, -1)
    return [str(number).zfill(width) for number in numbers[: MOST_WORDS + 1]]
