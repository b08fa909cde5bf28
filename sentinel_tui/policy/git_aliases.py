"""Works out what a git alias runs, so that deny and ask rules hold for that too."""

import shlex
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from sentinel_tui.policy.git_call import UNKNOWN, git_call
from sentinel_tui.repo.git import top_of
from sentinel_tui.repo.git_config import config_of
from sentinel_tui.repo.paths import Locations
from sentinel_tui.shell.analyzer import Analyzer
from sentinel_tui.shell.programs import ProgramCatalog
from sentinel_tui.shell.types import Segment


class GitAliases:
    """Those of git's settings, and those that a command gives with `-c`."""

    def __init__(self, locations: Locations, catalog: ProgramCatalog, analyzer: Analyzer) -> None:
        self._locations = locations
        self._catalog = catalog
        self._analyzer = analyzer

    def expansion(self, segment: Segment) -> tuple[Segment, ...]:
        """The segments that it stands for. Empty unless it calls an alias."""
        return tuple(self._expand(segment, given={}, seen=frozenset()))

    def _expand(self, segment: Segment, given: dict[str, str], seen: frozenset[str]) -> Iterator[Segment]:
        if segment.words[:1] != ("git",):
            return
        call = git_call(segment.arguments, segment.folder)
        name = call.subcommand
        # Git lets no alias hide one of its own commands.
        if not name or name in seen or self._catalog.get(f"git {name}"):
            return
        words = [UNKNOWN if word is None else word for word in segment.arguments]
        given = given | _settings_in(words)
        top = top_of(Path(call.folder)) or self._locations.root
        stored = {each.name: each.value for each in config_of(str(top), self._locations.home).settings}
        text = (stored | given).get(f"alias.{name.lower()}")
        if not text:
            return
        rest = shlex.join(words[words.index(name) + 1 :])
        if text.startswith("!"):
            inner = self._analyzer.read(f"{text[1:]} {rest}", str(top))
        else:
            inner = self._analyzer.read(f"git {shlex.join(shlex.split(text))} {rest}", call.folder)
        for each in inner:
            yield each
            yield from self._expand(each, given, seen | {name})


def _settings_in(words: list[str]) -> dict[str, str]:
    settings = (word.partition("=") for flag, word in pairwise(words) if flag == "-c")
    return {name.lower(): value for name, _, value in settings}
