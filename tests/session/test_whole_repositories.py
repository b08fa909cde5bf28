"""Making and removing whole repositories, and undoing that. Only the model is scripted."""

import shutil
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from sentinel_tui.agents.script import Reply
from sentinel_tui.journal.events import Asked, Decided, Finished, Noticed
from tests.support.driver import bash
from tests.support.repo import git, make_repo, write_files

COMMIT = "git add -A && git commit -qm Mine"


@pytest.fixture
def run(drive, environment):
    settings = "[user]\nname = Test\nemail = test@example.com\n[init]\ntemplateDir = ~/template\n"
    write_files(Path(environment["HOME"]), {".gitconfig": settings, "template/hooks/post-merge": "#!/bin/sh\n"})

    @asynccontextmanager
    async def commands(*texts):
        async with drive(*map(bash, texts), Reply("Done."), write=(".",)) as driver:
            if not driver.session.commands.sandbox.is_tracing:
                pytest.skip("Writes are not traced here")

            def approve(event):
                if isinstance(event, Asked):
                    driver.session.answer(event.card.id, event.card.choices[0].value)

            driver.session.subscribe(approve)
            await driver.turn("Go")
            assert [each.output for each in driver.of(Finished) if not each.ok] == []
            assert all(each.contained for each in driver.of(Decided))
            assert [each.text for each in driver.of(Noticed) if each.level != "info"] == []
            yield driver

    return commands


def contents(repo):
    return {str(path): path.is_file() and path.read_bytes() for path in repo.rglob("*")}


async def plan_undo(driver):
    timeline = driver.session.timeline
    return await timeline.plan_undo([each.id for each in await timeline.checkpoints() if each.note.kind == "step"])


async def undo(driver):
    plan = await plan_undo(driver)
    assert (plan.conflicts, plan.doubts) == ((), ())
    await driver.session.timeline.apply(plan)
    return plan


@pytest.mark.parametrize(
    "command",
    [
        "git init -q new",
        "git clone -q ../other new",
        "rm -rf .git",
        "rm -rf inner",
        "rm -rf inner/.git",
        f"rm -rf inner .git && git init -q && {COMMIT}",
    ],
)
async def test_it_runs_contained_and_is_undone_exactly(run, repo, command):
    make_repo(repo / "inner", {"a": "a"})
    make_repo(repo.parent / "other", {"b": "b"})
    before = contents(repo)
    async with run(command) as driver:
        assert contents(repo) != before
        assert [card.why for card in driver.cards[1:]] == []
        assert (await undo(driver)).lasting == ()
    assert contents(repo) == before


async def test_a_first_commit_passes_over_secrets(run, repo):
    shutil.rmtree(repo / ".git")
    write_files(repo, {".env": "KEY=hunter2"})
    before = contents(repo)
    async with run(f"git init -q && {COMMIT}") as driver:
        tracked = git(repo, "ls-files").split()
        assert "README.md" in tracked and ".env" not in tracked
        await undo(driver)
    assert contents(repo) == before


async def test_a_new_repository_with_the_persons_commit_stays_whole(run, repo):
    async with run("git init -q new && echo a > new/a") as driver:
        git(repo / "new", "commit", "-qm", "Theirs", "--allow-empty")
        plan = await undo(driver)
        assert [change.path for change in plan.changes] == ["new/a"]
        assert "has changed since it was made" in plan.lasting[0]
    assert git(repo / "new", "log", "--format=%s") == "Theirs\n"


async def test_a_removed_repository_is_not_mixed_into_a_new_one(run, repo):
    async with run("rm -rf .git") as driver:
        git(repo, "init", "-q")
        assert [each.path for each in (await plan_undo(driver)).conflicts] == [".git"]


@pytest.mark.parametrize("script", ["rm -r web", "rm -r web/inner/.git/objects", "mv web/inner moved"])
async def test_code_may_remove_a_repository_or_a_protected_file_of_a_subfolder(run, repo, script):
    make_repo(repo / "web/inner", {"a": "a"})
    write_files(repo, {"web/.vscode/tasks.json": "{}", "web/.mcp.json": "{}", "t.sh": script})
    before = contents(repo)
    async with run("sh t.sh") as driver:
        assert len(driver.cards) == 2, "The person is asked whether it stands"
        await undo(driver)
    assert contents(repo) == before
