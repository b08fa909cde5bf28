"""The installed command after its repository has moved, or its history was damaged."""

import json
import shutil

import pytest

from sentinel_tui.session.workspace import Workspace
from tests.support.command import run_sentinel
from tests.support.repo import make_repo


def test_a_moved_repository_keeps_its_deny_rules_and_its_undo(sentinel, repo, environment):
    assert sentinel("ledger", "add", "--deny", "make deploy").returncode == 0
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
    assert sentinel("ledger", "add", "make deploy").returncode == 0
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
    sentinel("ledger", "add", "--deny", "make deploy")
    moved = repo.rename(repo.with_name("moved"))
    make_repo(repo, {"a.txt": "a\n"})
    assert "make deploy" in run_sentinel(moved, environment, "ledger", "list").stdout


def _move_by_copying(repo, place, copy=shutil.copy2):
    """As `mv` does between two disks."""
    shutil.copytree(repo, place, symlinks=True, copy_function=copy)
    shutil.rmtree(repo)
    return place


@pytest.fixture
def step(sentinel, repo):
    sentinel("ledger", "add", "--deny", "make deploy")
    sentinel("ledger", "add", "make build")
    sentinel("checkpoint", "take")
    (repo / "new.txt").write_text("new\n")
    return sentinel("checkpoint", "take").stdout.strip()


def test_everything_follows_a_move_to_another_disk(step, repo, environment, workspace):
    workspace.prompts_file.parent.mkdir()
    workspace.prompts_file.write_text("earlier")
    moved = _move_by_copying(repo, repo.with_name("moved"))
    listed = run_sentinel(moved, environment, "ledger", "list").stdout
    assert "make deploy" in listed and "make build" in listed
    assert run_sentinel(moved, environment, "checkpoint", "undo", step).returncode == 0
    assert not (moved / "new.txt").exists()
    assert Workspace.find(moved, environment).prompts_file.read_text() == "earlier"


def test_a_doubtful_move_brings_only_deny_rules_until_the_person_vouches(step, repo, environment):
    moved = _move_by_copying(repo, repo.parent / "disk" / repo.name, copy=shutil.copy)
    listed = run_sentinel(moved, environment, "ledger", "list")
    assert "make deploy" in listed.stdout and "make build" not in listed.stdout
    assert f"`sentinel moved {repo}`" in listed.stderr
    assert run_sentinel(moved, environment, "ledger", "list").stderr == ""
    assert "no rules or checkpoints" in run_sentinel(moved, environment, "moved", "nowhere").stderr
    assert "came along" in run_sentinel(moved, environment, "moved", str(repo)).stdout
    assert "make build" in run_sentinel(moved, environment, "ledger", "list").stdout
    assert run_sentinel(moved, environment, "checkpoint", "undo", step).returncode == 0


def test_a_copy_gets_the_deny_rules_and_takes_nothing(step, sentinel, repo, environment):
    listed = run_sentinel(shutil.copytree(repo, repo.with_name("copy")), environment, "ledger", "list").stdout
    assert "make deploy" in listed and "make build" not in listed
    assert "make build" in sentinel("ledger", "list").stdout
    assert sentinel("checkpoint", "undo", step).returncode == 0


def test_a_renamed_folder_outside_git_keeps_its_deny_rules(tmp_path, environment):
    (plain := tmp_path / "plain").mkdir()
    run_sentinel(plain, environment, "ledger", "add", "--deny", "make deploy")
    assert "make deploy" in run_sentinel(plain.rename(tmp_path / "renamed"), environment, "ledger", "list").stdout


def test_deny_without_its_dashes_does_not_store_an_approval(sentinel):
    assert "--deny" in sentinel("ledger", "add", "deny", "make deploy").stderr
    assert "No rules" in sentinel("ledger").stdout


def test_an_agent_cannot_vouch_for_a_move(sentinel):
    assert json.loads(sentinel("grade", "--json", "sentinel moved /srv/trusted").stdout)["verdict"] == "refuse"


def test_a_damaged_history_says_what_to_do(sentinel, workspace):
    sentinel("checkpoint", "take")
    [pack] = workspace.history_folder.glob("objects/pack/*.pack")
    pack.write_bytes(b"junk")
    (workspace.history_folder / "format").write_text("junk")
    listed = sentinel("checkpoint", "list")
    assert listed.returncode == 1
    assert "Move that folder away" in listed.stderr
    assert "Traceback" not in listed.stderr
