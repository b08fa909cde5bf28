"""Claude Code's to-do list, put together from the results of its tools."""

from collections.abc import Callable, Mapping
from typing import Any

from msgspec import convert

from sentinel_tui.agents.claude.tools import Arguments
from sentinel_tui.policy.calls import Todo


class Todos:
    """`TodoWrite` gives a whole list. The task tools change one item each, in a list that sub-agents share."""

    def __init__(self, saved: Mapping[str, Any], on_change: Callable[[], None]) -> None:
        self._on_change = on_change
        self.by_id = convert(saved, dict[str, Todo])

    def read(self, tool: str, arguments: Arguments, response: object, *, is_main: bool) -> None:
        """Takes a call that has succeeded."""
        before = dict(self.by_id)
        match tool, response:
            case "TodoWrite", _ if is_main:
                items = enumerate(arguments["todos"])
                self.by_id = {str(number): Todo(item["content"], item["status"]) for number, item in items}
            case "TaskList", {"tasks": list(tasks)}:
                self.by_id = {task["id"]: Todo(task["subject"], task["status"]) for task in tasks}
            case "TaskCreate", {"task": {"id": task_id, "subject": subject}}:
                self.by_id[task_id] = Todo(subject)
            case "TaskUpdate", {"success": True, "taskId": task_id} if task_id in self.by_id:
                self._update(task_id, arguments)
        if self.by_id != before:
            self._on_change()

    def _update(self, task_id: str, arguments: Arguments) -> None:
        old = self.by_id[task_id]
        if arguments.get("status") == "deleted":
            del self.by_id[task_id]
        else:
            self.by_id[task_id] = Todo(arguments.get("subject") or old.text, arguments.get("status") or old.status)
