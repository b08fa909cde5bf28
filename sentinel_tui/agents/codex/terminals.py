"""The commands that Codex has running. One is in the background once the model has gone on without its end."""

from contextlib import suppress

from sentinel_tui.agents.child import Message
from sentinel_tui.agents.codex.link import Link, Refused
from sentinel_tui.agents.command_log import CommandLog
from sentinel_tui.agents.protocol import Host


class Terminals:
    """Follows each command by its call's id, and tells the host of those in the background."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._logs: dict[str, CommandLog] = {}
        self._foreground: set[str] = set()
        self.background: set[str] = set()

    def new_log(self, call_id: str) -> CommandLog:
        log = self._logs[call_id] = CommandLog()
        return log

    def output(self, call_id: str) -> str:
        return self._logs[call_id].text

    def read(self, method: str, params: Message) -> None:
        match method, params:
            case "item/started", {"item": {"type": "commandExecution", "id": call_id}} if call_id in self._logs:
                self._foreground.add(call_id)
            case "item/completed", {"item": {"type": "commandExecution", "id": call_id}}:
                self._end(call_id)
            case "hook/started", {"run": {"eventName": "preModelRequest"}}:
                while self._foreground:
                    call_id = self._foreground.pop()
                    self.background.add(call_id)
                    self._host.note_background(call_id, self._logs[call_id].open_file())

    def has(self, call_id: str) -> bool:
        return call_id in self._foreground or call_id in self.background

    async def end_foreground(self, link: Link, thread_id: str) -> None:
        """An interrupt alone leaves every command running."""
        self._foreground.clear()
        if not self.background:
            await link.request("thread/backgroundTerminals/clean", threadId=thread_id)
            return
        listed = await link.request("thread/backgroundTerminals/list", threadId=thread_id)
        for terminal in listed["data"]:
            if terminal["itemId"] not in self.background:
                with suppress(Refused):  # It has just ended.
                    process = terminal["processId"]
                    await link.request("thread/backgroundTerminals/terminate", threadId=thread_id, processId=process)

    def close(self) -> None:
        """Codex has ended, and its commands with it."""
        for call_id in list(self.background):
            self._end(call_id)
        for log in self._logs.values():
            log.close()

    def _end(self, call_id: str) -> None:
        self._foreground.discard(call_id)
        if call_id in self.background:
            self.background.remove(call_id)
            self._host.note_background(call_id, ended=True)
        else:
            self._logs.pop(call_id, None)
