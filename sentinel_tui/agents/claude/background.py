"""The commands that Claude Code runs in the background: by request, or once they have outlasted their time-out."""

import re
from pathlib import Path

from sentinel_tui.agents.protocol import Host

_LOG_FILE = re.compile(r"Output is being written to: (/[^\n]+?/tasks/(\w+)\.output)")
_ENDED = re.compile(r"<task-id>(\w+)</task-id>.*?<status>", re.DOTALL)


class BackgroundCommands:
    """Tells the host when each one goes to the background, where its log is, and when it ends."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._call_ids: dict[str, str] = {}
        """By task. A slow command in the foreground is a task too."""
        self.tasks: set[str] = set()

    def started(self, task: str, call_id: str) -> None:
        self._call_ids[task] = call_id

    def moved_to_background(self, task: str) -> None:
        if task in self._call_ids and task not in self.tasks:
            self.tasks.add(task)
            self._host.note_background(self._call_ids[task])

    def read_result(self, call_id: str, output: str) -> None:
        """Only the result's text names the log. The command's own output comes before that, so the last name counts."""
        for path, task in _LOG_FILE.findall(output)[-1:]:
            if task in self.tasks and self._call_ids[task] == call_id:
                self._host.note_background(call_id, Path(path))

    def read_notice(self, text: str) -> None:
        """Takes what Claude Code tells its model of a task. Only one that has ended has a status."""
        for task in _ENDED.findall(text):
            self.ended(task)

    def ended(self, task: str) -> None:
        call_id = self._call_ids.pop(task, "")
        if task in self.tasks:
            self.tasks.remove(task)
            self._host.note_background(call_id, ended=True)

    def close(self) -> None:
        for task in list(self.tasks):
            self.ended(task)
