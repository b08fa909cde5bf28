"""The recipe lines that `make` would run for some targets, with simple variables filled in."""

import re
from fnmatch import fnmatchcase

from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.shell.values import GAP

MAX_EXPANSION_DEPTH = 12
MAX_EXPANSIONS = 20_000
MAX_EXPANSION = 20_000

_DEFINE = lazy(r"^define[ \t]+([\w.-]+)[^\n]*\n(.*?)^endef\b", re.MULTILINE | re.DOTALL)
_ASSIGNMENT = lazy(r"\s*(?:(?:export|override)\s+)*([\w.-]+)\s*(:{0,3}=|[?+!]=)\s*(.*)")
_RULE = lazy(r"((?:\$\([^)]*\)|[^:=\t])+?)::?(?!=)([^;]*)(?:;(.*))?")
_CONDITION = lazy(r"\s*(ifn?eq|ifn?def|else|endif)\b")
_ESCAPED_DOLLAR = "\x02"
_REFERENCE = lazy(r"\$\(([^()$]*)\)|\$\{([^{}$]*)\}|\$([@<^*\w])")
_OPENED, _CLOSED, _GAP = "\x03", "\x04", "\x05"


class Makefile:
    """The rules and variables of a Makefile and of the files that it includes."""

    def __init__(self, texts: list[str], arguments: list[str]) -> None:
        """`arguments` are the command's own: targets, and variables that override the file's."""
        self._variables = {"MAKE": "make", "RM": "rm -f", "CURDIR": ".", "PWD": "."}
        self._given = dict(each.split("=", 1) for each in arguments if "=" in each)
        self._goals = [each for each in arguments if "=" not in each]
        self._prerequisites: dict[str, list[str]] = {}
        self._recipes: dict[str, list[str]] = {}
        self._on_reading: list[str] = []
        self._firsts: list[str] = []
        self._expansions = 0
        for text in texts:
            self._variables.update(_DEFINE.findall(text))
            known = len(self._recipes)
            self._read(_DEFINE.sub("", text))
            # Which file's first target is the default depends on where it is included.
            self._firsts += [each for each in list(self._recipes)[known:] if each[0] != "." and "%" not in each][:1]

    def lines(self) -> list[tuple[str, str]]:
        """Each with the target that it belongs to."""
        pending = self._goals or self._expanded("$(.DEFAULT_GOAL)").replace(GAP, "").split() or self._firsts
        lines = [("", f": {self._expanded(line)}") for line in self._on_reading]
        patterns = [target for target in self._recipes if "%" in target]
        reached = dict.fromkeys(pending)
        while pending and len(reached) < MAX_EXPANSIONS:
            goal = pending.pop()
            matching = [each for each in patterns if fnmatchcase(goal, each.replace("%", "*"))]
            if self._recipes.get(goal):
                targets = [goal]
            else:
                targets = [goal, *matching]
            for target in targets:
                needed = self._expanded(" ".join(self._prerequisites.get(target, ()))).split()
                pending += [name for name in needed if name not in reached]
                reached.update(dict.fromkeys(needed))
                self._variables["@"] = goal
                for line in self._recipes.get(target, ()):
                    lines.append((goal, re.sub(r"(?m)^[\s@+-]+", "", self._expanded(line))))
        return lines

    def _read(self, text: str) -> None:
        targets: list[str] = []
        conditions = 0
        for line in re.sub(r"\\\n[ \t]*", " ", text).split("\n"):
            if line.startswith("\t") and targets:
                for target in targets:
                    self._recipes[target].append(line.strip())
                continue
            line = line.partition("#")[0]
            if condition := _CONDITION.match(line):
                conditions += condition[1].startswith("if") - (condition[1] == "endif")
            elif assignment := _ASSIGNMENT.fullmatch(line):
                self._assign(*assignment.groups(), is_certain=not conditions)
                targets = []
            elif line.startswith("$(shell "):
                self._on_reading.append(line)
            elif rule := _RULE.fullmatch(line):
                targets = self._expanded(rule[1]).split()
                for target in targets:
                    self._prerequisites.setdefault(target, []).append(rule[2])
                    self._recipes.setdefault(target, []).extend(filter(None, [rule[3]]))

    def _assign(self, name: str, operator: str, value: str, *, is_certain: bool) -> None:
        if operator == "!=":
            value = f"$(shell {value})"
        else:
            value = value.strip()
        if operator in (":=", "::=", "!=") and "$(shell " in value:
            self._on_reading.append(value)
        earlier = self._variables.get(name)
        if earlier is None or (is_certain and operator not in ("+=", "?=")):
            self._variables[name] = value.replace(f"$({name})", earlier or "")
        elif operator != "?=":
            # Either branch of a condition may hold, so both values are kept.
            self._variables[name] = f"{earlier} {value}"[:MAX_EXPANSION]

    def _expanded(self, text: str) -> str:
        """As shell text, with a gap for what is not known. The innermost references go first."""
        for _ in range(MAX_EXPANSION_DEPTH):
            text, count = _REFERENCE.subn(self._value, text.replace("$$", _ESCAPED_DOLLAR)[:MAX_EXPANSION])
            if not count:
                break
        return text.translate({ord(_ESCAPED_DOLLAR): "$", ord(_OPENED): "$(", ord(_CLOSED): ")", ord(_GAP): GAP})

    def _value(self, reference: re.Match[str]) -> str:
        self._expansions += 1
        if self._expansions > MAX_EXPANSIONS:
            return _GAP
        name, _, rest = reference[reference.lastindex or 0].partition(" ")
        arguments = rest.split(",")
        if name == "shell":
            return f"{_OPENED}{rest}{_CLOSED}"
        if name in ("wildcard", "abspath", "realpath", "strip", "sort"):
            return rest
        if name == "call":
            body = self._variables.get(arguments[0].strip(), _GAP)
            for number, argument in enumerate(arguments):
                body = re.sub(rf"\$\(?{number}\)?", argument.replace("\\", "\\\\"), body)
            return body
        if name in ("addprefix", "addsuffix") and len(arguments) == 2:
            added, words = arguments[0], arguments[1].split()
            return " ".join(added + word if name == "addprefix" else word + added for word in words)
        if name == "patsubst" and len(arguments) == 3:
            return arguments[1].replace("%", "*")
        if ":" in name and "=" in name:
            pattern = name.partition("=")[2]
            if "%" in pattern:
                return pattern.replace("%", "*")
            return f"*{pattern}"
        return self._given.get(name, self._variables.get(name, _GAP))
