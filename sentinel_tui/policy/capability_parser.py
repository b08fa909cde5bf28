"""Turns paths and commands that someone names into capabilities. Only a mint or a derive then grants them."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from sentinel_tui.policy.calls import Grant
from sentinel_tui.policy.capabilities import ANY_RULE, CHECK_RULES, TREE, Capability, Source, covers
from sentinel_tui.policy.gates import gated_name
from sentinel_tui.policy.roles import Role
from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.repo.paths import Locations, within
from sentinel_tui.repo.protection import Protection
from sentinel_tui.repo.secret_files import is_secret
from sentinel_tui.shell.files import resolve
from sentinel_tui.shell.keys import shape_key
from sentinel_tui.shell.programs import ProgramCatalog
from sentinel_tui.shell.syntax import TooLarge, Unreadable
from sentinel_tui.shell.types import Segment

MAX_ITEMS = 200
MAX_ITEM = 1_000

_CHECK_ENDING = lazy(r"( --check)?( \(in [^~/][^()]*\))?$")
_OWN_COPY = lazy(r"^(\.?venv/bin|node_modules/\.bin)/")
_PATH_WORD = lazy(r"[\w@.~/+-]*\w/?")


def is_check(shape: str, catalog: ProgramCatalog) -> bool:
    """One of the usual test, lint and build runners, with nothing added."""
    return bool(catalog.sandbox.checks.fullmatch(_CHECK_ENDING.sub("", as_check(shape)))) or activates(shape)


def as_check(shape: str) -> str:
    """The project's own copy of a runner is that runner."""
    return _OWN_COPY.sub("", shape_key(shape))


def activates(shape: str) -> bool:
    return re.fullmatch(r"(source|\.) \.?venv/bin/activate", shape) is not None


class CapabilityParser:
    """Checks named paths and commands against the tree, and builds capabilities from them."""

    def __init__(self, locations: Locations, catalog: ProgramCatalog, read: Callable[[str], Sequence[Segment]]) -> None:
        self._locations = locations
        self._catalog = catalog
        self._read = read

    def path(self, text: str) -> str | None:
        """Canonical and relative, or None where it is no path in the tree."""
        if not text.strip() or len(text) > MAX_ITEM or "\0" in text:
            return None
        text = re.sub(r"(^|/)\*\*?(/\*)?$", r"\1", text.strip())
        try:
            if text.startswith("~"):
                spelled = self._locations.home + text[1:]
            else:
                spelled = text
            path = resolve(spelled, self._locations.root)
        except Unreadable:
            return None
        if not within(path, self._locations.root):
            return None
        return self._locations.shown(path)

    def paths(self, texts: Iterable[str]) -> list[str]:
        return list(dict.fromkeys(filter(None, map(self.path, list(texts)[:MAX_ITEMS]))))

    def shapes(self, commands: Iterable[str]) -> list[str]:
        """Of the commands' segments, those graded `run`."""
        shapes: list[str] = []
        for command in list(commands)[:MAX_ITEMS]:
            try:
                shapes += [shape_key(each.shape) for each in self._read(command[:MAX_ITEM]) if each.grade == "run"]
            except TooLarge:
                continue
        return list(dict.fromkeys(shapes))

    def named_in(self, text: str, names: Sequence[str] = ()) -> list[str]:
        """The paths that prose names: by their path, or by a file name that only one of `names` has."""
        found = []
        for word in list(dict.fromkeys(_PATH_WORD.findall(text[: 100 * MAX_ITEM]))):
            if not re.search(r"/|\w\.\w", word) or not (path := self.path(word.removeprefix("@"))) or path == TREE:
                continue
            full = self._locations.absolute(path)
            alike = []
            if not os.path.lexists(full):
                alike = [name for name in names if name.endswith(f"/{path}")]
            is_new_file = re.search(r"\w\w\.[a-z]{1,5}$", path) and os.path.isdir(os.path.dirname(full))
            if len(alike) == 1:
                found.append(alike[0])
            elif os.path.lexists(full) or (is_new_file and not alike):
                found.append(path)
        return list(dict.fromkeys(found))[:MAX_ITEMS]

    def mintable(self, writes: Iterable[str], commands: Iterable[str], source: Source) -> list[Capability]:
        """What a model or a rule may mint: ordinary writes in the tree, and checks."""
        paths = [path for path in self.paths(writes) if self._is_ordinary(path)]
        checks = [as_check(shape) for shape in self.shapes(commands) if is_check(shape, self._catalog)]
        return [
            *(Capability("write", path, source) for path in paths),
            *(Capability("exec", shape, source) for shape in checks),
        ]

    def for_subagent(self, role: Role, task: str, grant: Grant, ceiling: Iterable[Capability]) -> Iterator[Capability]:
        """The request, completed so that the role can do its work, and bounded by the role."""
        writes = self._writes(role, task, grant)
        reads = self.paths(grant.read) or [TREE]
        if TREE in reads:
            also_read = []
        else:
            also_read = writes
        yield from (Capability("read", path, "start") for path in (*reads, *also_read))
        yield from (Capability("write", path, "start") for path in writes)
        if role.runs == "none":
            return
        takes_all = role.runs == "all" and not grant.exec
        for shape in self.shapes(grant.exec):
            yield from (Capability("exec", shape, "start"), Capability("ledger", shape, "start"))
        if takes_all or role.runs == "checks":
            runs = (each for each in ceiling if each.kind == "exec")
            yield from (each for each in runs if takes_all or is_check(each.target, self._catalog))
            if takes_all:
                yield Capability("ledger", ANY_RULE, "start")
            else:
                yield Capability("ledger", CHECK_RULES, "start")

    def _writes(self, role: Role, task: str, grant: Grant) -> list[str]:
        asked = self.paths(grant.write)
        if role.writes in ("none", "asked"):
            if role.writes == "asked":
                return asked
            return []
        if role.writes == "all":
            return asked or [TREE]
        files = [path for path in self.named_in(task) if not os.path.isdir(self._locations.absolute(path))]
        narrowed = ([file for file in files if covers(scope, file)] or [scope] for scope in asked or [TREE])
        return list(dict.fromkeys(path for paths in narrowed for path in paths))

    def _is_ordinary(self, path: str) -> bool:
        full = self._locations.absolute(path)
        return not (is_secret(full) or Protection(self._locations).why(full) or gated_name(full, self._locations))
