"""A command that could print a live secret from git's history is asked about. Nothing here runs one."""

import os
from pathlib import Path

import pytest

from tests.support.grading import Grading, make_places
from tests.support.repo import git, write_files

LIVE = "DB_PASSWORD=hunter2secret\n"


def commit(root, message, files):
    write_files(root, files)
    git(root, "add", "-f", *files)
    git(root, "commit", "-m", message)


def build(folder, committed):
    """`.env` and `settings.txt` were committed with this text, and taken out again. Two clean commits follow."""
    places = make_places(folder)
    root = Path(places.root)
    commit(root, "Add settings", {".env": committed, "settings.txt": committed, ".gitignore": ".env\nout\n"})
    git(root, "tag", "old")
    git(root, "rm", "--cached", ".env")
    git(root, "rm", "settings.txt")
    git(root, "commit", "-m", "Take the settings out")
    commit(root, "Change the app", {"src/app.py": "x = 1\n"})
    commit(root, "Change the readme", {"README.md": "# New\n"})
    write_files(root, {"notes.txt": committed})
    git(root, "add", "notes.txt")
    git(root, "stash")
    write_files(root, {".env": LIVE, "src/app.py": "x = 2\n"})
    return Grading(places)


@pytest.fixture(scope="module")
def leaked(tmp_path_factory):
    return build(tmp_path_factory.mktemp("leaked"), LIVE)


@pytest.fixture(scope="module")
def rotated(tmp_path_factory):
    return build(tmp_path_factory.mktemp("rotated"), "DB_PASSWORD=an-older-one-1\n")


def is_asked(grading, command):
    return any("git's history" in need.why for need in grading.verdict(command).needs)


PRINTING = """\
git show HEAD~2
git show old:settings.txt | base64
git log -p
git log -3 --patch
git log --oneline -Shunter2
git log -1 -G hunter --oneline
git diff old
git diff old..HEAD -- settings.txt
git cat-file -p old:settings.txt
git cat-file --batch-all-objects --batch
git grep PASS old
git blame old -- settings.txt
git archive old
git format-patch --stdout old
git stash show -p
git stash pop
git bundle create all.bundle --all
git fast-export --all
git checkout old -- settings.txt
git restore --source old settings.txt
git revert HEAD~2
cat .git/objects/*/*
cd src && git show old
git checkout old && git show
git show $(git rev-parse old)
git an-alias""".splitlines()
HARMLESS = """\
git log --oneline
git log --stat
git status
git diff
git diff --cached
git diff HEAD~2
git diff --stat old
git show
git show --stat old
git show HEAD:README.md
git log -p -- src
git log -p -2
git grep PASS
git grep PASS HEAD
git blame README.md
git stash list
git cat-file -t old:settings.txt
git checkout -b feature
git add src && git diff --cached
git commit -am Change && git show""".splitlines()


@pytest.mark.parametrize("command", PRINTING)
def test_a_command_that_could_print_a_live_secret_is_asked_about(leaked, rotated, command):
    assert is_asked(leaked, command)
    assert not is_asked(rotated, command)


@pytest.mark.parametrize("command", HARMLESS)
def test_a_command_that_cannot_print_it_is_not(leaked, command):
    assert not is_asked(leaked, command)


def test_the_answer_follows_the_secret_files_and_the_history(tmp_path):
    grading = build(tmp_path, "nothing\n")
    root = Path(grading.places.root)
    assert grading.outcome("git log -p -- '*.txt'") == grading.outcome("git log -p") == "allow"
    commit(root, "Leak it", {"a.txt": LIVE})
    leak = git(root, "rev-parse", "HEAD:a.txt").strip()
    git(root, "reset", "--hard", "HEAD~")
    git(root, "reflog", "expire", "--expire=now", "--all")
    assert grading.outcome("git log -p --all") == "allow"
    assert grading.outcome(f"git show {leak[:8]}") == "ask"
    write_files(root, {".env": "DB_PASSWORD=a-new-one-2\n"})
    assert grading.outcome(f"git show {leak[:8]}") == "allow"


def test_a_search_that_runs_out_of_time_asks(rotated, monkeypatch):
    monkeypatch.setattr("sentinel_tui.policy.history_secrets.SEARCH_SECONDS", 0)
    assert Grading(rotated.places).outcome("git log -p") == "ask"


def test_judging_runs_no_program_of_the_repository(tmp_path):
    grading = build(tmp_path, LIVE)
    root, marker = Path(grading.places.root), tmp_path / "ran"
    write_files(root, {".gitattributes": "* filter=mark diff=mark\n"})
    for setting in ("filter.mark.clean", "diff.mark.textconv", "diff.external", "core.fsmonitor"):
        git(root, "config", setting, f"touch {marker}; cat")
    # Git compares the content of a file that is no older than the index.
    os.utime(root / ".git/index", (1, 1))
    for command in ("git diff", "git diff HEAD", "git log -p", "git log -p --output=ran", "git checkout old"):
        grading.verdict(command)
    assert not marker.exists()
    assert not (root / "ran").exists()
