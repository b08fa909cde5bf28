"""What Codex's screen is shown: the server's messages without Sentinel's workings, and Sentinel's own words."""

import shlex
import time
from typing import Any
from uuid import uuid4

from sentinel_tui.agents.child import Message
from sentinel_tui.agents.codex.labels import labelled_command
from sentinel_tui.agents.codex.native.screen_link import ScreenLink
from sentinel_tui.agents.codex.settings import OUR_HOOKS


def new_turn() -> Message:
    """Stands for a turn that Sentinel holds, and that the server has not heard of."""
    return {"id": str(uuid4()), "items": [], "status": "inProgress", "error": None}


def without_our_hooks(listed_hooks: Message) -> Message:
    """The screen would offer to review them, and to switch them off."""
    entries = [
        {**entry, "hooks": [hook for hook in entry["hooks"] if hook["source"] != OUR_HOOKS]}
        for entry in listed_hooks["data"]
    ]
    return {**listed_hooks, "data": entries}


def as_written(value: Any) -> Any:
    """Any part of a message, with each command in it as the model wrote it."""
    if isinstance(value, list):
        return [as_written(each) for each in value]
    if not isinstance(value, dict):
        return value
    if isinstance(value.get("command"), str) and (command := labelled_command(value["command"])):
        if "commandActions" not in value:
            return {**value, "command": command}
        actions = [{"type": "unknown", "command": command}]
        return {**value, "command": shlex.join(["bash", "-lc", command]), "commandActions": actions}
    return {name: as_written(each) for name, each in value.items()}


class Display:
    """Writes to the conversation that the screen shows."""

    def __init__(self, screen: ScreenLink) -> None:
        self._screen = screen
        self._status = ""
        self._waiting_notices: list[str] = []
        self.thread_id = ""

    def pass_on(self, method: str, params: Message) -> None:
        if method.startswith("hook/") and params["run"]["source"] == OUR_HOOKS:
            is_refusal = params["run"]["eventName"] == "preToolUse" and params["run"]["status"] == "blocked"
            if not is_refusal:
                return
        self._screen.notify(method, as_written(params))
        if method == "thread/name/updated":
            self._send_status()

    def follow(self, thread_id: str) -> None:
        self.thread_id = thread_id
        self._send_status()
        notices, self._waiting_notices = self._waiting_notices, []
        for text in notices:
            self.show_notice(text)

    def show_status(self, text: str) -> None:
        self._status = text
        self._send_status()

    def show_notice(self, text: str) -> None:
        """As a hook's message, since the screen keeps its warnings behind a key."""
        if not self.thread_id:
            self._waiting_notices.append(text)
            return
        run = {
            "id": uuid4().hex,
            "eventName": "userPromptSubmit",
            "handlerType": "command",
            "executionMode": "sync",
            "scope": "turn",
            "sourcePath": "/",
            "displayOrder": 0,
            "status": "completed",
            "startedAt": int(time.time()),
            "entries": [{"kind": "warning", "text": f"Sentinel: {text}"}],
        }
        self._screen.notify("hook/completed", {"threadId": self.thread_id, "run": run})

    def end_held_turn(self, thread_id: str, turn: Message, problem: str = "") -> None:
        """With no problem, it was interrupted."""
        outcome = {"status": "failed", "error": {"message": problem}} if problem else {"status": "interrupted"}
        self._screen.notify("turn/started", {"threadId": thread_id, "turn": turn})
        self._screen.notify("turn/completed", {"threadId": thread_id, "turn": turn | outcome})

    def _send_status(self) -> None:
        """The screen's status line shows the conversation's name. The name that Codex stores is not changed."""
        if self._status and self.thread_id:
            self._screen.notify("thread/name/updated", {"threadId": self.thread_id, "threadName": self._status})
