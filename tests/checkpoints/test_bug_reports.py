"""Ways in which other tools' checkpoints have lost work, each named by its public report."""

import shutil
import subprocess

import pytest

from sentinel_tui.checkpoints.history import History
from sentinel_tui.checkpoints.records import CheckpointMetadata, HistoryError


def test_cline_4388_a_submodule_is_covered_and_no_git_folder_is_touched(project, tmp_path):
    library = tmp_path / "library"
    project.git("init", "-q", library)
    (library / "code").write_text("old")
    project.git("add", ".", cwd=library)
    project.git("commit", "-qm", "Start", cwd=library)
    project.commit({"a": "a"})
    project.git("-c", "protocol.file.allow=always", "submodule", "add", library, "sub")
    before = project.state()
    project.start()
    step = project.step({"sub/code": "new"})
    assert [change.path for change in step.changes] == ["sub/code"]
    project.undo(step)
    assert project.state() == before


@pytest.mark.parametrize("way", ["undo", "restore"])
def test_cline_14367_dropping_an_ignore_rule_deletes_nothing(project, way):
    project.commit({".gitignore": "", "a": "a"})
    start = project.start()
    rule = project.step({".gitignore": "data/\n"})
    project.step({"data/precious": "never stored"})
    plan = (
        project.plan(rule) if way == "undo" else project.history.plan_restore(start.id, CheckpointMetadata("restore"))
    )
    project.history.apply(plan)
    assert project.read(".gitignore") == ""
    assert project.read("data/precious") == "never stored"


def test_opencode_26893_a_repository_with_no_commit_hides_no_edit(project):
    project.commit({"a": "old"})
    project.start()
    project.git("init", "-q", "sub")
    step = project.step({"a": "new", "sub/f": "f"})
    assert [change.path for change in step.changes] == ["a", "sub/f"]
    project.undo(step)
    assert project.read("a") == "old"
    assert (project.root / "sub/.git/HEAD").exists()


def test_opencode_3148_a_second_instance_shares_the_store_and_a_wiped_one_stops_the_undo(project):
    project.start({"a": "old"})
    step = project.step({"a": "new"})
    second = History(project.root, project.store)
    assert second.take(CheckpointMetadata("start")) is None
    assert second.log() == project.history.log()
    second.close()
    plan = project.plan(step)
    shutil.rmtree(project.store)
    with pytest.raises(HistoryError, match="no checkpoint"):
        project.history.apply(plan)
    assert project.read("a") == "new"
    project.git("--git-dir", project.store, "fsck", "--strict")


def test_opencode_46783_a_file_that_the_person_made_stays(project):
    project.start({"a": "old"})
    step = project.step({"a": "new"})
    project.write({"x": "mine"})
    project.undo(step)
    assert project.read("x") == "mine"


def test_opencode_7774_only_the_steps_paths_are_written(project):
    project.start({"front/a": "old", "back/b": "old"})
    step = project.step({"front/a": "new"})
    project.write({"back/b": "by hand"})
    written = (project.root / "back/b").stat().st_ctime_ns
    project.undo(project.undo(step))
    assert (project.read("front/a"), project.read("back/b")) == ("new", "by hand")
    assert (project.root / "back/b").stat().st_ctime_ns == written


def test_claude_code_16023_redo_returns_the_persons_edit(project):
    start = project.start()
    project.step({"a": "agent"})
    project.write({"a": "person"})
    rewind = project.history.apply(project.history.plan_restore(start.id, CheckpointMetadata("restore")))
    assert project.state() == {}
    project.undo(rewind)
    assert project.read("a") == "person"


def test_claude_code_94657_every_writer_is_covered(project):
    project.start({"a": "old\n"})
    subprocess.run(["sed", "-i.bak", "s/old/new/", "a"], cwd=project.root, check=True)
    project.undo(project.step())
    assert project.read("a") == "old\n"
    assert list(project.state()) == ["a"]


def test_codex_8214_the_index_keeps_its_bytes(project):
    project.commit({"a": "old", "b": "old"})
    project.start()
    step = project.step({"a": "new"})
    project.write({"b": "staged"})
    project.git("add", "b")
    before = project.state(".git")
    project.undo(step)
    assert project.state(".git") == before


def test_roo_code_4567_inherited_git_variables_are_dropped(project, monkeypatch, tmp_path):
    project.commit({".gitignore": "out/\n", "out/kept": "1\n2\n3\n4\n5\n"})
    before = project.state(".git")
    monkeypatch.setenv("GIT_DIR", str(project.root / ".git"))
    for name in ("GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_TRACE"):
        monkeypatch.setenv(name, str(tmp_path / "stray"))
    project.start()
    step = project.step({"out/kept": "one\n2\n3\n4\n5\n"})
    project.step({"out/kept": "one\n2\n3\n4\nfive\n"})
    project.undo(step)
    assert project.read("out/kept") == "1\n2\n3\n4\nfive\n"
    assert project.state(".git") == before
    assert not (tmp_path / "stray").exists()
