"""A repository's earlier messages. Each keeps its shadow, so what was pasted is still pasted when it is recalled."""

import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import msgspec

from sentinel_tui.ui.composer.field import UNTYPED, MessageDraft

KEPT = 500
_FILE_THREAD = ThreadPoolExecutor(max_workers=1, thread_name_prefix="prompt history")
"""One thread for every tab, so that reads and writes stay in order."""


class PromptHistory:
    """The stored messages, and the place reached in them with the arrow keys."""

    def __init__(self, file: Path, redacted: Callable[[str], str]) -> None:
        self._file = file
        self._redacted = redacted
        self._back = 0
        self._unsent = MessageDraft()
        self._loading = _FILE_THREAD.submit(self._read)

    @property
    def drafts(self) -> list[MessageDraft]:
        """Oldest first."""
        return self._loading.result()

    def _read(self) -> list[MessageDraft]:
        """A damaged line is skipped."""
        try:
            lines = self._file.read_bytes().splitlines()
        except OSError:
            return []
        drafts = []
        for line in lines[-KEPT:]:
            with suppress(ValueError, msgspec.DecodeError):
                draft = msgspec.json.decode(line, type=MessageDraft)
                if all(mark in (UNTYPED, char) for char, mark in zip(draft.text, draft.shadow, strict=True)):
                    drafts.append(draft)
        if len(lines) > 2 * KEPT:
            with suppress(OSError):
                self._file.write_bytes(b"\n".join(lines[-KEPT:]) + b"\n")
        return drafts

    def add(self, draft: MessageDraft) -> Future[None] | None:
        """Gives the write under way, if any. A message that holds a key or a token is not kept for later sessions."""
        self._back = 0
        if self.drafts[-1:] == [draft]:
            return None
        self.drafts.append(draft)
        if self._redacted(draft.text) != draft.text:
            return None
        return _FILE_THREAD.submit(self._append, draft)

    def _append(self, draft: MessageDraft) -> None:
        self._file.parent.mkdir(mode=0o700, exist_ok=True)
        with open(self._file, "ab", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(msgspec.json.encode(draft) + b"\n")

    def step(self, back: int, shown: MessageDraft) -> MessageDraft | None:
        """The message `back` steps before the one shown, if any. After the newest comes the unsent one."""
        if self._back and shown != self.drafts[-self._back]:
            self._back = 0  # Once edited, it is the unsent message.
        if not 0 <= self._back + back <= len(self.drafts):
            return None
        if not self._back:
            self._unsent = shown
        self._back += back
        if self._back:
            return self.drafts[-self._back]
        return self._unsent
