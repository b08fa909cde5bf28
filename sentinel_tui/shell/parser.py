"""Parses bash strictly: every character is accounted for, and whatever is in doubt raises Unreadable."""

import re

from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.shell.lexer import check_depth
from sentinel_tui.shell.statements import FUNCTION, Statements
from sentinel_tui.shell.syntax import (
    Arithmetic,
    Assignment,
    Block,
    Case,
    Conditional,
    For,
    Function,
    Node,
    Pipeline,
    Simple,
    Subshell,
    Text,
    Unreadable,
    While,
    Word,
)

_NAME = lazy(r"[A-Za-z_]\w*(?=[ \t\n;(])", re.ASCII)
_COUNTING = lazy(r"\s*(?:(?:\+\+|--)([A-Za-z_]\w*)\s*$|([A-Za-z_]\w*)\s*(\+\+\s*$|--\s*$|[-+*]?=(?!=)))")
_TEST_OPERATOR = lazy(r"&&|\|\||[()]|[<>](?!\()")


class Parser(Statements):
    """Adds the compound commands."""

    def _compound(self, keyword: str, start: int) -> Node:
        match keyword:
            case "(":
                return Subshell(self._body(")"))
            case "{":
                return self._body("}")
            case "((":
                return self._counting(start, "))")
            case "[[":
                return self._test(start)
            case "if":
                return self._conditional()
            case "while" | "until":
                return While(self._body("do"), self._body("done"))
            case "for":
                return self._for(start)
            case "case":
                return self._case(start)
            case "function":
                self._skip_blanks()
                name = FUNCTION.match(self.text, self.at) or _NAME.match(self.text, self.at)
                if name:
                    self.at = name.end()
                    return self._function(name[0].partition("(")[0].strip())
        raise Unreadable(f"`{keyword}` is out of place")

    def _body(self, closer: str = "") -> Node:
        body = self.commands()
        if isinstance(body, Block) and not body.items:
            raise Unreadable("a command is missing")
        if closer:
            self._expect(closer)
        return body

    def _function(self, name: str) -> Function:
        self._skip_lines()
        keyword = self._keyword()
        if keyword not in ("{", "("):
            raise Unreadable("a function has no body")
        return Function(name, self._command(keyword))

    def _conditional(self) -> Conditional:
        branches = [(self._body("then"), self._body())]
        while self._take("elif"):
            branches.append((self._body("then"), self._body()))
        otherwise = None
        if self._take("else"):
            otherwise = self._body()
        self._expect("fi")
        return Conditional(branches, otherwise)

    def _counting(self, start: int, closer: str) -> Node:
        """Arithmetic as a command. One that sets a counter becomes an assignment."""
        expression = self.arithmetic(closer).expression
        span = self._span(start, self.at)
        first = None
        if expression:
            first = expression[0]
        if not isinstance(first, Text) or not (found := _COUNTING.match(first.text)):
            return Simple(span, [], ["[[", [Arithmetic(expression)]], [])
        name, rest = found[1] or found[2], first.text[found.end() :]
        if found[3] == "=":
            expression[0] = Text(rest, True)
        else:
            expression[0] = Text(f"{name} + {rest}", True)
        assignment = Simple(span, [Assignment(name, [[Arithmetic(expression)]])], [], [])
        cannot_fail = found[3] == "=" and len(expression) == 1 and re.fullmatch(r"0|[1-9]\d*", rest.strip())
        if cannot_fail:
            return assignment
        return Pipeline([assignment])

    def _counted_loop(self, start: int) -> Node:
        first, condition, step = [self._counting(start, closer) for closer in (";", ";", "))")]
        if self._skip_blanks() == ";":
            self.at += 1
        self._expect("do")
        # The step stands at the top, where a `continue` leads as well.
        return Block([first, While(Block([Pipeline([step]), condition]), self._body("done"))])

    def _for(self, start: int) -> Node:
        self._skip_blanks()
        if self.text.startswith("((", self.at):
            self.at += 2
            return self._counted_loop(start)
        name = _NAME.match(self.text, self.at)
        if name is None:
            raise Unreadable("a `for` loop is not over a list of words")
        self.at = name.end()
        self._expect("in")
        words: list[Word] = []
        while (following := self._skip_blanks()) not in (";", "\n"):
            words.append(self.word())
        span = self._span(start, self.at)
        self.at += following == ";"
        self._expect("do")
        return For(span, name[0], words, self._body("done"))

    def _case(self, start: int) -> Case:
        self._skip_blanks()
        node = Case((0, 0), [self.word()], [])
        node.span = self._span(start, self.at)
        self._expect("in")
        while not self._take("esac"):
            self._take("(")
            separator, first = "|", len(node.words)
            while separator == "|":
                self._skip_blanks()
                node.words.append(self.word())
                separator = self._skip_blanks()
                self.at += 1
            if separator != ")":
                raise Unreadable("a `case` pattern is not closed")
            node.patterns.append(node.words[first:])
            node.bodies.append(self.commands())
            if not self._take(";;") and self._keyword() != "esac":
                raise Unreadable("`esac` is missing")
        return node

    def _test(self, start: int) -> Simple:
        words: list[Word] = ["[["]
        opened = 0
        while not self._take("]]"):
            if operator := _TEST_OPERATOR.match(self.text, self.at):
                self.at = operator.end()
                words.append(operator[0])
                opened += (operator[0] == "(") - (operator[0] == ")")
                check_depth(self.depth + opened)
                continue
            word = self.word()
            if self.text.startswith(("(", "|"), self.at) and not self.text.startswith("||", self.at):
                raise Unreadable("a `[[` test holds a pattern that is not quoted")
            # Nothing is split or globbed in here.
            for part in word:
                if hasattr(part, "quoted"):
                    part.quoted = True
            words.append(word)
        return Simple(self._span(start, self.at), [], words, [])
