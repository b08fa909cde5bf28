"""What an undo did is stored in fields, and read from the label only in older histories."""

import pytest
from msgspec.structs import replace

from sentinel_tui.checkpoints.records import CheckpointMetadata


def test_a_restore_and_each_undo_of_it_need_no_label(project):
    project.start({"a": "0"})
    project.step({"a": "1"})
    history = project.history
    first = history.log()[0].id
    last = history.apply(history.plan_restore(first))
    for _ in range(3):
        last = history.apply(history.plan_undo([last.id]))
    history.close()
    notes = [replace(each.note, label="") for each in history.log(4)]
    assert [note.restored_id for note in notes] == [first, "", "", ""]
    assert [note.brings_work_back for note in notes] == [False, True, False, True]


@pytest.mark.parametrize(
    ("kind", "label", "restored", "brings_back"),
    [
        ("restore", "Restore 0123456789ab", "0123456789ab", False),
        ("undo", "Undo Restore 0123456789ab", "", True),
        ("redo", "Redo Restore 0123456789ab", "", False),
        ("undo", "Undo turn 2", "", False),
        ("redo", "Redo turn 2", "", True),
    ],
)
def test_an_older_checkpoint_is_read_from_its_label(kind, label, restored, brings_back):
    note = CheckpointMetadata(kind, label)
    assert (note.restored_id, note.brings_work_back) == (restored, brings_back)
