import shutil

import pytest

from sentinel_tui.checkpoints.records import HistoryError
from sentinel_tui.repo import size_limits


def test_keep_leaves_a_conflicting_file_wholly_as_it_is_now(project):
    project.start({"a": "0", "b": "0"})
    first = project.step({"a": "1", "b": "1"})
    project.step({"a": "mine"})
    second = project.step({"a": "2"})
    project.history.apply(project.history.plan_undo([first.id, second.id], prefer="keep"))
    assert (project.read("a"), project.read("b")) == ("2", "0")


def test_undoing_anyway_replaces_a_folder_and_redo_brings_it_back(project):
    project.start({"a": "0"})
    (project.root / "a").unlink()
    step = project.step()
    project.write({"a/mine": "mine"})
    assert project.plan(step).conflicts
    project.history.apply(project.history.plan_undo([step.id], prefer="undo"))
    assert project.read("a") == "0"
    project.history.apply(project.history.plan_redo())
    assert project.read("a/mine") == "mine"
    with pytest.raises(HistoryError, match="left to redo"):
        project.history.plan_redo()


@pytest.mark.parametrize("large", ["a", "a/inside"])
def test_undoing_anyway_never_overwrites_what_is_not_stored(project, monkeypatch, large):
    monkeypatch.setattr(size_limits, "MAX_STORED_FILE", 10)
    project.start({"a": "0"})
    step = project.step({"a": "1"})
    (project.root / "a").unlink()
    project.write({large: "x" * 11})
    with pytest.raises(HistoryError, match="conflict"):
        project.history.apply(project.history.plan_undo([step.id], prefer="undo"))
    assert project.read(large) == "x" * 11


def test_a_range_includes_both_ends(project):
    project.start({"a": "0\n"})
    first, last = project.step({"a": "1\n"}), project.step({"a": "2\n", "ab": "new\n"})
    diff = project.history.diff(first.id, last.id, ["a"])
    assert "-0\n+2\n" in diff
    assert "new" not in diff


def test_a_push_that_changed_no_file_is_named(project):
    project.start()
    steps = [project.step({"a": "1"}), project.step(lasting=("pushed to origin",))]
    assert project.plan(*steps).lasting == ("pushed to origin",)


def test_what_no_checkpoint_holds_is_named(project, monkeypatch):
    monkeypatch.setattr(size_limits, "MAX_STORED_FILE", 10)
    project.commit({".gitignore": "data/\n", "src/a": "0"})
    project.start({"data/x": "0", "src/big": "x" * 11, "src/__pycache__/a": "0"})

    def at_risk(*names, **options):
        return project.history.at_risk([str(project.root / name) for name in names], **options)

    assert at_risk("src/a", "absent", "data/absent", "../store") == []
    assert at_risk("src", "data/x") == ["data/x (in an ignored folder)", "src/big (too large)"]
    assert at_risk(whole_tree=True) == ["data (ignored folder)", "src/big (too large)"]
    shutil.rmtree(project.root / "data")
    assert at_risk("..") == [".git (git's own data)", "src/big (too large)"]


def test_undoing_a_move_out_of_an_ignored_folder_keeps_the_only_copy(project):
    project.commit({".gitignore": "out/\n"})
    project.start({"out/result": "days of work"})
    (project.root / "out").rename(project.root / "kept")
    step = project.step({".gitignore": "out/\nother\n"})
    assert [conflict.path for conflict in project.plan(step).conflicts] == ["kept/result"]
    project.history.apply(project.history.plan_undo([step.id], prefer="keep"))
    assert (project.read("kept/result"), project.read(".gitignore")) == ("days of work", "out/\n")


def test_undoing_anyway_leaves_an_ignored_file_that_was_changed_later(project):
    project.commit({".gitignore": "*.log\n"})
    project.start({"a": "0", "run.log": "0"})
    step = project.step({"a": "1", "run.log": "1"})
    project.write({"a": "mine", "run.log": "mine"})
    project.history.apply(project.history.plan_undo([step.id], prefer="undo"))
    assert (project.read("a"), project.read("run.log")) == ("0", "mine")


@pytest.mark.parametrize("prefer", [None, "keep", "undo"])
def test_an_ignored_file_that_outgrew_the_limit_is_named_and_left(project, monkeypatch, prefer):
    monkeypatch.setattr(size_limits, "MAX_STORED_IGNORED_FILE", 10)
    project.start({".gitignore": "*.db\n", "x.db": "0"})
    steps = [project.step({"x.db": "x" * 11}), project.step({"new": "1"})]
    plan = project.history.plan_undo([step.id for step in steps], prefer=prefer)
    assert plan.lasting == ("x.db is ignored and now too large to store, so it stays as it is",)
    project.history.apply(plan)
    assert (project.read("x.db"), sorted(project.state())) == ("x" * 11, [".gitignore", "x.db"])


def test_the_only_copy_of_what_an_outgrown_file_held_is_not_removed(project, monkeypatch):
    monkeypatch.setattr(size_limits, "MAX_STORED_IGNORED_FILE", 10)
    project.start({".gitignore": "*.db\n", "x.db": "0"})
    step = project.step({"x.db": "x" * 11, "backup": "0", "new": "1"})
    assert [conflict.path for conflict in project.plan(step).conflicts] == ["backup"]


def test_a_file_that_is_small_again_can_be_undone_anyway(project, monkeypatch):
    monkeypatch.setattr(size_limits, "MAX_STORED_FILE", 10)
    project.start({"a": "0"})
    step = project.step({"a": "x" * 11})
    project.write({"a": "mine"})
    assert project.plan(step).conflicts
    project.history.apply(project.history.plan_undo([step.id], prefer="undo"))
    assert project.read("a") == "0"


def test_the_doubt_about_your_edits_names_what_the_undo_overwrites_or_brings_back(project):
    project.start({"notes/a": "0", "b": "0", "c": "0"})
    shutil.rmtree(project.root / "notes")
    [doubt] = project.plan(project.step(is_wide=True)).doubts
    assert doubt.startswith("In doubt: this brings back notes/a, which you may have deleted yourself")
    (project.root / "c").unlink()
    doubt, removal = project.plan(project.step({"b": "1", "new": "1"}, is_wide=True)).doubts
    assert doubt.startswith("In doubt: if you edited b, new while the step ran, this undoes your edit too.")
    assert removal.startswith("In doubt: this brings back c, which you may have deleted yourself")


def test_a_restore_past_a_removed_repository_takes_new_files_away_and_a_redo_brings_them_back(project):
    project.commit({"a": "a"})
    project.git("init", "-q", "nested")
    start = project.start({"nested/code": "code"})
    shutil.rmtree(project.root / "nested")
    project.write({"new": "new"})
    plan = project.history.plan_restore(start.id)
    assert "nested/.git was never stored, so it cannot be brought back" in plan.lasting
    project.history.apply(plan)
    assert project.read("nested/code") == "code"
    assert not (project.root / "new").exists()
    project.history.apply(project.history.plan_redo())
    assert project.read("new") == "new"
