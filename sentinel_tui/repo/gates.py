"""The paths that are asked about once in each session, whatever the ledger says."""

import re
import tomllib
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from sentinel_tui.repo.classify import CACHES, DEPENDENCIES, VENDORED
from sentinel_tui.repo.gitignore import Rules
from sentinel_tui.repo.paths import Locations, folded

MIGRATION = "a migration"
CI_FILE = "a CI file"
# Other people's code: a default gate that begins beneath one of these does not count.
_DEPENDENCY_PATTERNS = (
    *(f"{name}/" for name in (CACHES | DEPENDENCIES) - {"venv"}),  # A project's own package may be called venv.
    *(f"**/{name}/*/*/" for name in VENDORED),
)

_Inherited = tuple[tuple[str, ...], bool]
"""The kinds that gate a path, and whether it lies in a dependency."""


class Gates:
    """Within one kind, the pattern that matches the deepest part of a path decides. Paths are relative."""

    def __init__(self, added: Iterable[tuple[str, Iterable[str]]]) -> None:
        defaults = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
        patterns = {
            kind: [each for group in tools.values() for each in group] for kind, tools in defaults["gates"].items()
        }
        self._defaults = set(patterns)
        for kind, more in added:
            patterns.setdefault(kind or "a gated file", []).extend(more)
        self._rules = {kind: _rules(each) for kind, each in patterns.items()}
        self._dependencies = _rules(_DEPENDENCY_PATTERNS)
        self._folder = lru_cache(4096)(self._step_into)

    def on(self, path: str, is_folder: bool = False) -> str:
        """What kind of gated file this is, or ''."""
        path = folded(path).removeprefix("./").strip("/")
        if path in ("", "."):
            return ""
        if is_folder:
            kinds = self._folder(path)[0]
        else:
            kinds = self._kinds(path, self._folder(path.rpartition("/")[0]))
        if not kinds:
            return ""
        return kinds[0]

    def passes_over(self, folder: str) -> bool:
        """Whether nothing beneath the folder can be gated: it holds a dependency, and no kind of gate was added."""
        is_dependency = self._folder(folded(folder))[1]
        return is_dependency and len(self._rules) == len(self._defaults)

    def _step_into(self, folder: str) -> _Inherited:
        if not folder:
            return (), False
        above = self._folder(folder.rpartition("/")[0])
        kinds = self._kinds(f"{folder}/", above)
        return kinds, above[1] or (self._defaults.isdisjoint(kinds) and bool(self._dependencies.verdict(f"{folder}/")))

    def _kinds(self, path: str, above: _Inherited) -> tuple[str, ...]:
        inherited, is_dependency = above
        kinds: tuple[str, ...] = ()
        for kind, rules in self._rules.items():
            if not (is_dependency and kind in self._defaults):
                verdict = rules.verdict(path)
                if verdict or (verdict is None and kind in inherited):
                    kinds += (kind,)
        return kinds


def _rules(patterns: Iterable[str]) -> Rules:
    # Neither a line break nor a byte order mark may smuggle in a `!` pattern.
    return Rules("".join("\n" + re.sub(r"[\r\n]", "?", folded(each)) for each in patterns))


def gates_of(locations: Locations) -> Gates:
    return gates_with(locations.gates)


gates_with = lru_cache(8)(Gates)
