"""The installed command after its repository has moved, or its state was damaged. The model is scripted."""

import gc
import json
import os
import random
import re
import shutil
import subprocess
import sys

import pytest

from sentinel_tui.agents.script import Call, Reply
from sentinel_tui.cli.main import main
from sentinel_tui.workspace.workspace import Workspace
from tests.support.command import SENTINEL, run_sentinel
from tests.support.model_server import ModelServer, replies
from tests.support.repo import git, make_repo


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


def test_a_copy_gets_the_deny_and_ask_rules_and_takes_nothing(step, sentinel, repo, environment):
    sentinel("ledger", "add", "--ask", "make test")
    listed = run_sentinel(shutil.copytree(repo, repo.with_name("copy")), environment, "ledger", "list").stdout
    assert "make deploy" in listed and "make test" in listed and "make build" not in listed
    assert "make build" in sentinel("ledger", "list").stdout
    assert sentinel("checkpoint", "undo", step).returncode == 0


def test_a_renamed_folder_outside_git_keeps_its_deny_rules(tmp_path, environment):
    (plain := tmp_path / "plain").mkdir()
    run_sentinel(plain, environment, "ledger", "add", "--deny", "make deploy")
    assert "make deploy" in run_sentinel(plain.rename(tmp_path / "renamed"), environment, "ledger", "list").stdout


@pytest.mark.parametrize(
    ("remote", "is_kept"), [("git@example.com:shop/app.git", True), ("https://example.com/stranger/app", False)]
)
def test_only_a_clone_of_the_same_project_inherits_its_paths_approvals(sentinel, repo, remote, is_kept):
    git(repo, "remote", "add", "origin", "https://me:word@example.com/shop/app")
    sentinel("ledger", "add", "--deny", "make deploy")
    sentinel("ledger", "add", "make build")
    shutil.rmtree(repo)
    git(make_repo(repo, {"a.txt": "a\n"}), "remote", "add", "origin", remote)
    listed = sentinel("ledger", "list")
    assert "make deploy" in listed.stdout
    assert ("make build" in listed.stdout, listed.stderr == "") == (is_kept, is_kept)


@pytest.mark.parametrize("is_restored", [True, False])
def test_without_a_remote_only_a_restored_copy_inherits_them(step, sentinel, repo, is_restored):
    backup = _move_by_copying(repo, repo.with_name("backup"), copy=shutil.copy)
    backup.rename(repo) if is_restored else make_repo(repo, {"a.txt": "a\n"})
    listed = sentinel("ledger", "list")
    assert "make deploy" in listed.stdout
    assert ("make build" in listed.stdout, listed.stderr == "") == (is_restored, is_restored)
    sentinel("ledger", "add", "make lint")
    git(repo, "remote", "add", "origin", "https://example.com/new/app")
    assert "make lint" in sentinel("ledger", "list").stdout


def test_a_new_remote_does_not_make_it_another_repository(step, sentinel, repo):
    git(repo, "remote", "add", "origin", "https://example.com/shop/app")
    listed = sentinel("ledger", "list")
    assert "make build" in listed.stdout and listed.stderr == ""


@pytest.mark.parametrize("moved", ["worktree", "repository"])
def test_a_worktree_does_nothing_until_it_finds_its_rules_again(step, repo, environment, moved):
    git(repo, "worktree", "add", str(tree := repo.with_name("tree")))
    own = run_sentinel(tree, environment, "checkpoint", "take").stdout.strip()
    if moved == "worktree":
        tree = tree.rename(tree.with_name("moved"))
    else:
        repo = repo.rename(repo.with_name("moved"))
    assert f"git worktree repair {tree}" in run_sentinel(tree, environment, "grade", "make deploy").stderr
    git(repo, "worktree", "repair", str(tree))
    assert "make deploy" in run_sentinel(tree, environment, "ledger", "list").stdout
    assert own in run_sentinel(tree, environment, "checkpoint", "list").stdout
    assert step in run_sentinel(repo, environment, "checkpoint", "list").stdout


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


@pytest.fixture
def finished_run(sentinel):
    with ModelServer(replies(Reply(calls=(Call("bash", {"command": "echo café"}),)), "Done.")) as server:
        assert sentinel("run", "Greet the café", "--base-url", server.openai_url, "--price", "1,1").returncode == 0


SEEDS = int(os.environ.get("SENTINEL_TEST_SEEDS", 60))
READERS = [["log"], ["log", "--json"], ["sessions", "greet"], ["spend"], ["inbox"]]


@pytest.mark.skipif(not shutil.which("bwrap"), reason="permissions do not stop root, so this needs a mount")
def test_a_read_only_state_folder_can_be_read_and_starts_no_session(finished_run, sentinel, workspace, environment):
    def read_only(*words):
        mounts = ["--dev-bind", "/", "/", "--ro-bind", workspace.state, workspace.state]
        command = ["bwrap", *mounts, SENTINEL, *words]
        return subprocess.run(command, cwd=workspace.root, env=environment, capture_output=True, text=True)

    for words in READERS:
        assert ((ran := read_only(*words)).stdout, ran.stderr) == (sentinel(*words).stdout, ""), words
    refused = read_only("run", "Greet", "--base-url", "http://127.0.0.1:9/v1")
    assert refused.returncode == 1
    assert str(workspace.state) in refused.stderr


def test_output_survives_an_ascii_locale_and_a_full_disk(finished_run, sentinel, repo, environment):
    environment |= {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    assert json.loads(run_sentinel(repo, environment, "log", "--json").stdout)["summary"] == "echo café"
    if os.path.exists("/dev/full"):
        with open("/dev/full", "w") as full:
            ran = subprocess.run([SENTINEL, "log"], cwd=repo, env=environment, stdout=full, stderr=subprocess.PIPE)
        assert (ran.returncode, ran.stderr) == (1, b"sentinel: No space left on device.\n")


def test_a_journal_damaged_anywhere_is_read_or_named(finished_run, workspace, environment, monkeypatch, capsys):
    whole, chance, refusals = workspace.journal_file.read_bytes(), random.Random(3), 0
    used = [at for at, byte in enumerate(whole) if byte]
    monkeypatch.chdir(workspace.root)
    monkeypatch.setattr(os, "environ", environment)
    monkeypatch.setattr(gc, "freeze", lambda: None)
    for _ in range(SEEDS):
        damaged = bytearray(whole)
        for at in chance.sample(used, chance.choice([1, 5, 40])):
            damaged[at] = chance.randrange(256)
        for words in READERS:
            workspace.journal_file.write_bytes(damaged)
            monkeypatch.setattr(sys, "argv", ["sentinel", *words])
            main()
            if message := capsys.readouterr().err:
                refusals += 1
                assert re.search("Move it aside|Upgrade Sentinel|There is no loop", message), message
    assert refusals
