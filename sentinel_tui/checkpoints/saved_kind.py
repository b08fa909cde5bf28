"""Saved files as a kind of attachment."""

from collections.abc import Sequence
from pathlib import Path

from sentinel_tui.checkpoints.attachments import AttachmentPlan, UndoRequest
from sentinel_tui.checkpoints.records import object_id
from sentinel_tui.checkpoints.saved_disk import Disk
from sentinel_tui.checkpoints.saved_items import Item, decode
from sentinel_tui.checkpoints.saved_plan import SavedPlanner
from sentinel_tui.checkpoints.saved_writer import SavedWriter
from sentinel_tui.checkpoints.store import HistoryStore


class SavedFiles:
    """See `AttachmentKind`."""

    def __init__(self, root: Path, store: HistoryStore) -> None:
        self._disk = Disk(root, store)
        self._store = store
        self._checked: dict[bytes, SavedWriter] = {}

    def plan(self, request: UndoRequest) -> AttachmentPlan:
        return SavedPlanner(self._disk, self._store, request).plan()

    def check(self, body: bytes) -> None:
        writer = self._checked[body] = self._writer(body, decode(body))
        writer.check()

    def apply(self, body: bytes) -> None:
        self._checked.pop(body).write()

    def roll_back(self, body: bytes) -> None:
        self._writer(body, [item.reversed() for item in decode(body)]).write_what_is_due()

    def _writer(self, body: bytes, items: Sequence[Item]) -> SavedWriter:
        return SavedWriter(self._disk, self._store, items, object_id(b"blob", body).hex()[:12])
