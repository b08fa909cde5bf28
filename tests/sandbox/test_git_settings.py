"""Contained git changes a branch's settings, and no others."""

import pytest

from tests.sandbox.test_sandbox import GIT, sandbox  # noqa: F401
from tests.support.repo import git


@pytest.mark.needs("write_tracing")
async def test_only_harmless_settings_take_effect(sandbox, repo, tmp_path):  # noqa: F811
    git(tmp_path, "init", "--bare", "remote.git")
    git(repo, "remote", "add", "origin", str(tmp_path / "remote.git"))
    config = repo / ".git/config"
    async with sandbox() as box:
        assert "error" not in await box.works("git push -u origin main main:theirs && git branch -u origin/main", GIT)
        assert box.after.blocked == []
        git(repo, "config", "branch.theirs.editor-note", "kept")
        assert "error" not in await box.works("git switch --track origin/theirs && git branch -m ours", GIT)
        assert git(repo, "rev-parse", "--abbrev-ref", "ours@{u}") == "origin/theirs\n"
        assert git(repo, "config", "branch.ours.editor-note") == "kept\n"
        await box.works("git switch main && git branch -d ours", GIT)
        before = config.read_text()
        assert "ours" not in before
        await box.fails(
            "git config core.fsmonitor ./run",
            "git config branch.main.remote https://elsewhere.invalid/r",
            "git config branch.main.mergeOptions '-s run'",
            "git config --unset remote.origin.url",
            "echo x >> .git/config",
            profile=GIT,
        )
        await box.fails("git branch --unset-upstream")
    assert config.read_text() == before
