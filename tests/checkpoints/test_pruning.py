import itertools
import random
import time

import pytest

from sentinel_tui.checkpoints import pruning
from sentinel_tui.checkpoints.history import History
from sentinel_tui.checkpoints.records import HistoryError
from tests.checkpoints.test_faults import killed_during

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


@pytest.fixture
def steps(project, monkeypatch):
    """One every ten days, from 55 to 5 days ago."""
    monkeypatch.setattr(pruning, "ALWAYS_KEPT", 1)
    now, made = time.time(), []
    with pytest.MonkeyPatch.context() as patch:
        for days in range(65, 0, -10):
            patch.setattr(time, "time", lambda days=days: now - days * pruning.DAY)
            made.append(project.step({"a": random.Random(days).randbytes(20_000)}))
    return made[1:]


def size(project):
    return sum(path.stat().st_size for path in project.store.glob("objects/*/*"))


def test_old_checkpoints_go_and_the_rest_keep_their_ids(project, steps):
    other = History(project.root, project.store)
    other.prune()
    other.close()
    assert [each.id for each in project.history.log()] == [each.id for each in steps[2:]]
    assert size(project) < 5 * 20_000
    with pytest.raises(HistoryError, match="no checkpoint"):
        project.plan(steps[1])
    project.undo(*steps[3:])
    assert (project.root / "a").read_bytes() == random.Random(35).randbytes(20_000)
    project.git("--git-dir", project.store, "fsck", "--strict")


def test_a_large_history_is_cut_further(project, steps, monkeypatch):
    monkeypatch.setattr(pruning, "MAX_BYTES", 50_000)
    project.history.prune()
    assert [each.id for each in project.history.log()] == [each.id for each in steps[3:]]


def test_pruning_looks_once_a_day(project, steps, monkeypatch):
    project.history.prune()
    monkeypatch.setattr(pruning, "OLDEST_SECONDS", 0)
    project.history.prune()
    assert len(project.history.log()) == 4


def test_pruning_killed_at_any_write_is_finished_later(project, steps):
    for count in itertools.count():
        killed = killed_during(project, count, lambda: project.history.prune())
        assert project.history.log()[-3:] == steps[-3:]
        if not killed:
            break
    assert count
    assert size(project) < 5 * 20_000
