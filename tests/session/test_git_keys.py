"""Signing and pushing in a whole session, with the person's settings in their home folder."""

import pytest

from sentinel_tui.agents.script import Reply
from sentinel_tui.journal.events import Asked, Decided, Finished
from tests.sandbox.test_broker import home, names, new_key, ssh_remote  # noqa: F401
from tests.session.test_git_undo import answer
from tests.support.driver import bash
from tests.support.repo import git

# ruff: noqa: F811


@pytest.mark.parametrize("level", ["irreversible", "new"])
async def test_a_signed_commit_is_pushed_over_ssh_and_to_a_folder(drive, repo, home, ssh_remote, level):
    (home / ".ssh/signers").write_text(f"me@example.com {new_key(home / '.ssh/signing')}")
    (home / ".gitconfig").write_text(
        "[user]\nname = Me\nemail = me@example.com\nsigningKey = ~/.ssh/signing.pub\n[commit]\ngpgSign = true\n"
        '[gpg]\nformat = ssh\n[gpg "ssh"]\nallowedSignersFile = ~/.ssh/signers\n'
    )
    git(home, "init", "--bare", "backup.git")
    git(repo, "remote", "add", "backup", str(home / "backup.git"))
    commands = (
        "echo new > new.txt && git add -A && git -C . commit -qm New && git log -1 --format=%G?",
        "git fetch origin && git push -u origin main 2>&1 | tail -5",
        "git push backup main",
    )
    async with drive(*map(bash, commands), Reply("Done."), ask=level, sandbox=True, write=(".",)) as driver:
        driver.session.subscribe(lambda event: answer(driver.session, event))
        await driver.turn("go")
    outputs = [event.output for event in driver.of(Finished)]
    assert outputs[0].strip() == "G"
    assert "error" not in "".join(outputs), outputs
    assert all(event.contained for event in driver.of(Decided) if event.tool != "connect")
    assert "blocked" not in [event.card.kind for event in driver.of(Asked)]
    assert git(repo, "rev-parse", "@{u}") == git(ssh_remote, "rev-parse", "main")
    assert git(repo, "rev-parse", "HEAD") == git(home / "backup.git", "rev-parse", "main")
