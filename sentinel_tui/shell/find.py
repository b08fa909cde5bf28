"""`find`, whose arguments are a language of their own."""

import re
from fnmatch import fnmatchcase

from msgspec import Struct

from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.shell.lexer import check_depth
from sentinel_tui.shell.syntax import Unreadable
from sentinel_tui.shell.values import Unknown, Value

_PLAIN = lazy(
    r"-(true|false|empty|prune|quit|depth|xdev|mount|daystart|noleaf|nouser|nogroup|readable|writable|executable)"
)
_WITH_VALUE = lazy(
    r"-(i?(path|regex|wholename|lname)|x?type|(max|min)depth|size|perm|user|group|[ug]id|links|inum|regextype|fstype"
    r"|[acmB](time|min)|[ac]?newer|newer[acmB][acmBt]|samefile)"
)
MAX_COMPARISONS = 200
_RUNS = ("-exec", "-execdir", "-ok", "-okdir")

Names = tuple[str, ...] | None
"""The patterns of which a file's name must match one. None lets any name through."""


class FindAction(Struct):
    """An action such as `-delete` or `-exec`, with the name patterns that lead to it."""

    name: str
    names: Names
    words: list[Value]


class Find:
    """A parsed `find` command: its starting folders and its actions."""

    def __init__(self, words: list[Value]) -> None:
        self._pending = words[::-1]
        self.follows_links = False
        self.roots: list[str] = []
        self.actions: list[FindAction] = []
        while self._next() in ("-H", "-L", "-P", "-E", "-x", "-s"):
            self.follows_links |= self._pending.pop() == "-L"
        while (word := self._next()) and word[0] != "-" and word not in ("(", "!"):
            self.roots.append(word)
            self._pending.pop()
        self.roots = self.roots or ["."]
        names = self._alternatives(None, 0)
        if self._pending:
            raise Unreadable("Sentinel cannot follow this `find` expression")
        self.actions = self.actions or [FindAction("-print", names, [])]

    def names_beneath(self, action: FindAction) -> tuple[str, ...]:
        """The patterns that bound the action's files. Empty where one matches a root, which it then gets whole."""
        patterns = action.names or ()
        if len(patterns) * len(self.roots) > MAX_COMPARISONS:
            return ()
        roots = [root.rstrip("/").rpartition("/")[2].lower() for root in self.roots] if patterns else []
        if any(fnmatchcase(root, pattern.lower()) for root in roots for pattern in patterns):
            return ()
        return patterns

    def _next(self) -> str:
        if self._pending:
            word = self._pending[-1]
        else:
            word = ""
        if isinstance(word, Unknown):
            raise Unreadable("a part of its `find` is only known at run time")
        return word

    def _value(self) -> Value:
        if self._pending:
            value = self._pending.pop()
        else:
            value = ""
        if isinstance(value, Unknown) and value.splits:
            raise Unreadable("a part of its `find` is only known at run time")
        return value

    def _alternatives(self, known: Names, depth: int) -> Names:
        check_depth(depth)
        branches: list[Names] = [known]
        while (word := self._next()) not in ("", ")"):
            if word in ("-o", "-or", ","):
                self._pending.pop()
                branches.append(known)
            else:
                branches[-1] = self._test(branches[-1], depth)
        if None in branches:
            return None
        return tuple({name: 0 for branch in branches for name in branch or ()})

    def _test(self, known: Names, depth: int) -> Names:
        negated = False
        while (word := self._next()) in ("!", "-not"):
            negated = True
            self._pending.pop()
        self._value()
        names = known
        if word == "(":
            names = self._alternatives(known, depth + 1)
            if self._value() != ")":
                raise Unreadable("a bracket in its `find` is not closed")
        elif word in ("-name", "-iname"):
            pattern = self._value()
            is_plain = isinstance(pattern, str) and not re.search(r"[\0\\\[]", pattern)
            names = known or ((str(pattern),) if is_plain else None)
        elif _WITH_VALUE.fullmatch(word):
            self._value()
        elif word in ("-print", "-print0", "-ls", "-delete"):
            self.actions.append(FindAction(word, known, []))
        elif word in ("-printf", "-fprint", "-fprint0", "-fls", "-fprintf"):
            self.actions.append(FindAction(word, known, [self._value() for _ in range(1 + (word == "-fprintf"))]))
        elif word in _RUNS:
            self.actions.append(FindAction(word, known, self._command(takes_many=word.startswith("-exec"))))
        elif word not in ("-a", "-and") and not _PLAIN.fullmatch(word):
            raise Unreadable(f"Sentinel does not know `find {word}`")
        if negated:
            return known
        return names

    def _command(self, *, takes_many: bool) -> list[Value]:
        words: list[Value] = []
        while (word := self._next()) != ";" and not (takes_many and word == "+" and words[-1:] == ["{}"]):
            if not self._pending:
                raise Unreadable("its `find -exec` is not closed")
            words.append(self._pending.pop())
        self._pending.pop()
        return words
