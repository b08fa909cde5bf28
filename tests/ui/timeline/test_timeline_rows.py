"""The timeline's rows, and which one it opens on."""

import pytest

from sentinel_tui.checkpoints.records import IN_BACKGROUND, Checkpoint, CheckpointMetadata
from sentinel_tui.policy.calls import PERSON
from sentinel_tui.ui.timeline.rows import history_rows, opening_row


@pytest.mark.parametrize(
    ("history", "wanted"),
    [
        ([("step", 1), ("step", 2), ("person", 2)], ("turn", "1")),
        ([("step", 1), ("step", 2), ("step", 1)], ("turn", "1")),
        ([("step", 1), ("step", 2), ("undo", 2), ("step", 1)], ("checkpoint", "2")),
    ],
)
def test_it_opens_on_the_last_turn_or_undo_though_an_earlier_turn_still_writes(history, wanted):
    checkpoints = [
        Checkpoint(str(index), index, CheckpointMetadata(kind, session="s", turn=turn), ())
        for index, (kind, turn) in enumerate(history)
    ]
    rows = history_rows(checkpoints)
    row = rows[opening_row(rows)]
    assert (row.kind, row.last.id) == wanted


def test_what_a_server_keeps_writing_is_one_row_in_its_own_turn():
    first = CheckpointMetadata("step", "serve", session="s", turn=1, step="s/1")
    later = CheckpointMetadata("step", f"serve{IN_BACKGROUND}", session="s", turn=1, step="s/1")
    second = CheckpointMetadata("step", "edit", session="s", turn=2, step="s/2")
    notes = [first, second, later, later, later]
    rows = history_rows([Checkpoint(str(index), index, note, ()) for index, note in enumerate(notes)])
    assert [(row.kind, "".join(each.id for each in row.checkpoints)) for row in rows] == [
        ("turn", "1"),
        ("checkpoint", "1"),
        ("turn", "0234"),
        ("checkpoint", "234"),
        ("checkpoint", "0"),
    ]


def test_the_persons_commits_and_landings_are_no_turn():
    edit = CheckpointMetadata("step", "edit", session="s", turn=1)
    commit = CheckpointMetadata("step", "Commit: Add the export", PERSON)
    rows = history_rows([Checkpoint(str(index), index, note, ()) for index, note in enumerate([commit, edit, commit])])
    assert [row.last.id for row in rows if row.kind == "turn"] == ["1"]
    assert [each.id for each in rows[opening_row(rows)].checkpoints] == ["2"]
