"""A sealed command cannot read the git objects that hold a live secret. Only the model is scripted."""

import asyncio

import pytest

from sentinel_tui.agents.script import Reply
from sentinel_tui.journal.events import Asked, Finished
from tests.support.driver import bash
from tests.support.repo import git, make_repo, write_files

VALUE = "hunter2secret"
LIVE = f"DB_PASSWORD={VALUE}\n"
READER = """\
for repository in . inner; do
    git -C $repository --no-replace-objects cat-file --batch-all-objects --batch 2>/dev/null
done | grep -ac 'DB_PASSWORD[=]'
cat .git/objects/pack/*.pack 2>/dev/null | grep -ac 'DB_PASSWORD[=]'
echo done
"""


def commit(root, files):
    write_files(root, files)
    git(root, "add", "-f", *files)
    git(root, "commit", "-m", "Change")


@pytest.fixture
def leaked(repo, tmp_path):
    """The value is in a pack, in a stash, and in a store that a nested repository borrows from."""
    git(repo, "config", "pack.compression", "0")
    git(repo, "config", "pack.writeReverseIndex", "true")
    git(repo, "config", "user.name", "Test")
    git(repo, "config", "user.email", "test@example.com")
    commit(repo, {"settings.txt": LIVE, ".gitignore": ".env\ninner\n", "read.sh": READER, "notes.txt": "a\n"})
    commit(
        repo,
        {"settings.txt": "clean\n", "version.sh": "git describe --tags\n", "old.sh": "git show v1~1:settings.txt\n"},
    )
    git(repo, "tag", "v1")
    git(repo, "gc", "-q")
    write_files(repo, {"notes.txt": f"stashed\n{LIVE}"})
    git(repo, "stash")
    lender = repo.parent / "lender"
    make_repo(lender, {"a": f"borrowed\n{LIVE}"})
    git(repo, "clone", "-q", "--shared", "--no-checkout", str(lender), "inner")
    write_files(repo, {".env": LIVE})
    return repo


async def test_code_gets_the_history_without_the_secret(drive, leaked):
    commands = [
        "sh read.sh",
        "sh version.sh && echo b > notes.txt && git commit -qam More && git log --oneline"
        " && git cat-file --batch-check='%(objectsize:disk)' <<<v1",
        "sh old.sh",
    ]
    async with drive(*map(bash, commands), Reply("Done."), write=(".",), ask="irreversible") as driver:
        if not driver.session.commands.sandbox.is_tracing:
            pytest.skip("Writes are not traced here")
        cards = []

        def answer(event):
            if isinstance(event, Asked):
                is_block = len(driver.of(Finished)) == len(commands)
                cards.append((is_block, str(event.card)))
                driver.session.answer(event.card.id, event.card.choices[-1 if is_block else 0].value)

        driver.session.subscribe(answer)
        await driver.turn("Go")
        read, built, old = driver.of(Finished)
    assert read.output.split() == ["0", "0", "done"]
    assert built.ok and built.output.startswith("v1\n") and "More" in built.output
    assert not old.ok and "DB_PASSWORD" not in old.output
    assert [is_block for is_block, text in cards if ".env" in text] == [True]
    git(leaked, "fsck", "--full")
    assert VALUE in git(leaked, "show", "v1~1:settings.txt")


async def test_a_commit_beside_a_tracked_secret_works_even_with_a_hook(drive, leaked):
    commit(leaked, {".env": LIVE})
    git(leaked, "gc", "-q")
    command = "echo b >> notes.txt && git add -A && git commit -qm One && git status -s && git log --oneline"
    replies = [bash(command), Reply("Done.")] * 2
    async with drive(*replies, write=(".",), ask="irreversible") as driver:
        if not driver.session.commands.sandbox.is_tracing:
            pytest.skip("Writes are not traced here")
        await driver.turn("Go")
        assert [each.ok for each in driver.of(Finished)] == [True]
        write_files(leaked, {".git/hooks/pre-commit": "#!/bin/sh\n"})
        (leaked / ".git/hooks/pre-commit").chmod(0o755)
        await asyncio.wait_for(driver.turn("Again"), 60)
        assert [each.ok for each in driver.of(Finished)] == [True, True]
    git(leaked, "fsck", "--full")


async def test_code_cannot_read_any_version_of_a_file_that_a_rule_denies(drive, repo):
    settings = '{"permissions": {"deny": ["Read(./private/**)"]}}'
    reader = "for at in HEAD HEAD~1 HEAD~2; do git show $at:private/plan.txt; done; git show HEAD:shared.txt; true\n"
    commit(repo, {".claude/settings.json": settings, "read.sh": reader, "shared.txt": "public\n"})
    commit(repo, {"private/plan.txt": "plan one\n", "private/same.txt": "public\n"})
    commit(repo, {"private/plan.txt": "plan two\n"})
    git(repo, "gc", "-q")
    commit(repo, {"private/plan.txt": "plan three\n"})
    saving = (
        "echo b > shared.txt && git add -A && git -c user.name=A -c user.email=a@b commit -qm More && git status -s"
    )
    write_files(repo, {"save.sh": saving})
    async with drive(bash("sh read.sh", "sh save.sh"), Reply("Done."), write=(".",), ask="irreversible") as driver:
        if not driver.session.commands.sandbox.is_tracing:
            pytest.skip("Writes are not traced here")
        driver.session.subscribe(
            lambda event: (
                isinstance(event, Asked) and driver.session.answer(event.card.id, event.card.choices[-1].value)
            )
        )
        await driver.turn("Go")
        read, saved = driver.of(Finished)
    assert "public" in read.output and "plan " not in read.output
    assert saved.ok, saved.output
    assert git(repo, "show", "HEAD:private/plan.txt").strip() == "plan three"


async def test_adding_all_leaves_the_persons_change_to_a_tracked_secret(drive, leaked):
    commit(leaked, {".env": LIVE, "notes.txt": "a\n"})
    write_files(leaked, {".env": f"{LIVE}MORE=1\n"})
    steps = [bash("echo b >> notes.txt && git add -A"), Reply("Done.")]
    async with drive(*steps, write=(".",), ask="irreversible", answers=["reject"]) as driver:
        if not driver.session.commands.sandbox.is_tracing:
            pytest.skip("Writes are not traced here")
        await driver.turn("Go")
    assert not driver.cards and driver.of(Finished)[0].ok
    assert (leaked / ".env").read_text() == f"{LIVE}MORE=1\n"
    assert git(leaked, "diff", "--cached", "--name-only").split() == ["notes.txt"]
