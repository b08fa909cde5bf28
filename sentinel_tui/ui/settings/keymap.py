"""Checks the [keys] table against the app's real bindings. It imports every screen, so only that table loads it."""

import re
import sys
import tomllib
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from importlib import import_module
from pathlib import Path
from pkgutil import walk_packages

from msgspec import Struct
from textual.app import App
from textual.binding import Binding
from textual.dom import DOMNode
from textual.keys import key_to_character
from textual.screen import Screen
from textual.widgets import TextArea

from sentinel_tui import ui
from sentinel_tui.ui.keys import NO_KEY
from sentinel_tui.ui.widgets.field import Field
from sentinel_tui.workspace.config import config_fault
from sentinel_tui.workspace.workspace import Workspace

EVERYWHERE, SESSION = "everywhere", "sentinel_tui.ui.session.screen"
NAMED = "up|down|left|right|home|end|pageup|pagedown|insert|delete|backspace|enter|escape|tab|space|f[1-9]|f1[0-9]"
KEY = re.compile(rf"(alt\+)?(ctrl\+)?(shift\+)?({NAMED})|(alt\+ctrl\+|alt\+|ctrl\+)(shift\+)?[a-z0-9]")
SPELLINGS = {"esc": "escape", "return": "enter", "pgup": "pageup", "pgdn": "pagedown"}
SAME_BYTE = {"ctrl+i": "tab", "ctrl+m": "enter", "ctrl+h": "backspace"}
MESSAGE_KEYS = ("enter", "tab", "shift+tab", "ctrl+j", "shift+enter", "alt+enter", "up", "down", "backspace")
"""The message box and the cards take these without a binding."""
FIRST_ACTIONS = frozenset(tomllib.loads(Path(__file__).with_name("first_actions.toml").read_text())["actions"])
SPARE_KEYS = {"review": "ctrl+d"}
"""For an action that has made way and has no key left."""


class Bound(Struct, frozen=True):
    """One key binding, with the screen on which it applies."""

    binding: Binding
    place: str
    """Bindings of one place are in force together."""
    is_typed_in: bool


def bindings() -> list[Bound]:
    """One for each key of each binding."""
    found = []
    # All are imported first, since a widget's place depends on the modules beside it.
    modules = [import_module(each.name) for each in walk_packages(ui.__path__, f"{ui.__name__}.")]
    for module in modules:
        for node in _nodes(module.__name__):
            place = _place(node)
            typed_in = place in (EVERYWHERE, SESSION) or Field in vars(module).values()
            found += [Bound(each, place, typed_in) for each in Binding.make_bindings(vars(node).get("BINDINGS", ()))]
    return found


def _nodes(module: str) -> Iterator[type[DOMNode]]:
    for each in vars(sys.modules[module]).values():
        if isinstance(each, type) and issubclass(each, DOMNode) and each.__module__ == module:
            yield each


def _place(node: type[DOMNode]) -> str:
    """A widget belongs to the screen of its own module, or else of its package, or else to the session."""
    if issubclass(node, App):
        return EVERYWHERE
    for module in (node.__module__, f"{node.__module__.rpartition('.')[0]}.screen"):
        if module in sys.modules and any(issubclass(each, Screen) for each in _nodes(module)):
            return module
    return SESSION


def checked_keymap(workspace: Workspace, table: Mapping[str, str | list[str]]) -> dict[str, str]:
    """Raises SessionError for an unknown action, an unknown key or a clash."""
    bound = bindings()
    actions = sorted({each.binding.id for each in bound if each.binding.id})
    keymap: dict[str, list[str]] = {}
    holding = [each for each in bound if not each.binding.id or each.binding.id in (*FIRST_ACTIONS, *table)]
    for action, given in table.items():
        try:
            if action not in actions:
                near = get_close_matches(action.lower(), actions, 1)
                if near:
                    hint = f"Did you mean {near[0]}?"
                else:
                    hint = f"The actions are {', '.join(actions)}"
                raise ValueError(f"there is no such action. {hint}")
            if not given:
                raise ValueError("it needs a key")
            if isinstance(given, str):
                written = [given]
            else:
                written = given
            keymap[action] = list(dict.fromkeys(map(_key, written)))
            for key in keymap[action]:
                _check_free(key, action, holding, keymap, table)
        except ValueError as error:
            raise config_fault(workspace, ["keys", action], str(error)) from error
    return {action: ",".join(keys) for action, keys in (_making_way(bound, keymap) | keymap).items()}


def _making_way(bound: list[Bound], keymap: Mapping[str, list[str]]) -> dict[str, list[str]]:
    """The keys that are left to each newer action whose default key the user has given to another."""
    left: dict[str, list[str]] = {}
    for action in {each.binding.id for each in bound if each.binding.id} - FIRST_ACTIONS - keymap.keys():
        own = [each for each in bound if each.binding.id == action]
        rivals = {each.binding.id or "" for each in bound if _meets(own, each)}
        taken = {key for rival in rivals for key in keymap.get(rival, ())}
        defaults = [each.binding.key for each in own]
        if taken.intersection(defaults):
            spare = [SPARE_KEYS[action]] if action in SPARE_KEYS else []
            free = [key for key in defaults if key not in taken] or [key for key in spare if key not in taken]
            left[action] = free or [NO_KEY]
    return left


def _meets(own: list[Bound], other: Bound) -> bool:
    places = {each.place for each in own}
    return EVERYWHERE in (*places, other.place) or other.place in places


def _key(text: str) -> str:
    if len(text) == 1 and text.isprintable() and not text.isspace():
        if text == ",":
            return "comma"
        return next(iter(Binding.make_bindings([Binding(text, "")]))).key
    *modifiers, last = (part.strip() for part in text.lower().split("+"))
    key = "+".join([*sorted(modifiers), SPELLINGS.get(last, last)])
    if key in SAME_BYTE:
        raise ValueError(f"a terminal sends {text!r} as {SAME_BYTE[key]}. Choose another key")
    if not KEY.fullmatch(key):
        raise ValueError(f'there is no key {text!r}. Write it like "ctrl+g", "f2" or "x", and several as a list')
    return key


def _check_free(
    key: str, action: str, bound: list[Bound], keymap: Mapping[str, list[str]], moved: Mapping[str, object]
) -> None:
    own = [each for each in bound if each.binding.id == action]
    if any(each.binding.key == key for each in own):
        # Keys that are shared by default stay so. Only another action's move onto this one can clash.
        bound = [each for each in bound if each.binding.id in moved]
    elif any(_is_for_typing(key, each) for each in own):
        raise ValueError(f"{key!r} is needed for typing there. Choose another, such as a function key")
    for other in bound:
        name = other.binding.id
        keys = keymap.get(name or "", ()) if name in moved else [other.binding.key]
        if _meets(own, other) and name != action and key in keys:
            raise ValueError(f"{key!r} is also the key of {name or other.binding.action}")


def _is_for_typing(key: str, bound: Bound) -> bool:
    if not bound.is_typed_in:
        return False
    editing = () if bound.binding.priority else [each.key for each in Binding.make_bindings(TextArea.BINDINGS)]
    character = key_to_character(key)
    return bool(character and character.isprintable()) or key in (*MESSAGE_KEYS, *editing)
