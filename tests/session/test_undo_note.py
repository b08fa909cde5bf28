from contextlib import closing

from sentinel_tui.checkpoints.history import History
from sentinel_tui.checkpoints.records import CheckpointMetadata
from sentinel_tui.session.notes import undo_note


def test_the_note_says_whether_the_work_went_or_came_back(tmp_path):
    root = tmp_path / "tree"
    root.mkdir()
    with closing(History(root, tmp_path / "store")) as history:
        start = history.take(CheckpointMetadata("start"))
        (root / "a").write_text("work")
        last = history.take(CheckpointMetadata("step", "Write a"), scan=True)
        for move in ["undo", "redo", "restore", "undo", "undo", "undo", "restore", "redo", "undo", "redo"]:
            if move == "restore":
                last = history.apply(history.plan_restore(start.id))
            else:
                last = history.apply(history.plan_undo([last.id]) if move == "undo" else history.plan_redo())
            told = ("brought back", "'a' (added)") if (root / "a").exists() else ("took back", "'a' (deleted)")
            assert all(words in undo_note(last) for words in told)
