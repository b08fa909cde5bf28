"""Which row the timeline opens on."""

import pytest

from sentinel_tui.checkpoints.records import Checkpoint, CheckpointMetadata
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
