import os
import shutil
from pathlib import Path

import pytest

from sentinel_tui.checkpoints import coverage, ignored_scan
from sentinel_tui.checkpoints.history import History
from sentinel_tui.checkpoints.records import Change, CheckpointMetadata, HistoryError
from sentinel_tui.repo import size_limits

LARGE = "x" * 2000


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(size_limits, "MAX_STORED_FILE", 1000)
    monkeypatch.setattr(size_limits, "MAX_STORED_IGNORED_FILE", 100)


def paths(checkpoint):
    return [change.path for change in checkpoint.changes]


def test_an_ignored_folder_is_skipped_but_for_its_tracked_files(project):
    project.commit({".gitignore": "out/\nlate/\n", "out/deep/kept": "0"})
    project.start({"late/a": "0"})
    assert paths(project.step({"out/deep/kept": "1", "out/deep/other": "1", "out/new/x": "1"})) == ["out/deep/kept"]
    project.git("add", "-f", "late/a")
    project.step()
    assert paths(project.step({"late/a": "1"})) == ["late/a"]


def test_a_linked_worktree_has_its_own_tracked_files(project, tmp_path):
    project.commit({".gitignore": "out/\n", "out/kept": "0"})
    project.git("worktree", "add", tmp_path / "second")
    project.root = tmp_path / "second"
    project.reopen()
    project.start()
    assert paths(project.step({"out/kept": "1", "out/other": "1"})) == ["out/kept"]


def test_dependencies_are_skipped_outside_git(project):
    project.start()
    assert paths(project.step({"node_modules/a": "1", "src/__pycache__/b": "1", "src/c": "1"})) == ["src/c"]


def test_ignored_files_are_those_that_git_ignores(project):
    rules = "\ufeff*.o\r\n!keep.o\r\n/top\r\nd/*\r\n!d/in\r\n**/gen/*.c\r\n\\#x\r\n[\r\n!\r\nonly/\r\nsp \r\n"
    project.commit({".gitignore": rules, "sub/.gitignore": "!a.o\nb\n", "w/.gitignore": "*\n!*/\n!*.py\n"})
    project.write({".git/info/exclude": "local\n"})
    project.start()
    names = "a.o keep.o top sub/top d/x d/in x/gen/a.c #x only sp sub/a.o sub/b b local w/p/a.py w/p/a.txt".split()
    step = project.step(dict.fromkeys(names, "1"))
    assert paths(step) == sorted(names, key=lambda name: name.split("/"))
    ignored = project.git("check-ignore", *names).decode().split()
    assert {change.path for change in step.changes if change.private} == set(ignored)


@pytest.mark.parametrize("name", [".env", "settings.local"])
def test_a_private_file_is_kept_and_never_shown_even_when_its_rule_goes(project, name):
    project.start({".gitignore": "*.local\n", name: "SECRET=1\n"})
    step = project.step({".gitignore": "", name: "SECRET=2\n"})
    assert step.changes[-1 if name != ".env" else 0] == Change(name, "changed", private=True)
    later = project.step({name: "SECRET=3\n"})
    plan = project.plan(step, later)
    assert "SECRET" not in project.history.diff(step.id) + project.history.diff(later.id) + plan.diff
    project.history.apply(plan)
    assert project.read(name) == "SECRET=1\n"


def test_new_ignore_rules_hide_no_change(project):
    project.commit({"a": "a"})
    project.start({"src/a": "0", "build/a": "0"})
    step = project.step({".gitignore": "src/\nnew/\nbuild/\n", "src/a": "1", "new/b": "1", "build/a": "1"})
    assert paths(step) == [".gitignore", "build/a", "new/b", "src/a"]
    assert paths(project.step({"src/c": "1"})) == ["src/c"]
    project.start()
    assert project.step({"src/c": "2"}) is None


def test_undoing_the_step_that_unignored_a_folder_leaves_it(project):
    project.start({".gitignore": "data/\n", "data/a": "precious"})
    step = project.step({".gitignore": ""})
    assert paths(step) == [".gitignore"]
    project.undo(step)
    assert project.read("data/a") == "precious"


def test_a_turn_that_installs_and_then_ignores_dependencies_can_be_undone(project):
    project.commit({"a": "0"})
    project.start()
    install = project.step({"node_modules/x": "x", "a": "1"})
    ignore = project.step({".gitignore": "node_modules\n"})
    work = project.step({"node_modules/y": "y", "a": "2"})
    project.undo(install, ignore, work)
    assert (project.read("a"), project.read("node_modules/y")) == ("0", "y")


def test_a_new_large_file_is_named_and_outlives_the_undo(project):
    project.start()
    step = project.step({"d/large": LARGE, "d/small": "s"})
    assert step.changes[0] == Change("d/large", "added", covered=False)
    plan = project.plan(step)
    assert plan.lasting == ("d/large is not stored in full, so it stays",)
    project.history.apply(plan)
    assert sorted(project.state()) == ["d", "d/large"]


def test_a_file_that_grew_past_the_limit_is_not_overwritten(project):
    project.start({"a": "small"})
    assert "not stored" in project.plan(project.step({"a": LARGE})).conflicts[0].why


def test_the_plan_says_what_cannot_come_back(project):
    project.start({".gitignore": "data/\n", "data/a": "a", "large": LARGE, "b": "b"})
    shutil.rmtree(project.root / "data")
    (project.root / "large").unlink()
    plan = project.plan(project.step({"b": "c"}))
    assert [text.split()[0] for text in plan.lasting] == ["data", "large"]


def test_a_folder_that_holds_something_uncovered_never_becomes_a_file(project):
    project.start({"a": "file"})
    (project.root / "a").unlink()
    project.write({"a/b": "b"})
    os.mkfifo(project.root / "a/pipe")
    assert [conflict.path for conflict in project.plan(project.step()).conflicts] == ["a"]


def test_what_takes_the_place_of_something_uncovered_is_a_change(project):
    os.mkfifo(project.root / "pipe")
    project.start({".gitignore": "out/\n", "out/a": "a", "large": LARGE})
    shutil.rmtree(project.root / "out")
    for name in ("pipe", "large"):
        (project.root / name).unlink()
    assert paths(project.step({"out": "1", "pipe": "1", "large/a": "1"})) == ["large", "large/a", "out", "pipe"]


def test_the_store_and_excluded_folders_inside_the_tree_are_left_out(project):
    history = History(project.root, project.root / "state/store", exclude=[project.root / "config"])
    history.take(CheckpointMetadata("start"))
    project.write({"a": "a", "config/ledger": "x"})
    assert paths(history.take(CheckpointMetadata("step"))) == ["a"]
    assert history.take(CheckpointMetadata("step"), scan=True) is None
    history.close()


def test_a_huge_folder_outside_git_is_refused_before_anything_is_stored(project, monkeypatch):
    monkeypatch.setattr(coverage, "MAX_PATHS_OUTSIDE_GIT", 5)
    with pytest.raises(HistoryError, match="too large to checkpoint"):
        project.start({str(number): "x" for number in range(6)})
    assert not list(project.store.glob("objects/*/*"))
    project.git("init", "-q")
    assert project.start()


def test_the_root_of_the_file_system_is_refused():
    with pytest.raises(HistoryError, match="whole file system"):
        coverage.refuse_if_unbounded(Path("/"))


def test_a_large_build_that_its_own_step_ignores_is_skipped(project):
    project.commit({"a": "a"})
    project.start()
    built = {f"target/{number}": "x" for number in range(501)}
    step = project.step({".gitignore": "target/\ndist/\n", "dist/a": "1", **built})
    assert paths(step) == [".gitignore", "dist/a"]


def test_an_ignored_folder_is_searched_for_guarded_files_up_to_a_limit(project, monkeypatch):
    monkeypatch.setattr(ignored_scan, "MAX_SEARCHED", 10)
    project.history = History(project.root, project.store, guarded=lambda path, is_folder: path.endswith("gated"))
    project.commit({".gitignore": "small/\nlarge/\nclones/\n"})
    files = {"small/a/gated": "0", "small/a/plain": "0", "large/a/gated": "0", "clones/a/gated": "0"}
    project.start(files | {f"large/{number}": "" for number in range(9)} | {"clones/a/.git": ""})
    project.reopen()
    step = project.step(dict.fromkeys(files, "1"))
    assert [(change.path, change.private) for change in step.changes] == [("small/a/gated", True)]
    project.undo(step)
    assert project.read("small/a/gated") == "0"


def test_a_large_ignored_file_is_seen_if_it_is_guarded(project):
    project.history = History(project.root, project.store, guarded=lambda path, is_folder: "gated" in path)
    project.commit({".gitignore": "*.sql\n"})
    project.start()
    large, huge = "0" * (size_limits.MAX_STORED_IGNORED_FILE + 1), "0" * (size_limits.MAX_STORED_FILE + 1)
    step = project.step({"gated.sql": large, "plain.sql": large, "huge-gated.sql": huge})
    assert {change.path: change.covered for change in step.changes} == {"gated.sql": True, "huge-gated.sql": False}
    project.reopen()
    project.undo(step)
    assert not (project.root / "gated.sql").exists()
