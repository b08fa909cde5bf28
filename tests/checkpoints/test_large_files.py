import asyncio
import random
import tracemalloc

import pytest

from sentinel_tui.checkpoints import auto_checkpoint
from sentinel_tui.checkpoints.records import CheckpointMetadata, HistoryError
from sentinel_tui.repo import size_limits


def log_text(lines):
    pick = random.Random(0)
    return "".join(f"{number} {pick.randbytes(40).hex()}\n" for number in range(lines))


LOG = log_text(15_000)


def size(project):
    return sum(path.stat().st_size for path in project.store.rglob("*") if path.is_file())


def counts(checkpoint):
    [change] = checkpoint.changes
    return change.lines_added, change.lines_removed


def test_a_growing_file_costs_about_its_size_and_little_memory(project):
    text = log_text(60_000)
    project.start({"run.log": text})
    tracemalloc.start()
    try:
        for number in range(15):
            with (project.root / "run.log").open("a") as file:
                file.write(f"line {number}\n")
            assert counts(project.history.take(CheckpointMetadata("person"))) == (1, 0)
        assert tracemalloc.get_traced_memory()[1] < len(text) / 2
    finally:
        tracemalloc.stop()
    assert size(project) < len(text)
    project.git("--git-dir", project.store, "fsck", "--strict")


@pytest.mark.parametrize(
    ("after", "expected"),
    [
        ("first\n" + LOG, (1, 0)),
        (LOG[:-1], (1, 1)),
        (LOG + "more\n" * 1000, (1000, 0)),
        (LOG[:-200_000] + LOG[-200_000:].replace("\n", "!\n", 700), (700, 700)),
        ("short\n", (1, 15_000)),
        ("\0" + LOG, (0, 0)),
    ],
    ids=["start", "newline", "append", "many", "truncated", "binary"],
)
def test_a_change_is_counted_undone_and_redone(project, after, expected):
    project.start({"run.log": LOG})
    step = project.step({"run.log": after})
    assert counts(step) == expected
    project.reopen()
    project.undo(step)
    assert project.read("run.log") == LOG
    project.history.apply(project.history.plan_redo())
    assert project.read("run.log") == after


def test_a_step_is_taken_out_of_a_file_that_grew_since(project):
    project.start({"run.log": LOG})
    step = project.step({"run.log": "first\n" + LOG})
    assert "@@ -1,3 +1,4 @@\n+first\n 0 " in project.history.diff(step.id)
    project.write({"run.log": "first\n" + LOG + "last\n"})
    project.undo(step)
    assert project.read("run.log") == LOG + "last\n"


def test_a_deleted_file_comes_back_with_its_mode(project):
    project.start()
    project.write({"run.log": LOG})
    (project.root / "run.log").chmod(0o750)
    assert counts(project.step()) == (15_000, 0)
    before = project.state()
    (project.root / "run.log").unlink()
    step = project.step()
    project.reopen()
    project.undo(step)
    assert project.state() == before


def test_a_file_that_was_stored_whole_is_not_seen_as_changed(project):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(size_limits, "MAX_WHOLE_FILE", 1 << 30)
        project.start({"run.log": LOG})
    project.reopen()
    assert project.step({"run.log": LOG}) is None
    assert not (project.store / "chunks").exists()
    step = project.step({"run.log": LOG + "last\n"})
    assert counts(step) == (1, 0)
    project.undo(step)
    assert project.read("run.log") == LOG


def test_a_damaged_chunk_stops_the_undo(project):
    project.start({"run.log": LOG})
    chunk = next(project.store.glob("chunks/data/*/*"))
    step = project.step({"run.log": "new\n"})
    plan = project.plan(step)
    chunk.write_bytes(b"")
    with pytest.raises(HistoryError, match="damaged"):
        project.history.apply(plan)
    assert project.read("run.log") == "new\n"


def test_chunks_lost_to_a_power_cut_are_stored_anew(project):
    first = project.start({"run.log": LOG})
    settled = (project.store / "refs/heads/settled").read_bytes()
    synced = set(project.store.glob("chunks/data/*/*"))
    project.step({"run.log": LOG + "last\n"})
    project.reopen()
    (project.store / "refs/heads/settled").write_bytes(settled)
    for path in set(project.store.glob("chunks/data/*/*")) - synced:
        path.write_bytes(b"")
    assert project.history.log() == [first]
    assert "+last" in project.history.diff(project.step().id)


@pytest.mark.parametrize(("text", "rests"), [(LOG, [1, 3, 7]), ("short\n", [0, 0, 0])], ids=["log", "source"])
def test_automatic_checkpoints_of_a_growing_log_slow_down(project, monkeypatch, text, rests):
    project.start({"file": text})
    seen = []

    async def changed(*arguments):
        with (project.root / "file").open("a") as file:
            file.write("line\n")

    async def take():
        return project.history.take(CheckpointMetadata("person"))

    async def rest(seconds):
        seen.append(seconds)
        if len(seen) == len(rests):
            raise asyncio.CancelledError

    monkeypatch.setattr(auto_checkpoint, "_changes", changed)
    monkeypatch.setattr(asyncio, "sleep", rest)
    with pytest.raises(asyncio.CancelledError):
        asyncio.run(auto_checkpoint.follow(project.root, None, take))
    assert seen == rests
