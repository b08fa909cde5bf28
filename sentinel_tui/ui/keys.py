"""Names a key by what it does, so that every hint shows the key as the user has bound it."""

from collections.abc import Iterator

from rich.text import Text
from textual.binding import Binding
from textual.dom import DOMNode
from textual.keys import format_key

from sentinel_tui.ui.palette import palette_of

NAMES = {"escape": "Esc", "pageup": "PgUp", "pagedown": "PgDn", "enter": "Enter", "backspace": "Backspace"}
NO_KEY = "unbound"
"""In a keymap, for an action that has lost its key to one of the user's."""


def own_bindings(node: DOMNode) -> Iterator[Binding]:
    return (each for each in vars(type(node)).get("BINDINGS", ()) if isinstance(each, Binding) and each.id)


def key_name(node: DOMNode, binding: Binding) -> str:
    """The name of a binding's first key, or '' if it has none."""
    key = node.app._keymap.get(binding.id or "", binding.key).split(",")[0]
    if key == NO_KEY:
        return ""
    if len(alone := format_key(key)) == 1 and key not in NAMES:
        return alone
    return "+".join(NAMES.get(part) or format_key(part).title() for part in key.split("+"))


def key_for(node: DOMNode, *actions: str) -> str:
    """The keys that run these actions, of `node` or of anything that it lies in."""
    bindings = [binding for each in node.ancestors_with_self for binding in own_bindings(each)]
    found = (next((each for each in bindings if each.action == action), None) for action in actions)
    return " ".join(key_name(node, binding) for binding in found if binding)


def key_hints(node: DOMNode, *hints: tuple[str, str], width: int | None = None) -> Text:
    """Each hint is a key and what it does, the most useful first. The first and the last stay however narrow."""
    palette, gap = palette_of(node), Text("   ", no_wrap=True, overflow="ellipsis")
    parts = [Text.assemble((key, palette.foreground), " ", (does, palette.muted)) for key, does in hints if key]
    while width and len(parts) > 2 and gap.join(parts).cell_len > width:
        del parts[-2]
    return gap.join(parts)


def action_hints(node: DOMNode, *hints: tuple[str, str], width: int | None = None) -> Text:
    """As `key_hints`, with an action, or several between spaces, in the place of each key."""
    return key_hints(node, *((key_for(node, *actions.split()), does) for actions, does in hints), width=width)
