import os
import shutil
import subprocess
import sys

import pytest

from sentinel_tui.checkpoints.records import Change, CheckpointMetadata, HistoryError

FIVE = "1\r\n2\r\n3\r\n4\r\n5"


def test_only_the_first_checkpoint_may_be_empty(project):
    assert project.history.log() == []
    assert not project.store.exists()
    assert project.start().changes == ()
    assert project.step() is None


def test_the_log_survives_a_restart_whole(project):
    start = project.start({"a": "1\n2\n", "b": "b\n"})
    (project.root / "b").unlink()
    step = project.step({"a": "1\n3\n4\n", "c": b"\0"}, label="é\n\n\udcff", session="s", turn=2, lasting=("a push",))
    assert step.changes == (Change("a", "changed", 2, 1), Change("b", "deleted", 0, 1), Change("c", "added"))
    project.reopen()
    assert project.history.log() == [start, step]
    assert project.history.log(1) == [step]
    assert project.plan(step).lasting == ("a push",)


@pytest.mark.parametrize("length", [10, 3000])
def test_git_can_apply_the_diff(project, length):
    lines = [f"{number}\n" for number in range(length)]
    project.commit({"a": "".join(lines), "gone": "x"})
    project.start()
    before = project.read("a")
    (project.root / "gone").unlink()
    step = project.step({"a": "first\n" + "".join(lines[1:-1]) + "last", "new": "n\n"})
    assert step.changes[0] == Change("a", "changed", 2, 2)
    patch = project.root.parent / "patch"
    patch.write_text(project.history.diff(step.id[:7]))
    project.git("apply", "-R", patch)
    assert (project.read("a"), project.read("gone")) == (before, "x")


def test_undo_keeps_later_changes_and_redo_returns_the_step(project):
    project.start({"a": FIVE})
    step = project.step({"a": FIVE.replace("1", "one")}, label="edit a")
    project.write({"a": FIVE.replace("1", "one").replace("5", "five")})
    undo = project.undo(step)
    assert project.read("a") == FIVE.replace("5", "five")
    assert undo.note == CheckpointMetadata("undo", "Undo edit a", undoes=(step.id,), effect="takes_away")
    project.undo(undo)
    assert project.read("a") == FIVE.replace("1", "one").replace("5", "five")
    assert [entry.note.kind for entry in project.history.log()] == ["start", "step", "person", "undo", "redo"]


def test_a_turn_is_undone_around_the_persons_edit_in_any_order_of_ids(project):
    project.start({"a": "0"})
    first = project.step({"a": "1", "new/b": "b"}, turn=3)
    project.write({"mine": "m"})
    project.history.take(CheckpointMetadata("person"))
    second = project.step({"a": "2"}, turn=3)
    assert project.undo(second, first).note.label == "Undo turn 3"
    assert (sorted(project.state()), project.read("a")) == (["a", "mine"], "0")


def test_a_conflict_changes_nothing(project):
    project.start({"a": "0\n", "b": "0\n"})
    step = project.step({"a": "1\n", "b": "1\n"})
    project.write({"b": "2\n"})
    before = project.state()
    plan = project.plan(step)
    assert [conflict.path for conflict in plan.conflicts] == ["b"]
    with pytest.raises(HistoryError, match="conflict in 'b'"):
        project.history.apply(plan)
    assert project.state() == before


@pytest.mark.parametrize("name", ["a", "other", ".env"])
def test_a_stale_plan_is_refused(project, name):
    project.start({"a": "0", ".env": "0"})
    plan = project.plan(project.step({"a": "1", ".env": "1"}))
    project.write({name: "late"})
    before = project.state()
    with pytest.raises(HistoryError, match="have changed"):
        project.history.apply(plan)
    assert project.state() == before


def test_a_growing_ignored_log_neither_blocks_an_undo_nor_is_lost(project):
    project.start({".gitignore": "*.log\n", "a": "0", "server.log": "1\n"})
    step = project.step({"a": "1", "server.log": "1\n2\n"})
    project.write({"server.log": "1\n2\n3\n"})
    plan = project.plan(step)
    assert plan.lasting == ("server.log is ignored and was changed later, so it stays",)
    project.write({"server.log": "1\n2\n3\n4\n"})
    project.history.apply(plan)
    assert (project.read("a"), project.read("server.log")) == ("0", "1\n2\n3\n4\n")


def test_what_cannot_be_undone_says_why(project):
    start = project.start({"a": "0"})
    step = project.step({"a": "1"})
    project.undo(step)
    with pytest.raises(HistoryError, match="nothing to undo"):
        project.undo(step)
    with pytest.raises(HistoryError, match="first checkpoint"):
        project.undo(start)
    with pytest.raises(HistoryError, match="no checkpoint ''"):
        project.history.diff("")


def test_every_byte_name_and_mode_comes_back(project):
    names = ["-rf", "a b", "new\nline", "é", "*", ".sentinel-extras", ".sentinel-extras_", "d.x", "d/x", "d-"]
    names += [os.fsdecode(b"\xff\xfe")] if sys.platform == "linux" else []
    project.commit({".gitattributes": "* text eol=crlf ident\n"})
    project.write({name: b"$Id$\r\n\xff\n" + os.fsencode(name) for name in names} | {"empty": "", "keys/k": "k"})
    for name, mode in {"a b": 0o600, "-rf": 0o755, "*": 0o444, "keys": 0o700}.items():
        (project.root / name).chmod(mode)
    (project.root / "hollow").mkdir()
    (project.root / "link").symlink_to("d")
    (project.root / "dangling").symlink_to("nowhere")
    before = project.state()
    project.start()
    subprocess.run(["find", ".", "-mindepth", "1", "-not", "-path", "./.git*", "-delete"], cwd=project.root, check=True)
    step = project.step()
    project.reopen()
    project.undo(step)
    assert project.state() == before
    project.git("--git-dir", project.store, "fsck", "--strict")


def test_undo_never_writes_through_a_link(project, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "a").write_text("1")
    project.start({"d/a": "0"})
    step = project.step({"d/a": "1"})
    shutil.rmtree(project.root / "d")
    (project.root / "d").symlink_to(outside)
    swap = project.step()
    assert project.plan(step).conflicts
    project.undo(step, swap)
    assert project.read("d/a") == "0"
    assert [(path.name, path.read_text()) for path in outside.iterdir()] == [("a", "1")]


def test_the_projects_config_runs_no_program(project, tmp_path):
    project.commit({".gitattributes": "* filter=x diff=x merge=x\n", ".gitignore": "out\n", "out/a": FIVE})
    for key in ("core.fsmonitor", "core.pager", "filter.x.clean", "filter.x.smudge", "diff.external", "merge.x.driver"):
        project.git("config", key, f"touch {tmp_path}/ran; cat")
    project.start()
    project.undo(project.step({"out/a": "new"}))
    assert project.read("out/a") == FIVE
    assert not (tmp_path / "ran").exists()


def test_making_a_history_loads_no_git_library():
    code = (
        "import sys, pathlib; from sentinel_tui.checkpoints.history import History; "
        "History(pathlib.Path('a'), pathlib.Path('b')).close(); print({'git', 'gitdb'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
