"""Parses lists, pipelines and simple commands, with their assignments and redirections."""

import re
from abc import abstractmethod

from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.shell.dialects import check_operator, check_redirections
from sentinel_tui.shell.lexer import Lexer
from sentinel_tui.shell.syntax import (
    Assignment,
    Block,
    Chain,
    Node,
    Pipeline,
    Redirect,
    Redirected,
    Script,
    Simple,
    Subshell,
    Text,
    TooLarge,
    Unreadable,
    Word,
)
from sentinel_tui.shell.types import Span
from sentinel_tui.shell.work_limit import MAX_WORDS

DECLARES = ("export", "local")

_ENDS_WORD = r"(?=[ \t\n|&;)]|\Z)"
_BLANK = lazy(r"(?:[ \t]+|\\\n)*(?:#[^\n]*)?")
_TOKEN = lazy(
    r"(?:[ \t]|\\\n)*(?:"
    rf"""(?P<plain>[^ \t\n\\'"`$|&;()<>*?\[{{~#=][^ \t\n\\'"`$|&;()<>*?\[{{~]*){_ENDS_WORD}"""
    r"|(?P<redirect>\d*(?:<<<|<<-|<<|<>|<&|>&|>>|>\||[<>](?!\())|&>>?)"
    r"|(?P<end>(?=[\n|&;)#]|\Z))"
    rf"|'(?P<single>[^']*)'{_ENDS_WORD}"
    rf'|"(?P<double>[^\\"`$]*)"{_ENDS_WORD}'
    r"|(?P<other>))",
    re.ASCII,
)
_PLAIN_WORDS = lazy(rf"(?>(?: [\w./:,@%+-][\w./:=,@%+-]*+{_ENDS_WORD})+)", re.ASCII)
_USUAL_TARGET = lazy(rf"([12]|/dev/null){_ENDS_WORD}")
_KEYWORD = lazy(
    r"(?:if|then|elif|else|fi|for|while|until|do|done|case|esac|in|function|select|coproc|\{|\}|!|\[\[|\]\])"
    r"(?=[ \t\n|&;()<>]|\Z)|\(\(?|\)|;[;&]"
)
_CLOSERS = frozenset(("then", "elif", "else", "fi", "do", "done", "esac", "}", ")", ";;"))
_ASSIGNMENT = lazy(r"([A-Za-z_]\w*)(\+?)=", re.ASCII)
FUNCTION = lazy(r"([\w:.-]+)[ \t]*\([ \t]*\)", re.ASCII)
_SPLIT_OPERATOR = lazy(r"[&|<>;()](?>(?:\\\n)+)[-&|<>;()]")
_PREFIX = lazy(r"!|time(?:[ \t]+-p)?(?=[ \t]*\(|[ \t]+(?:[{!]|\[\[|if|for|while|until|case)[ \t\n])")


class Statements(Lexer):
    """The middle layer of the parser, between Lexer and Parser."""

    @abstractmethod
    def _compound(self, keyword: str, start: int) -> Node:
        """Call it just past the keyword."""

    @abstractmethod
    def _function(self, name: str) -> Node:
        """Call it just past the name and its brackets."""

    def program(self) -> Node:
        if "\\\n" in self.text and _SPLIT_OPERATOR.search(self.text, self.at):
            raise Unreadable("a line is continued in the middle of an operator")
        lines = [self.commands(one_line=True)]
        while self.text.startswith("\n", self.at) and self._skip_lines():
            lines.append(self.commands(one_line=True))
        if self.at < len(self.text):
            raise Unreadable(f"`{self.text[self.at : self.at + 20].split(' ')[0]}` is out of place")
        if self.heredocs:
            raise Unreadable("a heredoc is not closed")
        if len(lines) > 1:
            return Script(lines)
        return lines[0]

    def commands(self, *, one_line: bool = False) -> Node:
        items: list[Node] = []
        text = self.text
        while self._skip_lines() and (keyword := self._keyword()) not in _CLOSERS:
            item = self._chain(keyword)
            separator = text[self.at : self.at + 1]
            if separator == "&":
                items.append(Subshell(item))
            else:
                items.append(item)
            if separator == "&" or (separator == ";" and not text.startswith((";;", ";&"), self.at)):
                self.at += 1
            elif separator != "\n":
                break
            if one_line and self._skip_blanks() == "\n":
                break
        if len(items) == 1:
            return items[0]
        return Block(items)

    def _skip_blanks(self) -> str:
        """Returns the next character."""
        character = self.text[self.at : self.at + 1]
        if character and character in " \t\\#" and (blank := _BLANK.match(self.text, self.at)):
            self.at = blank.end()
            return self.text[self.at : self.at + 1]
        return character

    def _skip_lines(self) -> str:
        while (character := self._skip_blanks()) == "\n":
            self.at += 1
            if self.heredocs:
                self.read_heredocs()
        return character

    def _keyword(self) -> str:
        found = _KEYWORD.match(self.text, self.at)
        if not found:
            return ""
        return found[0]

    def _take(self, keyword: str) -> bool:
        self._skip_lines()
        if self._keyword() != keyword:
            return False
        self.at += len(keyword)
        return True

    def _expect(self, keyword: str) -> None:
        if not self._take(keyword):
            raise Unreadable(f"`{keyword}` is missing")

    def _ends_word(self, at: int) -> bool:
        return self.text[at : at + 1] in " \t\n|&;)"

    def _span(self, start: int, end: int) -> Span:
        return self.fixed_span or (start, end)

    def _chain(self, keyword: str) -> Node:
        first = self._pipeline(keyword)
        rest = []
        while (operator := self.text[self.at : self.at + 2]) in ("&&", "||"):
            self.at += 2
            self._skip_lines()
            rest.append((operator, self._pipeline(self._keyword())))
        if rest:
            return Chain(first, rest)
        return first

    def _pipeline(self, keyword: str) -> Node:
        start = self.at
        while keyword in ("", "!") and (prefix := _PREFIX.match(self.text, self.at)) and (keyword or prefix[0] != "!"):
            self.at = prefix.end()
            self._skip_blanks()
            keyword = self._keyword()
        has_prefix = self.at > start
        stages = [self._command(keyword)]
        while self._skip_blanks() == "|" and not self.text.startswith("||", self.at):
            if self.text.startswith("|&", self.at):
                self.at += 2
            else:
                self.at += 1
            self._skip_lines()
            stage = self._command(self._keyword())
            if isinstance(stage, Simple | Redirected) and stage.redirects:
                check_redirections(stage.redirects, is_piped=True)
            stages.append(stage)
        if has_prefix or len(stages) > 1:
            return Pipeline(stages)
        return stages[0]

    def _command(self, keyword: str) -> Node:
        start = self.at
        if not keyword:
            function = FUNCTION.match(self.text, start)
            if function:
                self.at = function.end()
                return self._function(function[1])
            return self._simple()
        self.descend()
        self.at += len(keyword)
        body = self._compound(keyword, start)
        self.depth -= 1
        redirects = []
        start = self.at
        while (token := _TOKEN.match(self.text, self.at)) and token.lastgroup == "redirect":
            self.at = token.end()
            redirects.append(self._redirect(token["redirect"]))
        if len(redirects) > 1:
            check_redirections(redirects)
        if redirects:
            return Redirected(self._span(start, self.at), body, redirects)
        return body

    def _simple(self) -> Simple:
        text, start = self.text, self.at
        command = Simple((0, 0), [], [], [])
        words = command.words
        self.work_limit.step(0)
        while (token := _TOKEN.match(text, self.at)) and (kind := token.lastgroup) and kind != "end":
            self.at = token.end()
            if kind == "redirect":
                command.redirects.append(self._redirect(token[kind]))
            elif not words and kind in ("plain", "other") and (named := _ASSIGNMENT.match(text, token.start(kind))):
                self.at = named.end()
                command.assignments.append(self._assignment(named[1], appends=bool(named[2])))
            elif kind == "other":
                words.append(self._word_of_command(is_first=not words))
            else:
                # In quotes, `export` gets no special reading of its arguments.
                if words or kind == "plain":
                    words.append(token[kind])
                else:
                    words.append([Text(token[kind], True)])
                # Most arguments need no closer look, and taking them in one go is quicker.
                plain = _PLAIN_WORDS.match(text, self.at)
                if plain:
                    words += plain[0].split()
                    self.at = plain.end()
            if len(words) > MAX_WORDS + 1:
                raise TooLarge(f"one of its commands has more than {MAX_WORDS:,} arguments")
        if self.at == start:
            raise Unreadable("a command is missing")
        if len(command.redirects) > 1:
            check_redirections(command.redirects)
        command.span = self._span(start, self.at)
        return command

    def _word_of_command(self, *, is_first: bool) -> Word:
        start = self.at
        word = self.word()
        is_redirected = self.text.startswith(("<", ">"), self.at)
        if is_first or is_redirected:
            spelled = self.text[start : self.at].replace("\\\n", "")
            if is_redirected and (spelled.isdigit() or (spelled[:1], spelled[-1:]) == ("{", "}")):
                raise Unreadable("a redirection sets a variable, or its number is split")
            is_continued = is_first and len(spelled) < self.at - start
            if is_continued and (_KEYWORD.match(spelled) or _ASSIGNMENT.match(spelled) or spelled in DECLARES):
                raise Unreadable("a line is continued in a keyword or an assignment")
        return word

    def _assignment(self, name: str, *, appends: bool) -> Assignment:
        if not self.text.startswith("(", self.at):
            if self._ends_word(self.at):
                return Assignment(name, [""], appends)
            return Assignment(name, [self.word()], appends)
        self.at += 1
        values: list[Word] = []
        while (following := self._skip_lines()) != ")":
            if following == "[":
                raise Unreadable("an array has a computed index")
            values.append(self.word())
        self.at += 1
        if not self._ends_word(self.at):
            raise Unreadable("text follows an array")
        return Assignment(name, values, appends, is_array=True)

    def _redirect(self, token: str) -> Redirect:
        operator = token.lstrip("0123456789")
        if len(token) - len(operator) > 1:
            raise Unreadable("a redirection's number is one that shells read differently")
        check_operator(operator, self.text, self.at)
        self._skip_blanks()
        # Bash ends the word after the dash of `>&-`, whatever follows.
        if operator[-1] == "&" and self.text.startswith("-", self.at) and not self._ends_word(self.at + 1):
            raise Unreadable("text follows a redirection that closes a file")
        if operator[:2] != "<<" and (usual := _USUAL_TARGET.match(self.text, self.at)):
            self.at = usual.end()
            return Redirect(token[: -len(operator)], operator, usual[1])
        target = self.word()
        redirect = Redirect(token[: -len(operator)], operator, target)
        if operator in ("<<", "<<-"):
            texts = [part for part in target if isinstance(part, Text)]
            delimiter = "".join(part.text for part in texts)
            if len(texts) < len(target) or not re.fullmatch(r"[\w .!@%+=:,/-]+", delimiter):
                raise Unreadable("a heredoc has an unusual delimiter")
            self.heredocs.append((redirect, delimiter, any(part.quoted for part in texts)))
        return redirect
