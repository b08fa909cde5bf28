import itertools
import random
import subprocess
import sys
import time

import pytest

from sentinel_tui.checkpoints import pruning
from sentinel_tui.checkpoints.history import History
from sentinel_tui.checkpoints.leases import ANYWHERE, StepLease, WriteSet
from sentinel_tui.checkpoints.records import CheckpointMetadata, HistoryError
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
    monkeypatch.setattr(pruning, "MAX_BYTES", 57_000)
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


LIMIT = 1_000_000
OPEN_SESSION = """
import sys
from pathlib import Path
from sentinel_tui.checkpoints.history import History
from sentinel_tui.checkpoints.records import CheckpointMetadata
history = History(Path(sys.argv[1]), Path(sys.argv[2]))
print(history.take(CheckpointMetadata("step", session="other")).id, flush=True)
input()
"""


@pytest.fixture
def small_limit(project, monkeypatch):
    monkeypatch.setattr(pruning, "ALWAYS_KEPT", 1)
    monkeypatch.setattr(pruning, "MAX_BYTES", LIMIT)
    monkeypatch.setattr(pruning, "RETRY_SECONDS", 0)
    monkeypatch.setattr(pruning, "RESERVE_SHARE", 0.25)
    project.start({"a": noise(0)})


def noise(seed):
    return random.Random(seed).randbytes(3 << 16)


def whole_size(project):
    return sum(path.stat().st_size for path in project.store.rglob("*") if path.is_file())


def test_the_size_limit_holds_after_every_checkpoint(project, small_limit):
    for seed in range(1, 15):
        step = project.step({"a": noise(seed)})
        assert whole_size(project) < LIMIT + len(noise(0))
    project.undo(step)
    assert (project.root / "a").read_bytes() == noise(13)


def test_a_live_session_of_another_process_is_pruned_only_once_it_has_gone(project, small_limit):
    project.write({"b": "theirs"})
    command = [sys.executable, "-c", OPEN_SESSION, project.root, project.store]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as other:
        theirs = other.stdout.readline().strip()
        for seed in range(1, 8):
            project.step({"a": noise(seed)})
        assert project.history.space_left() == 0
        assert "+theirs" in project.history.diff(theirs)
        other.kill()
    assert project.history.space_left() >= LIMIT / 4
    assert theirs not in [each.id for each in project.history.log()]


def test_what_running_commands_have_saved_counts(project, small_limit):
    before = project.history.space_left()
    (project.store / "traces/mark").mkdir(parents=True)
    (project.store / "traces/mark/1").write_bytes(noise(1))
    assert project.history.space_left() == before - len(noise(1))


def test_what_is_kept_of_git_for_a_running_step_counts(project, small_limit):
    project.git("init", "-q")
    stored = project.root / ".git/objects/pack/large"
    stored.write_bytes(noise(1))
    before = project.history.space_left()
    note = CheckpointMetadata("step", step="s/1")
    project.history.begin_step(StepLease(note, ANYWHERE), CheckpointMetadata("person"))
    with_copy = project.history.space_left()
    assert before - len(noise(1)) < with_copy < before
    stored.unlink()
    assert project.history.space_left() == with_copy - len(noise(1))
    project.history.end_step("s/1", CheckpointMetadata("person"))
    assert project.history.space_left() > with_copy
    assert not (project.store / "git/objects/pack/large").exists()


def test_a_history_with_no_running_total_is_measured(project, small_limit):
    project.step({"a": noise(1)})
    (project.store / "size").unlink()
    assert len(noise(0)) < LIMIT * 0.75 - project.history.space_left() < 2 * len(noise(0))


def test_at_the_limit_the_persons_large_edits_wait_for_the_next_step(project, small_limit):
    mine = CheckpointMetadata("person", session="s")
    for seed in range(1, 7):
        project.write({"a": noise(seed), "small": str(seed)})
        last = project.history.take(mine)
    assert [change.path for change in last.changes] == ["small"]
    assert project.history.has_deferred_edits
    assert whole_size(project) < LIMIT + len(noise(0))
    project.history.begin_step(StepLease(CheckpointMetadata("step", session="s", step="s/1"), ANYWHERE), mine)
    project.write({"a": "the agent's"})
    project.history.end_step("s/1", mine)
    project.undo(*project.history.log(1))
    assert (project.root / "a").read_bytes() == noise(6)


def test_no_step_or_undo_starts_while_an_edit_that_it_could_lose_does_not_fit(project, small_limit):
    mine = CheckpointMetadata("person", session="s")
    with pytest.raises(HistoryError, match="no room for your edit to a"):
        for seed in range(1, 12):
            project.write({"a": noise(seed)})
            note = CheckpointMetadata("step", session="s", step=f"s/{seed}")
            project.history.begin_step(StepLease(note, ANYWHERE), mine)
            project.write({"small": str(seed)})
            project.history.end_step(note.step, mine)
    last = project.history.log(1)
    for attempt in (lambda: project.undo(*last), lambda: project.history.take(CheckpointMetadata("manual"))):
        with pytest.raises(HistoryError, match="no room"):
            attempt()
    assert whole_size(project) < LIMIT + len(noise(0))
    project.reopen()
    project.undo(*last)
    assert whole_size(project) < LIMIT + len(noise(0))
    assert (project.read("small"), (project.root / "a").read_bytes()) == (str(seed - 2), noise(seed))
    project.git("--git-dir", project.store, "fsck", "--strict")


def test_at_the_limit_no_large_edit_is_stored_for_a_step_that_cannot_lose_it(project, small_limit):
    mine = CheckpointMetadata("person", session="s")
    for seed in range(1, 12):
        project.write({"a": noise(seed), "new": noise(100 + seed)})
        note = CheckpointMetadata("step", session="s", step=f"s/{seed}")
        project.history.begin_step(StepLease(note, WriteSet(named=frozenset({"small"}))), mine)
        project.write({"small": str(seed)})
        project.history.end_step(note.step, mine, scan=True)
    assert whole_size(project) < LIMIT + len(noise(0))
    project.reopen()
    project.undo(*project.history.log(1))
    assert project.read("small") == "10"
    assert [each.path for each in project.history.log(2)[0].changes] == ["a", "new"]
