"""A sealed command cannot read the git objects that hold a live secret. Only the model is scripted."""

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
        "sh version.sh && echo b > notes.txt && git commit -qam More && git log --oneline",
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


async def test_a_commit_beside_a_tracked_secret_is_asked_about_only_with_a_hook(drive, leaked):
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
        driver.session.send("Again")
        await driver.until(Asked, timeout=20)
        assert [each.ok for each in driver.of(Finished)] == [True, False]
        assert ".env" in str(driver.of(Asked)[0].card)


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
