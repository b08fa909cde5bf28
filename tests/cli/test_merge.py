import asyncio
import os
from pathlib import Path

import pytest

from sentinel_tui.errors import SessionError
from sentinel_tui.worktrees import merging
from sentinel_tui.worktrees.making import add_worktree
from sentinel_tui.worktrees.merge_git import TreeGit
from sentinel_tui.worktrees.merge_plan import plan_merge
from tests.support.command import run_sentinel
from tests.support.repo import git, git_version, write_files


@pytest.fixture
def tree(repo, workspace):
    git(repo, "config", "user.name", "Person")
    git(repo, "config", "user.email", "person@example.com")
    commit(repo, {".gitignore": "*.log\n"}, "Ignore logs")
    workspace.prepare()
    return add_worktree(workspace)


def commit(root, files, message):
    write_files(root, files)
    git(root, "add", "-f", *files)
    git(root, "commit", "-qm", message)


def script(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def state(*roots):
    questions = (["status", "--porcelain", "--ignored"], ["diff"], ["diff", "--cached"], ["rev-parse", "HEAD"])
    return [git(root, *words) for root in roots for words in questions]


def plan(workspace, tree, method="merge"):
    return plan_merge(merging.source_of(workspace, tree), method)


def land(workspace, tree, method):
    return asyncio.run(merging.land(merging.Request(plan(workspace, tree, method), "The work")))


def test_a_merge_lands_beside_your_work_with_hooks_contained_and_one_undo_takes_it_back(repo, environment, tree):
    commit(tree.root, {"src/app.py": "agent\n"}, "Change the app")
    write_files(tree.root, {"new *.py": "new\n", "migrations/0002.sql": "DROP TABLE users;\n"})
    write_files(tree.root, {".vscode/tasks.json": "{}\n"})
    commit(repo, {"README.md": "moved on\n", ".github/workflows/ci.yml": "name: new\n"}, "Move on")
    write_files(repo, {"Makefile": "staged\n", "notes": "untracked\n", "my.log": "ignored\n"})
    git(repo, "add", "Makefile")
    write_files(repo, {"Makefile": "unstaged\n"})
    outside = Path(environment["HOME"], "escaped")
    for hook in ("pre-commit", "pre-merge-commit", "post-merge"):
        script(repo / ".git/hooks" / hook, f"touch {outside}; true")
    script(repo / ".git/hooks/commit-msg", 'printf "\\nHooked\\n" >> "$1"')
    before = state(repo)

    unasked = run_sentinel(repo, environment, "merge")
    assert (unasked.returncode, state(repo)) == (2, before)
    assert "gated: a migration" in unasked.stdout
    assert ".vscode/tasks.json  new +1 -0  protected" in unasked.stdout
    done = run_sentinel(repo, environment, "merge", "--yes", "-m", "The rest")
    assert done.returncode == 0, done.stderr
    assert state(repo)[:3] == before[:3]
    assert git(repo, "rev-parse", "HEAD^1") == before[3]
    assert git(repo, "log", "-1", "--format=%an %B", "HEAD^2").split() == ["Person", "The", "rest", "Hooked"]
    assert [(repo / name).read_text() for name in ("src/app.py", "new *.py")] == ["agent\n", "new\n"]
    assert not outside.exists()
    assert not tree.root.exists(), done.stdout

    landed = state(repo)
    checkpoint = done.stdout.partition("checkpoint undo ")[2][:12]
    undone = run_sentinel(repo, environment, "checkpoint", "undo", checkpoint)
    assert state(repo) == before, undone.stderr
    git(repo, "reflog", "expire", "--expire=now", "--all")
    git(repo, "gc", "-q", "--prune=now")
    run_sentinel(repo, environment, "checkpoint", "redo")
    assert state(repo) == landed


@pytest.mark.parametrize(("method", "subjects"), [("rebase", "The work,First,Move on"), ("squash", "The work,Move on")])
def test_a_rebase_or_a_squash_leaves_one_line_of_commits(repo, workspace, tree, method, subjects):
    commit(tree.root, {"one": "1\n"}, "First")
    write_files(tree.root, {"two": "2\n", ".env": "TOKEN=abcdefgh12345678\n"})
    commit(repo, {"README.md": "moved on\n"}, "Move on")
    land(workspace, tree, method)
    assert git(repo, "log", "--format=%s").splitlines()[:-2] == subjects.split(",")
    assert git(repo, "ls-files", "one", "two", ".env").split() == ["one", "two"]
    assert plan(workspace, tree).is_empty
    assert "stays" in merging.tidy(merging.source_of(workspace, tree))


def test_a_git_that_cannot_try_a_merge_lands_beside_your_change_to_a_gated_file(repo, workspace, tree, monkeypatch):
    monkeypatch.setattr(TreeGit, "trial_merge", lambda *_: None)
    (tree.root / "Makefile").unlink()
    commit(tree.root, {"one": "1\n"}, "First")
    commit(repo, {".github/workflows/ci.yml": "name: new\n"}, "Move on")
    assert [file.path for file in plan(workspace, tree).files] == ["Makefile", "one"]
    land(workspace, tree, "merge")
    assert git(repo, "ls-files", "one", "Makefile").split() == ["one"]


@pytest.mark.skipif(git_version() < (2, 38), reason="only git 2.38 or later can try a merge")
def test_what_stands_in_the_way_is_found_before_anything_changes(repo, workspace, environment, tree):
    commit(tree.root, {"README.md": "for a while\n", "a.log": "agent\n", "folder/file": "agent\n"}, "First")
    commit(tree.root, {"README.md": "# Project\n", "Makefile": "agent\n"}, "Second")
    commit(repo, {"README.md": "person\n"}, "Move on")
    write_files(repo, {"a.log": "mine\n", "folder": "mine\n", "Makefile": "mine\n"})
    assert plan(workspace, tree).overlaps == ("Makefile", "a.log", "folder")
    assert (plan(workspace, tree).conflicts, plan(workspace, tree, "rebase").conflicts) == ((), ("README.md",))

    ran = repo.parent / "ran"
    git(repo, "config", "filter.mine.clean", f"touch {ran}; cat")
    write_files(tree.root, {"README.md": "agent\n", ".gitattributes": "* filter=mine\n"})
    before = state(repo, tree.root)
    ran.unlink()
    refused = run_sentinel(repo, environment, "merge", "--yes")
    assert not ran.exists()
    assert (refused.returncode, state(repo, tree.root)) == (1, before)
    assert "conflicts with main in README.md" in refused.stderr

    git(repo, "switch", "-qc", "other")
    with pytest.raises(SessionError, match="--into other"):
        plan(workspace, tree)
    (tree.root / ".git").write_text(f"gitdir: {repo}/.git\n")
    with pytest.raises(SessionError, match="no longer leads"):
        plan(workspace, tree)


def test_a_file_with_a_merge_driver_is_listed_without_running_it(repo, workspace, tree):
    git(repo, "config", "merge.mine.driver", "false")
    commit(repo, {"README.md": "person\n", ".gitattributes": "README.md merge=mine\n"}, "Move on")
    write_files(tree.root, {"README.md": "agent\n"})
    planned = plan(workspace, tree)
    assert ([file.path for file in planned.files], planned.conflicts) == (["README.md"], ())


def test_a_failing_hook_leaves_both_trees_as_they_were(repo, workspace, tree):
    write_files(tree.root, {"one": "1\n"})
    commit(repo, {"README.md": "moved on\n"}, "Move on")
    script(repo / ".git/hooks/pre-merge-commit", "echo lint says no; exit 1")
    before = state(repo, tree.root)
    with pytest.raises(SessionError, match="lint says no"):
        land(workspace, tree, "merge")
    assert state(repo, tree.root) == before


def test_a_pull_request_pushes_the_branch_and_calls_gh(repo, environment, tree, tmp_path):
    git(tmp_path, "init", "-q", "--bare", "remote.git")
    git(repo, "remote", "add", "origin", str(tmp_path / "remote.git"))
    script(tmp_path / "bin/gh", 'echo "stand-in gh: $*"')
    outside = Path(environment["HOME"], "escaped")
    script(repo / ".git/hooks/pre-push", f"touch {outside}; cat > pushed.log")
    write_files(tree.root, {"one": "1\n"})
    before = state(repo)
    environment["PATH"] = f"{tmp_path / 'bin'}{os.pathsep}{environment['PATH']}"
    done = run_sentinel(repo, environment, "merge", "--pr", "--yes", "-m", "Add one")
    assert f"stand-in gh: pr create --head={tree.branch} --base=main --title=Add one" in done.stdout, done.stderr
    assert git(tmp_path / "remote.git", "show", f"{tree.branch}:one") == "1\n"
    assert tree.branch in (tree.root / "pushed.log").read_text()
    assert not outside.exists()
    assert state(repo) == before
