"""The worktrees that an agent makes are part of the workspace. Only the model is scripted."""

import json
import re
from contextlib import asynccontextmanager, closing

import pytest

from sentinel_tui.agents.script import Reply
from sentinel_tui.checkpoints.hunks import Choice, Scope
from sentinel_tui.journal.events import Asked, Decided, Finished, Noticed
from sentinel_tui.review.care import Examiner
from sentinel_tui.review.changes import Changes
from tests.support.command import run_sentinel
from tests.support.driver import bash, write
from tests.support.repo import git, write_files

CI = ".github/workflows/ci.yml"


@pytest.fixture
def run(drive, repo):
    write_files(repo, {CI: "on: push\n", "src/a.py": "a\n", ".gitignore": ".env\n.worktrees\n"})
    git(repo, "config", "user.name", "Test")
    git(repo, "config", "user.email", "test@example.com")
    git(repo, "add", "-A")
    git(repo, "commit", "-m", "Start")

    @asynccontextmanager
    async def steps(*calls, write=(".",), resume=None):
        """Each card gets its last answer, which refuses or undoes."""
        replies = [bash(each) if isinstance(each, str) else each for each in calls]
        async with drive(*replies, Reply("Done."), write=write, ask="irreversible", resume=resume) as driver:
            if not driver.session.commands.sandbox.is_tracing:
                pytest.skip("Writes are not traced here")

            def refuse(event):
                if isinstance(event, Asked):
                    values = [choice.value for choice in event.card.choices]
                    driver.session.answer(
                        event.card.id, next(each for each in values if each in ("undo", "reject", values[-1]))
                    )

            driver.session.subscribe(refuse)
            await driver.turn("Go")
            yield driver

    return steps


def assert_quiet(driver):
    assert [each.card for each in driver.of(Asked)] == []
    assert [each.output for each in driver.of(Finished) if not each.ok] == []
    assert [each.text for each in driver.of(Noticed) if each.level != "info"] == []
    assert all(each.allowed and each.contained is not False for each in driver.of(Decided))


def changed_lines(workspace):
    """What a review shows of each file, by its path in its worktree."""
    with closing(Changes(workspace)) as changes:
        review = changes.review(Scope())
        return {
            file.in_its_tree(file.path): [
                line.mark + line.text.strip()
                for hunk in review.hunks(file.path)
                for line in hunk.lines
                if line.mark != " "
            ]
            for file in review.files
        }


async def undo(driver, last=0):
    timeline = driver.session.timeline
    steps = [each.id for each in await timeline.checkpoints() if each.note.kind == "step"]
    plan = await timeline.plan_undo(steps[-last:])
    assert plan.conflicts == ()
    await timeline.apply(plan)


@pytest.mark.parametrize("place", ["../beside", ".worktrees/x", ".claude/worktrees/x", "{temp}/x.y"])
async def test_work_in_one_is_unasked_and_undone(run, repo, workspace, place):
    place = place.format(temp=workspace.temp_folders[0])
    top = repo / place
    calls = [
        f"git worktree add -q -b feature {place}",
        write(f"{place}/src/new/b.py", "b\n"),
        f"cd {place} && sh -c 'echo changed > src/a.py' && git add -A && git commit -qm More",
        write(f"{place}/src/a.py", "unsaved\n"),
        f"git worktree remove --force {place}",
    ]
    async with run(*calls) as driver:
        assert_quiet(driver)
        assert not top.exists()
        assert changed_lines(workspace) == {}
        await undo(driver, last=1)
        assert changed_lines(workspace) == {"src/a.py": ["-a", "+unsaved"], "src/new/b.py": ["+b"]}
        assert (top / "src/new/b.py").read_text() == "b\n"
        assert git(top, "status", "--short").split() == ["M", "src/a.py"]
        await undo(driver)
    assert not top.exists() and not (repo / ".git/worktrees").exists()
    assert "feature" not in git(repo, "branch")


async def test_scope_gates_and_secrets_hold_there_after_a_resume(run, repo, environment):
    top = repo.parent / "beside"
    async with run("git worktree add -q ../beside", write=("src",)) as driver:
        assert_quiet(driver)
        session = driver.session.id
    write_files(top, {".env": "DB_PASSWORD=hunter2secret\n", "theirs.txt": "unsaved"})
    calls = [
        write("../beside/src/a.py", "mine\n"),
        write("../beside/other.txt", "x"),
        write(f"../beside/{CI}", "x"),
        f"cd ../beside && python3 -c \"open('{CI}', 'w')\"",
        "cd ../beside && python3 -c \"open('other.txt', 'w')\"",
        "cd ../beside && python3 -c \"print(open('.e' + 'nv').read())\"",
        "cd ../beside && python3 -c \"open('.g' + 'it', 'w')\"",
        "git worktree remove --force ../beside",
    ]
    async with run(*calls, write=("src",), resume=session) as driver:
        assert "DB_PASSWORD" not in "".join(each.output for each in driver.of(Finished))
    assert git(top, "status", "--short").split() == ["M", "src/a.py", "??", "theirs.txt"]
    (top / "theirs.txt").unlink()
    (top / ".env").unlink()
    undone = run_sentinel(repo, environment, "checkpoint", "undo", "--session", session, "--yes")
    assert undone.returncode == 0, undone.stderr
    assert not top.exists()


async def test_the_persons_worktrees_and_folders_stay_outside(run, repo):
    git(repo, "worktree", "add", "../theirs")
    write_files(repo.parent, {"notes/a": "a"})
    calls = [
        write("../theirs/src/a.py", "x"),
        "git worktree remove ../theirs",
        *(f"git worktree add {place}" for place in ("../notes/x", "../node_modules", "~/.config/x", ".git/hooks/x")),
    ]
    async with run(*calls) as driver:
        assert [each.allowed for each in driver.of(Decided)] == [False] * len(calls)


def test_a_replay_follows_them(repo, environment):
    commands = ["git worktree add ../x", "cd ../x && echo a > b && pytest", "git worktree remove ../x", "touch ../x/b"]
    lines = "".join(json.dumps({"command": each}) + "\n" for each in commands)
    (repo / "calls.jsonl").write_text(lines)
    ran = run_sentinel(repo, environment, "grade", "--replay", "calls.jsonl", "--contained", "--ask", "irreversible")
    assert [json.loads(line)["verdict"] for line in ran.stdout.splitlines()] == ["allow", "allow", "allow", "ask"]


async def test_an_undo_keeps_the_persons_work_there(run, repo):
    top = repo.parent / "trees/x"
    calls = [
        "git worktree add -q --detach ../trees/x && cd ../trees/x && mkdir -p __pycache__ && touch __pycache__/a.pyc",
        write("../trees/x/src/a.py", "mine\n"),
    ]
    async with run(*calls) as driver:
        assert_quiet(driver)
        write_files(top, {"src/a.py": "theirs\n", "new.txt": "theirs\n"})
        timeline = driver.session.timeline
        steps = [each.id for each in await timeline.checkpoints() if each.note.kind == "step"]
        assert [each.path for each in (await timeline.plan_undo(steps)).conflicts] == ["../trees/x/src/a.py"]
        await timeline.apply(await timeline.plan_undo(steps, prefer="keep"))
        assert [(top / name).read_text() for name in ("src/a.py", "new.txt")] == ["theirs\n"] * 2
        await timeline.apply(await timeline.plan_redo())
    assert git(top, "status", "--short", "src", "new.txt").split() == ["M", "src/a.py", "??", "new.txt"]


async def test_a_diff_shows_its_source_files_and_no_others(run, repo, environment):
    script = "cd ../x && echo changed > src/a.py && echo hidden > .worktrees && echo hidden > keys"
    async with run("git worktree add -q -b feature ../x", f"sh -c '{script}'") as driver:
        (repo / "../x/.env").symlink_to("keys")
        timeline = driver.session.timeline
        diff = await timeline.diff((await timeline.checkpoints())[-1].id)
    for shown in (diff, run_sentinel(repo, environment, "diff").stdout):
        assert re.search(r"\+\+\+ b/../x/src/a.py\n@@.*\n-a\n\+changed\n", shown)
        assert "../x/keys" in shown and "+hidden" not in shown


@pytest.mark.parametrize("place", ["../x", ".claude/worktrees/x"])
async def test_a_review_shows_and_reverts_only_the_agents_lines_there(run, repo, workspace, place):
    top = repo / place
    script = f"git worktree add -q -b feature {place} && cd {place} && echo first >> src/a.py && rm README.md"
    async with run(script, write(f"{place}/notes", "1\n2\n3\n")) as driver:
        assert_quiet(driver)
    write_files(top, {"notes": "1\n2\nmine\n"})
    shown = changed_lines(workspace)
    assert shown.pop("README.md")
    assert shown == {"src/a.py": ["+first"], "notes": ["+1", "+2"]}
    with closing(Changes(workspace)) as changes:
        review = changes.review(Scope())
        assert Examiner(workspace).in_full(review).concerns == {}
        changes.revert(review, [Choice(hunk) for file in review.files for hunk in review.hunks(file.path)])
        assert changed_lines(workspace) == {}
        assert git(top, "status", "--short").split() == ["??", "notes"]
        assert (top / "notes").read_text() == "mine\n"
        changes.history.apply(changes.history.plan_redo())
    assert changed_lines(workspace)["src/a.py"] == ["+first"]
