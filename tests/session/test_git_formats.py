"""Repositories that name their objects by SHA-256, or keep their refs in a reftable."""

import shutil
import subprocess
from pathlib import Path

import pytest

from sentinel_tui.agents.script import Reply
from sentinel_tui.repo.worktrees import first_entry
from tests.session.test_local_git import opaque
from tests.support.driver import bash
from tests.support.grading import Grading, make_locations
from tests.support.repo import git, make_repo, write_files


def make_again(root, option):
    shutil.rmtree(root / ".git", ignore_errors=True)
    if subprocess.run(["git", "init", "-qb", "main", option], cwd=root, capture_output=True).returncode:
        pytest.skip(f"this git lacks {option}")
    git(root, "add", "-A")
    git(root, "commit", "-qm", "Start", "--allow-empty")


@pytest.mark.parametrize("option", ["--object-format=sha256", "--ref-format=reftable"])
async def test_code_that_discards_the_persons_edit_is_asked_about(drive, repo, option):
    make_again(repo, option)
    write_files(repo, {"README.md": "mine\n"})
    steps = bash(opaque("git checkout -q -- README.md")), Reply("Done.")
    async with drive(*steps, ask="irreversible", write=(".",), answers=["undo"]) as driver:
        if not driver.session.commands.sandbox.is_tracing:
            pytest.skip("Writes are not traced here")
        await driver.turn("Go.")
    assert (len(driver.cards), (repo / "README.md").read_text()) == (1, "mine\n")


def test_always_for_a_topics_push_does_not_cover_main_in_a_reftable(tmp_path):
    grading = Grading(make_locations(tmp_path))
    root = Path(grading.locations.root)
    make_again(root, "--ref-format=reftable")
    git(root, "switch", "-qc", "topic")
    grading.always("git push")
    assert grading.outcome("git push") == "allow"
    git(root, "switch", "-q", "main")
    assert grading.outcome("git push") == "ask"


def test_a_worktree_in_a_reftable_is_known_by_its_first_checkout(tmp_path):
    root, top = make_repo(tmp_path / "repo"), tmp_path / "beside"
    make_again(root, "--ref-format=reftable")
    git(root, "worktree", "add", "-qb", "topic", str(top))
    first = first_entry(str(top))
    git(top, "commit", "-qm", "Later", "--allow-empty")
    assert first_entry(str(top)) == first
    assert first.split()[1] == git(root, "rev-parse", "main").strip()
