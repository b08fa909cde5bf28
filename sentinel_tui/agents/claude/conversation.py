"""What a new Claude Code process needs to carry on: the id of its conversation, and the to-do list."""

import msgspec

from sentinel_tui.agents.claude.todos import Todos
from sentinel_tui.agents.protocol import Host


class Conversation:
    """Has the host store both whenever one changes."""

    def __init__(self, host: Host, saved: bytes | None) -> None:
        fields = msgspec.json.decode(saved or b"{}")
        self._host = host
        self.id: str | None = fields.get("session_id")
        self.todos = Todos(fields.get("todos", {}), self._todos_changed)

    def note_id(self, conversation_id: str) -> None:
        if conversation_id != self.id:
            self.id = conversation_id
            self._save()

    def forget(self) -> None:
        self.id = None
        self.todos.by_id.clear()
        self._host.note_todos(())

    def _todos_changed(self) -> None:
        self._host.note_todos(list(self.todos.by_id.values()))
        self._save()

    def _save(self) -> None:
        self._host.save_conversation(msgspec.json.encode({"session_id": self.id, "todos": self.todos.by_id}))
