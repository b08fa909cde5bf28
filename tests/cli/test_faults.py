"""The installed command after its repository has moved, or its history was damaged."""

import shutil

import pytest

from tests.support.command import run_sentinel
from tests.support.repo import make_repo


def test_a_moved_repository_keeps_its_deny_rules_and_its_undo(sentinel, repo, environment):
    assert sentinel("ledger", "add", "deny", "make deploy").returncode == 0
    sentinel("checkpoint", "take")
    (repo / "new.txt").write_text("new\n")
    step = sentinel("checkpoint", "take").stdout.strip()
    moved = repo.rename(repo.with_name("moved"))
    listed = run_sentinel(moved, environment, "ledger", "list")
    assert "make deploy" in listed.stdout
    assert f"was at {repo}" in listed.stderr
    undone = run_sentinel(moved, environment, "checkpoint", "undo", step)
    assert "was at" not in undone.stderr
    assert undone.returncode == 0
    assert not (moved / "new.txt").exists()


@pytest.mark.parametrize("kind", ["copy", "link"])
def test_another_folder_cannot_borrow_the_rules(sentinel, repo, environment, kind):
    assert sentinel("ledger", "add", "allow", "make deploy").returncode == 0
    other = repo.with_name("other")
    if kind == "copy":
        shutil.copytree(repo, other)
    else:
        other.mkdir()
        (other / ".git").symlink_to(repo / ".git")
    listed = run_sentinel(other, environment, "ledger", "list")
    assert listed.returncode == 0
    assert "make deploy" not in listed.stdout


def test_the_rules_follow_when_a_new_clone_takes_the_old_path(sentinel, repo, environment):
    sentinel("ledger", "add", "deny", "make deploy")
    moved = repo.rename(repo.with_name("moved"))
    make_repo(repo, {"a.txt": "a\n"})
    assert "make deploy" in run_sentinel(moved, environment, "ledger", "list").stdout


def test_a_damaged_history_says_what_to_do(sentinel, workspace):
    sentinel("checkpoint", "take")
    [pack] = workspace.history_folder.glob("objects/pack/*.pack")
    pack.write_bytes(b"junk")
    (workspace.history_folder / "format").write_text("junk")
    listed = sentinel("checkpoint", "list")
    assert listed.returncode == 1
    assert "Move that folder away" in listed.stderr
    assert "Traceback" not in listed.stderr
