"""An agent's to-do list, as Sentinel shows it."""

from collections.abc import Iterable

from sentinel_tui.agents.child import Message
from sentinel_tui.policy.calls import Todo


def read_todos(entries: Iterable[Message], text_field: str = "content") -> list[Todo]:
    """A cancelled item is left out, and any status that Sentinel does not know counts as pending."""
    items = []
    for entry in entries:
        text, status = str(entry.get(text_field) or ""), entry.get("status")
        if status in ("in_progress", "completed"):
            items.append(Todo(text, status))
        elif status != "cancelled":
            items.append(Todo(text))
    return items
