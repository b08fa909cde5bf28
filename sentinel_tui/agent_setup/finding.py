"""Finds what a repository has for one agent that needs trust."""

import os
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path

from msgspec import Struct

from sentinel_tui.agent_setup.documents import SettingsError
from sentinel_tui.agent_setup.items import items_in
from sentinel_tui.agent_setup.parts import Part, PartReader, TooLarge
from sentinel_tui.agent_setup.places import PLACES
from sentinel_tui.agent_setup.trusted import Item

NEVER_LOADED = ("setting", "plugin")
"""These could switch supervision off: a plugin runs inside the agent itself."""


class Found(Struct, frozen=True):
    parts: tuple[Part, ...] = ()
    items: tuple[Item, ...] = ()
    """What the parts hold that would load."""
    left_out: tuple[str, ...] = ()
    """Sentences about what does not load, trusted or not."""

    @property
    def digest(self) -> str:
        return sha256("".join(part.digest for part in self.parts).encode()).hexdigest()


def find_setup(agent: str, root: Path, cwd: Path) -> Found:
    reader = PartReader(root)
    places = PLACES.get(agent, {})
    try:
        read = [(part, place) for place in places for part in reader.parts_in(place)]
    except (TooLarge, OSError, RecursionError) as error:
        return Found(left_out=(f"All of it, since it cannot be read whole. {error}",))
    parts: list[Part] = []
    items: list[Item] = []
    never_loaded: list[Item] = []
    left_out = [*reader.skipped, *_below_the_top(agent, root, cwd)]
    for part, place in read:
        try:
            held = list(items_in(part, place, places[place]))
        except SettingsError as error:
            left_out.append(str(error))
            continue
        never_loaded += [item for item in held if item.kind in NEVER_LOADED]
        loadable = [item for item in held if item.kind not in NEVER_LOADED]
        items += loadable
        # Skills may share files that belong to none of them.
        if loadable or places[place] == "skill":
            parts.append(part)
    left_out += _in_words(never_loaded)
    return Found(tuple(parts) if items else (), tuple(items), tuple(left_out))


def _in_words(never_loaded: list[Item]) -> Iterator[str]:
    if plugins := [item.name for item in never_loaded if item.kind == "plugin"]:
        yield f"Plugins, which would run inside the agent: {', '.join(plugins)}."
    settings: dict[str, list[str]] = {}
    for item in never_loaded:
        if item.kind == "setting":
            settings.setdefault(item.path, []).append(item.name)
    for path, names in settings.items():
        yield f"Other settings in {path}: {', '.join(names)}."


def _below_the_top(agent: str, root: Path, cwd: Path) -> Iterator[str]:
    for folder in (cwd, *cwd.parents):
        if root in folder.parents:
            for path in filter(os.path.lexists, (folder / place for place in PLACES.get(agent, ()))):
                yield f"{path.relative_to(root)} is not at the top of the repository."
