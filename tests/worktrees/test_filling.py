"""Submodules, Git LFS files and the refs of old landings."""

import os
import shutil
import subprocess

import pytest

from sentinel_tui.errors import SessionError
from sentinel_tui.worktrees.leftovers import leftovers_of
from sentinel_tui.worktrees.making import add_worktree
from sentinel_tui.worktrees.merge_git import TreeGit
from sentinel_tui.worktrees.merge_steps import LANDED_KEPT, LANDED_REFS, prune_landed_refs
from tests.support.command import run_sentinel
from tests.support.repo import git, write_files


@pytest.fixture(autouse=True)
def identity(repo):
    git(repo, "config", "user.name", "Test")
    git(repo, "config", "user.email", "test@example.com")


def test_a_filter_that_cannot_be_switched_off_stops_the_checkout(workspace, repo):
    write_files(repo, {".gitattributes": "* filter=a=b\n"})
    git(repo, "add", "-A")
    git(repo, "commit", "-qm", "Filter")
    git(repo, "config", "filter.a=b.smudge", f"touch {repo}/ran; cat")
    with pytest.raises(SessionError, match="cannot be switched off"):
        add_worktree(workspace)
    assert not (repo / "ran").exists()


def test_a_submodule_is_filled_and_counts_as_work_only_once_changed(workspace, repo, environment):
    git(repo, "-c", "protocol.file.allow=always", "submodule", "add", str(repo), "lib")
    git(repo, "commit", "-qm", "Add lib")
    tree = add_worktree(workspace)
    assert (tree.root / "lib/README.md").read_text() == (repo / "README.md").read_text()
    assert not git(tree.root, "status", "--porcelain") and not leftovers_of(tree)
    git(tree.root / "lib", "branch", "mine")
    assert leftovers_of(tree).uncommitted == ("lib",)
    other = add_worktree(workspace)
    write_files(other.root, {"new": "new\n"})
    done = run_sentinel(repo, environment, "merge", other.name, "--yes", "-m", "New")
    assert "Removed the worktree" in done.stdout, done


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="needs git-lfs")
def test_large_files_are_filled_and_a_pull_request_uploads_them(workspace, repo, environment, tmp_path):
    git(tmp_path, "init", "-q", "--bare", "remote.git")
    git(repo, "remote", "add", "origin", f"file://{tmp_path}/remote.git")
    write_files(repo, {"a.bin": "large\n", ".gitattributes": "*.bin filter=lfs -text\n"})
    commands = "git lfs install --local && git add . && git commit -qm Large"
    subprocess.run(commands, shell=True, cwd=repo, env=environment, check=True)
    tree = add_worktree(workspace)
    assert (tree.root / "a.bin").read_text() == "large\n" and not leftovers_of(tree)
    write_files(tree.root, {"b.bin": "new\n"})
    write_files(tmp_path, {"bin/gh": "#!/bin/sh\n"})
    (tmp_path / "bin/gh").chmod(0o755)
    environment["PATH"] = f"{tmp_path / 'bin'}{os.pathsep}{environment['PATH']}"
    done = run_sentinel(repo, environment, "merge", "--pr", "--yes", "-m", "Add b")
    assert done.returncode == 0 and "a.bin" not in done.stdout, done
    assert {file.read_text() for file in tmp_path.glob("remote.git/lfs/objects/*/*/*")} == {"large\n", "new\n"}


def test_old_landed_refs_go_unless_they_alone_hold_the_work(repo, environment):
    old = {**environment, "GIT_COMMITTER_DATE": "2001-01-01T00:00:00"}
    for _ in range(2):
        subprocess.run(["git", "commit", "--allow-empty", "-qm", "Old"], cwd=repo, env=old, check=True)
    git(repo, "update-ref", f"{LANDED_REFS}/undone", "HEAD")
    git(repo, "reset", "-q", "HEAD^")
    for number in range(LANDED_KEPT + 2):
        git(repo, "update-ref", f"{LANDED_REFS}/{number}", "HEAD")
    prune_landed_refs(TreeGit(repo, environment))
    left = git(repo, "for-each-ref", LANDED_REFS)
    assert len(left.splitlines()) == LANDED_KEPT + 1 and "undone" in left
