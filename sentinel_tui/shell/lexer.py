"""Reads bash words: quotes, variables, substitutions and heredoc bodies."""

import re
from abc import ABC, abstractmethod

from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.shell import old_bash
from sentinel_tui.shell.dialects import AFTER_A_DOLLAR, AFTER_A_NAME, check_word
from sentinel_tui.shell.syntax import (
    Arithmetic,
    Node,
    Part,
    Redirect,
    Substitution,
    Text,
    TooLarge,
    Unreadable,
    Variable,
    Word,
)
from sentinel_tui.shell.types import Span
from sentinel_tui.shell.work_limit import WorkLimit

MAX_NESTING = 100

_BARE = lazy(r"""[^ \t\n\\'"`$|&;()<>]++(?>(?:\\\n|[^ \t\n\\'"`$|&;()<>]++)*)""")
_IN_QUOTES = lazy(r'[^\\"`$]+')
_IN_HEREDOC = lazy(r"[^\\`$]+")
_IN_BRACES = lazy(r"""[^\\'"`${}<>]+|[<>](?!\()""")
_IN_ARITHMETIC = lazy(r"[\w \t+*/%<>=!&|^~?:,-]+", re.ASCII)
_NAME = lazy(r"[A-Za-z_]\w*|[\d@*#?$!-]", re.ASCII)
_BRACED = lazy(
    r"(#(?!\}))?([A-Za-z_]\w*|\d+|[@*#?$]|!(?=\}))(\[(?:[@*]|\d+)\])?"
    r"(:\d+(?::\d+)?(?=\})|:?[-+?]|##?|%%?|//?|\^\^?|,,?|(?=\}))",
    re.ASCII,
)
_BACKTICKS = lazy(r"`((?:[^`\\]|\\.)*)`", re.DOTALL)
_ANSI_C = lazy(r"'((?:[^'\\]|\\.)*)'", re.DOTALL)
_ANSI_ESCAPE = lazy(r"\\(x[0-9a-fA-F]{2}|[0-3][0-7]{2}|.)", re.DOTALL)
_ESCAPE = lazy(r"\\.", re.DOTALL)
_ANSI_LETTERS = dict(zip("abeEfnrtv\\'\"?", "\a\b\x1b\x1b\f\n\r\t\v\\'\"?", strict=True))


def check_depth(depth: int) -> None:
    if depth > MAX_NESTING:
        raise TooLarge(f"it nests more than {MAX_NESTING} levels deep")


class Lexer(ABC):
    """The lowest layer of the parser: it reads words. `at` is its position in the text."""

    def __init__(self, text: str, depth: int = 0, span: Span | None = None) -> None:
        self.text = text
        self.at = 0
        self.depth = depth
        self.fixed_span = span
        """Where this text stands in the command, if it is not the command itself."""
        self.heredocs: list[tuple[Redirect, str, bool]] = []
        """Those whose bodies start on the next line, each with its delimiter and whether that was quoted."""
        self.in_substitution = False
        self.work_limit = WorkLimit()

    @abstractmethod
    def commands(self, *, one_line: bool = False) -> Node:
        """Reads commands up to a closing token or the end."""

    @abstractmethod
    def program(self) -> Node:
        """Reads the whole text."""

    def descend(self) -> None:
        self.depth += 1
        check_depth(self.depth)

    def word(self) -> list[Part]:
        text = self.text
        parts: list[Part] = []
        while self.at < len(text):
            character = text[self.at]
            if bare := _BARE.match(text, self.at):
                parts.append(Text(bare[0].replace("\\\n", ""), False))
                self.at = bare.end()
            elif character == "'":
                end = text.find("'", self.at + 1)
                if end < 0:
                    raise Unreadable("a quote is not closed")
                parts.append(Text(text[self.at + 1 : end], True))
                self.at = end + 1
            elif character == "\\":
                escaped = text[self.at + 1 : self.at + 2]
                if escaped != "\n":
                    parts.append(Text(escaped or "\\", True))
                self.at += 1 + len(escaped)
            elif character in "<>" and text.startswith("(", self.at + 1):
                self.at += 2
                parts.append(Substitution(self._substituted(), True, is_process=True))
            elif character in '"$`':
                self._expansion(parts, quoted=False)
            else:
                break
        if not parts:
            raise Unreadable("a word is missing")
        check_word(parts)
        old_bash.check_word(parts, ends_text=self.at >= len(text))
        return parts

    def read_heredocs(self) -> None:
        """Call it just past a newline."""
        for redirect, delimiter, quoted in self.heredocs:
            start, tabs = self.at, ""
            if redirect.operator == "<<-":
                tabs = "\t"
            lines = self._lines_before(delimiter, tabs)
            body = "".join(line + "\n" for line in lines)
            # Bash ends a heredoc early or late in these cases, and its versions differ.
            if not quoted and "\\\n" in body:
                joined = _ESCAPE.sub(lambda pair: "" if pair[0] == "\\\n" else pair[0], body)
                *lines, unfinished = [line.lstrip(tabs) for line in joined.split("\n")]
                if tabs or unfinished or delimiter in lines:
                    raise Unreadable("a heredoc's line is continued where that may move its end")
            if self.in_substitution and any(line.startswith(delimiter) and ")" in line for line in lines):
                raise Unreadable("a heredoc ends on the line that closes its substitution")
            if self.in_substitution:
                old_bash.check_heredoc_in_substitution(body)
            inner = type(self)(body, self.depth, self.fixed_span or (start, self.at))
            if quoted:
                redirect.target = body
            else:
                redirect.target = inner.heredoc_body()
        self.heredocs = []

    def _lines_before(self, delimiter: str, tabs: str) -> list[str]:
        text = self.text
        lines: list[str] = []
        while self.at < len(text):
            end = text.find("\n", self.at)
            if end >= 0:
                line = text[self.at : end].lstrip(tabs)
            else:
                line = text[self.at :].lstrip(tabs)
            self.at = end + 1 or len(text)
            if line == delimiter:
                return lines
            lines.append(line)
        raise Unreadable("a heredoc is not closed")

    def heredoc_body(self) -> Word:
        parts: list[Part] = [Text("", True)]
        self._quoted(parts, _IN_HEREDOC, "$`\\")
        return parts

    def arithmetic(self, closer: str = "))") -> Arithmetic:
        """Call it just past `((`."""
        parts: list[Part] = []
        opened = 0
        while opened or not self.text.startswith(closer, self.at):
            character = self.text[self.at : self.at + 1]
            if plain := _IN_ARITHMETIC.match(self.text, self.at):
                parts.append(Text(plain[0], True))
                self.at = plain.end()
            elif character == "$":
                self._expansion(parts, quoted=True)
            elif character == "(" or (character == ")" and opened):
                if character == "(":
                    opened += 1
                else:
                    opened -= 1
                check_depth(self.depth + opened)
                parts.append(Text(character, True))
                self.at += 1
            else:
                raise Unreadable("its arithmetic is not plain")
        self.at += len(closer)
        return Arithmetic(parts)

    def _quoted(self, parts: list[Part], plain: re.Pattern[str], escapable: str) -> None:
        text = self.text
        while self.at < len(text):
            if found := plain.match(text, self.at):
                parts.append(Text(found[0], True))
                self.at = found.end()
            elif text[self.at] == "\\":
                escaped = text[self.at + 1 : self.at + 2]
                if escaped != "\n":
                    if escaped and escaped in escapable:
                        parts.append(Text(escaped, True))
                    else:
                        parts.append(Text("\\" + escaped, True))
                self.at += 2
            elif text[self.at] in "$`":
                self._expansion(parts, quoted=True, escapable=escapable)
            else:
                return

    def _expansion(self, parts: list[Part], *, quoted: bool, escapable: str = "$`\\") -> None:
        text, start = self.text, self.at
        if text[start] == '"':
            self.at += 1
            parts.append(Text("", True))
            self._quoted(parts, _IN_QUOTES, '$`\\"')
            if not text.startswith('"', self.at):
                raise Unreadable("a quote is not closed")
            self.at += 1
        elif text[start] == "`":
            found = _BACKTICKS.match(text, start)
            if found is None:
                raise Unreadable("a backtick is not closed")
            inside = re.sub(r"\\(.)", lambda pair: pair[1] if pair[1] in escapable else pair[0], found[1])
            if "\\\n" in inside:
                raise Unreadable("a line is continued between backticks")
            # Bash's brace expansion takes such a quote for the end of the outer one.
            if '"' in escapable and '"' in _ESCAPE.sub("", found[1]):
                raise Unreadable("a quote stands between backticks that are quoted themselves")
            self.at = found.end()
            inner = type(self)(inside, self.depth, self.fixed_span or found.span())
            inner.descend()
            parts.append(Substitution(inner.program(), quoted))
        else:
            parts.append(self._dollar(quoted))

    def _dollar(self, quoted: bool) -> Part:
        text = self.text
        self.at += 1
        following = text[self.at : self.at + 1]
        if text.startswith("((", self.at):
            self.at += 2
            self.descend()
            arithmetic = self.arithmetic()
            self.depth -= 1
            return arithmetic
        if following == "(":
            self.at += 1
            return Substitution(self._substituted(), quoted)
        if following == "{":
            return self._braced(quoted)
        if following == "'" and not quoted:
            return self._ansi_c()
        if AFTER_A_DOLLAR.match(text, self.at):
            raise Unreadable("a `$` is followed by something that shells read differently")
        name = _NAME.match(text, self.at)
        if name:
            self.at = name.end()
            if AFTER_A_NAME.match(text, self.at):
                raise Unreadable("zsh reads the `:` after a variable as a modifier")
        # zsh reads `$name[…]` as a subscript, and `$=name` and its like as other expansions.
        if text.startswith(("\\\n", "["), self.at) or (not name and not quoted and following in ('"', "=", "~", "^")):
            raise Unreadable("a `$` is followed by something that shells read differently")
        if name:
            return Variable(name[0], quoted)
        return Text("$", quoted)

    def _substituted(self) -> Node:
        start, waiting, was_inside = self.at, self.heredocs, self.in_substitution
        self.heredocs, self.in_substitution = [], True
        self.descend()
        body = self.commands()
        if not self.text.startswith(")", self.at) or self.heredocs:
            raise Unreadable("a substitution is not closed")
        self.at += 1
        old_bash.check_substitution(self.text, start, self.at)
        self.depth -= 1
        self.heredocs, self.in_substitution = waiting, was_inside
        return body

    def _braced(self, quoted: bool) -> Variable:
        found = _BRACED.match(self.text, self.at + 1)
        if found is None:
            raise Unreadable("a `${…}` is of a kind that can run code or set variables")
        length, name, subscript, operator = found.groups()
        self.at = found.end()
        self.descend()
        operand: list[Part] = []
        while (character := self.text[self.at : self.at + 1]) != "}":
            if plain := _IN_BRACES.match(self.text, self.at):
                operand.append(Text(plain[0], quoted))
                self.at = plain.end()
            elif character == "$" and not self.text.startswith("$'", self.at):
                self._expansion(operand, quoted=quoted)
            else:
                raise Unreadable("a `${…}` holds quotes or is not closed")
        self.at += 1
        self.depth -= 1
        if subscript or operator[1:2].isdigit():
            if subscript == "[@]" and not operator:
                operator = "each"
            else:
                operator = "part"
        if length:
            return Variable(name, quoted, "length", operand)
        return Variable(name, quoted, operator, operand)

    def _ansi_c(self) -> Text:
        def unescaped(escape: re.Match[str]) -> str:
            code = escape[1]
            number = 0
            if len(code) == 3 and code[0] == "x":
                number = int(code[1:], 16)
            elif len(code) == 3:
                number = int(code, 8)
            if number:
                return bytes([number]).decode(errors="surrogateescape")
            if code not in _ANSI_LETTERS:
                raise Unreadable("a `$'…'` holds an unusual escape")
            return _ANSI_LETTERS[code]

        found = _ANSI_C.match(self.text, self.at)
        if found is None:
            raise Unreadable("a quote is not closed")
        self.at = found.end()
        try:
            return Text(_ANSI_ESCAPE.sub(unescaped, found[1]).encode(errors="surrogateescape").decode(), True)
        except UnicodeError:
            raise Unreadable("a `$'…'` holds bytes that are not text") from None
