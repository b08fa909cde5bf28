"""Reads the spend report from a journal file."""

import os
from contextlib import closing
from pathlib import Path

from sentinel_tui.journal.store import Journal
from sentinel_tui.spend.report import Report, build_report
from sentinel_tui.workspace.workspace import Workspace


def read_report(journal_file: Path, by: str, days: int | None = None) -> Report:
    """Opens the journal itself, so any thread may call it."""
    with closing(Journal(journal_file)) as journal:
        return build_report(journal.spend, by, days, _repository)


def _repository(root: bytes) -> str:
    """Worktrees count with their main tree."""
    if not root:
        return "(from a replaced journal)"
    tree = Path(os.fsdecode(root))
    found = Workspace.find(tree, {})
    if found.root == tree:
        tree = found.repository
    return os.fsencode(tree).decode(errors="replace")
