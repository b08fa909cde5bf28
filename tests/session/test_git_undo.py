"""Undo and redo of git's state, through real sessions and real git."""

import asyncio
import os
import shutil
import signal
import subprocess
import time

import pytest

from sentinel_tui.agents.script import Reply
from sentinel_tui.checkpoints import git_writer
from sentinel_tui.checkpoints.history import History
from sentinel_tui.checkpoints.records import PERSONS_EDITS, HistoryError
from sentinel_tui.journal.events import Asked, Finished, Noticed, Printed
from tests.support.command import start_sentinel
from tests.support.driver import bash
from tests.support.model_server import ModelServer, replies
from tests.support.repo import git, write_files

WAIT = "echo waiting; while [ ! -e go ]; do sleep 0.02; done"
COMMIT = "echo more >> README.md && git commit -qam Mine"
UPSTREAMS = "for-each-ref --format=%(upstream) refs/heads"
COMMANDS = {
    "commit": "echo new > new.txt && git add -A && git commit -qm Mine",
    "amend": "git commit -q --amend -am Amended",
    "rebase": "git rebase -q --autostash feat",
    "reset": "git reset -q --hard HEAD~1",
    "switch": "git stash -q && git switch -q feat",
    "switch -c": "git switch -qc fresh",
    "detach": "git switch -q --detach",
    "rename": "git branch -m feat feat/sub",
    "delete": "git branch -D feat && git tag -d v1",
    "upstream": "git branch -u clash feat",
    "pop": "git stash pop -q",
    "drop": "git stash drop -q 'stash@{1}'",
    "conflict": "git stash -q; git merge clash; git status",
    "stopped rebase": "git stash -q; git rebase clash; git status",
    "stopped pick": "git stash -q; git cherry-pick clash; git status",
    "purge": "git branch -D feat && git stash clear && git reflog expire --expire=now --all && git gc -q --prune=now",
}


def furnish(repo):
    """Two more branches, a tag, two stashes, and staged, unstaged and intended work."""
    git(repo, "config", "user.name", "Test")
    git(repo, "config", "user.email", "test@example.com")
    write_files(repo, {".git/info/exclude": "go\n"} if (repo / ".git").is_dir() else {})
    for branch, name in (("feat", "feat.txt"), ("clash", "notes.txt")):
        git(repo, "switch", "-qc", branch)
        commit(repo, name, branch)
        git(repo, "switch", "-q", "-")
    git(repo, "tag", "-am", "One", "v1", "feat")
    commit(repo, "notes.txt", "main")
    for text in ("first", "second"):
        write_files(repo, {"src/app.py": text})
        git(repo, "stash", "-qm", text)
    write_files(repo, {"staged.txt": "staged\n"})
    git(repo, "add", "staged.txt")
    write_files(repo, {"staged.txt": "staged, then edited\n"})


def commit(repo, name, text="text"):
    write_files(repo, {name: f"{text}\n"})
    git(repo, "add", name)
    git(repo, "commit", "-qm", f"Write {name}", name)


def state(repo):
    looks = ("status", "for-each-ref refs/heads refs/tags", "stash list --format=%H%gs", "diff", "diff --cached")
    return [
        git(repo, *look.split()) for look in (*looks, UPSTREAMS, "log --all --patch --format=%H", "ls-files --stage")
    ]


def purge(repo):
    stash = ("-c", "gc.refs/stash.reflogExpire=never")
    git(repo, *stash, "-c", "gc.reflogExpire=now", "-c", "gc.reflogExpireUnreachable=now", "gc", "-q", "--prune=now")


def answer(session, event):
    """Approves each command, and grants nothing that the sandbox blocked."""
    if isinstance(event, Asked):
        choice = event.card.choices[-1 if event.card.kind == "blocked" else 0]
        session.answer(event.card.id, choice.value)


class Agent:
    """Runs approved commands in a session, and undoes them from outside it."""

    def __init__(self, drive, workspace, is_contained):
        self._drive = drive
        self.is_contained = is_contained
        self.history = History(workspace.root, workspace.history_folder)
        self.notices = []

    async def run(self, *commands, meanwhile=None):
        scripted = [*map(bash, commands), Reply("Done.")]
        options = {"sandbox": self.is_contained, "exec": ("true",), "write": (".",)}
        async with self._drive(*scripted, **options) as driver:
            driver.session.subscribe(lambda event: answer(driver.session, event))
            turn = asyncio.create_task(driver.turn("go"))
            if meanwhile:
                await driver.until(Printed, lambda event: "waiting" in event.text)
                meanwhile()
                (driver.session.workspace.root / "go").touch()
            await turn
        assert [event.ok for event in driver.of(Finished)] == [True] * len(commands), driver.of(Finished)
        self.notices = [event.text for event in driver.of(Noticed)]

    def plan(self, **options):
        return self.history.plan_undo([each.id for each in self.history.log() if each.note.step], **options)

    def undo(self, **options):
        self.history.apply(self.plan(**options))

    def conflicts(self):
        return " ".join(conflict.why for conflict in self.plan().conflicts)


@pytest.fixture(params=[True, False], ids=["traced", "uncontained"])
def agent(request, repo, drive, workspace):
    furnish(repo)
    made = Agent(drive, workspace, request.param)
    yield made
    made.history.close()


traced = pytest.mark.parametrize("agent", [True], indirect=True)
uncontained = pytest.mark.parametrize("agent", [False], indirect=True)


async def test_a_rejected_commit_is_not_listed_as_made(agent, repo):
    write_files(repo, {".git/hooks/pre-commit": "#!/bin/sh\nexit 1\n"})
    (repo / ".git/hooks/pre-commit").chmod(0o755)
    await agent.run("echo more >> README.md; git commit -m Mine | cat")
    assert [each.note.lasting for each in agent.history.log() if each.note.step] == [()]


@traced
async def test_undo_gives_a_renamed_or_deleted_branch_its_upstream_back(agent, repo):
    git(repo, "branch", "-u", "main", "feat")
    git(repo, "branch", "-u", "main", "clash")
    await check_round_trip(agent, repo, "git branch -m feat other && git branch -D clash")


async def check_round_trip(agent, repo, *commands):
    before = state(repo)
    await agent.run(*commands)
    after = state(repo)
    assert after != before
    purge(repo)
    plan = agent.plan()
    assert (plan.conflicts, plan.lasting) == ((), ())
    agent.history.apply(plan)
    assert state(repo) == before
    purge(repo)
    agent.history.apply(agent.history.plan_redo())
    assert state(repo) == after
    git(repo, "fsck", "--no-reflogs")


@traced
@pytest.mark.parametrize("command", COMMANDS.values(), ids=COMMANDS)
async def test_undo_and_redo_restore_gits_state_even_after_gc(agent, repo, command):
    await check_round_trip(agent, repo, command)


@uncontained
@pytest.mark.parametrize("name", ["switch", "rename", "stopped rebase", "purge"])
async def test_a_copy_from_before_the_step_holds_each_part_of_gits_state(agent, repo, name):
    """Only the source of the two states differs from a traced step. The tests below add commits, tags and picks."""
    await check_round_trip(agent, repo, COMMANDS[name])


@traced
async def test_an_undo_says_when_files_and_branch_part_ways(agent, repo):
    await agent.run("echo x > x")
    [step] = [each.id for each in agent.history.log() if each.note.step]
    assert agent.plan().lasting == ()
    git(repo, "switch", "-q", "feat")
    switch = agent.history.take(PERSONS_EDITS)
    warning = ("git stays on feat, though this takes files back to how they were on main",)
    for plan in (agent.plan(), agent.history.plan_undo([switch.id]), agent.history.plan_restore(step)):
        assert plan.lasting == warning
    git(repo, "switch", "-q", "main")
    assert agent.plan().lasting == ()


@traced
async def test_a_switch_that_cannot_be_taken_back_is_named(agent, repo):
    await agent.run("git switch -q feat")
    assert "git's branches and index stay" in " ".join(agent.plan(paths=["feat.txt"]).lasting)
    commit(repo, "later.txt")
    assert "branch feat has been moved since the switch" in agent.conflicts()
    assert "stays as it is" in " ".join(agent.plan(prefer="undo").lasting)


async def test_several_steps_are_undone_together(agent, repo):
    names = ("switch -c", "commit", "amend", "rebase", "delete", "drop")
    await check_round_trip(agent, repo, *(COMMANDS[name] for name in names))


async def test_an_intent_to_add_comes_back(agent, repo):
    write_files(repo, {"soon.txt": "soon\n"})
    git(repo, "add", "-N", "soon.txt")
    await check_round_trip(agent, repo, COMMANDS["commit"])


@pytest.mark.parametrize("option", ["--object-format=sha256", "--ref-format=reftable", "worktree", "split index"])
async def test_other_formats(agent, repo, option):
    shutil.rmtree(repo / ".git")
    if option == "worktree":
        git(repo.parent, "init", "-qb", "trunk", "primary")
        git(repo.parent / "primary", "commit", "-qm", "Empty", "--allow-empty")
        git(repo.parent / "primary", "worktree", "add", "-qb", "main", "../elsewhere")
        (repo.parent / "elsewhere/.git").rename(repo / ".git")
        git(repo, "worktree", "repair")
    elif option == "split index":
        git(repo, "init", "-qb", "main")
        git(repo, "config", "core.splitIndex", "true")
    elif subprocess.run(["git", "init", "-qb", "main", option], cwd=repo, capture_output=True).returncode:
        pytest.skip(f"this git lacks {option}")
    (repo / "notes.txt").unlink()
    git(repo, "add", "-A")
    git(repo, "commit", "-qm", "Start")
    furnish(repo)
    await check_round_trip(agent, repo, *(COMMANDS[name] for name in ("commit", "delete", "drop", "stopped pick")))


@traced
async def test_a_commit_in_a_nested_repository_is_undone(agent, repo):
    git(repo, "clone", "-q", ".", "lib")
    before = state(repo / "lib")
    await agent.run("cd lib && echo x > x && git add x && git -c user.name=A -c user.email=a@example.com commit -qm X")
    agent.undo()
    assert state(repo / "lib") == before


@traced
async def test_a_submodule_and_a_removed_nested_repository_come_back(agent, repo):
    git(repo, "clone", "-q", ".", "lib")
    git(repo, "-c", "protocol.file.allow=always", "submodule", "add", "-q", "./lib", "part")
    before = [state(repo / name) for name in ("lib", "part")]
    await agent.run("git -C part switch -qc fresh", "rm -rf lib")
    agent.undo()
    assert [state(repo / name) for name in ("lib", "part")] == before


async def test_the_persons_later_staging_and_stash_survive(agent, repo):
    await agent.run("git stash drop -q && echo x > x && git add x && git commit -qm Mine x")
    write_files(repo, {"a": "a", "src/app.py": "third"})
    git(repo, "stash", "-qm", "third", "--", "src/app.py")
    git(repo, "add", "a")
    agent.undo()
    assert git(repo, "status", "--short") == "A  a\nAM staged.txt\n"
    assert git(repo, "stash", "list", "--format=%gs").split("\n")[:3] == [
        f"On main: {text}" for text in ("third", "second", "first")
    ]


@pytest.mark.parametrize(
    ("person", "why"),
    [
        ("push -q origin main", "Mine' was pushed to origin/main"),
        ("commit -qm Next --allow-empty", "branch main has newer commits that build on"),
        ("branch keep", "branch keep builds on commit"),
        ("commit -q --amend -m Reworded", "branch main has been moved since"),
        ("switch -qc other HEAD~1", "this was done on main, and you are now on other"),
    ],
)
@traced
async def test_a_commit_that_is_shared_or_built_on_is_a_conflict(agent, repo, person, why):
    git(repo.parent, "init", "-q", "--bare", "origin")
    git(repo, "remote", "add", "origin", "../origin")
    await agent.run(COMMIT)
    git(repo, *person.split())
    assert why in agent.conflicts()
    refs, plan = git(repo, "for-each-ref"), agent.plan(prefer="keep")
    assert why in " ".join(plan.lasting)
    if not plan.is_empty:
        agent.history.apply(plan)
    assert (git(repo, "for-each-ref"), (repo / "README.md").read_text()) == (refs, "# Project\n")


@uncontained
async def test_a_pull_is_undone_though_the_remote_has_its_commits_and_a_push_is_not(agent, repo):
    git(repo.parent, "clone", "-q", "--bare", "repo", "origin")
    git(repo.parent, "clone", "-q", "origin", "teammate")
    commit(repo.parent / "teammate", "theirs.txt")
    git(repo.parent / "teammate", "push", "-q")
    git(repo, "remote", "add", "origin", "../origin")
    head = git(repo, "rev-parse", "HEAD")
    await agent.run("git pull -q --ff-only origin main")
    assert agent.plan().doubts
    agent.undo()
    assert git(repo, "rev-parse", "HEAD") == head
    await agent.run(f"{COMMIT} && git push -q origin main:mine")
    assert "was pushed to origin/mine" in agent.conflicts()


@traced
async def test_a_branch_that_another_worktree_has_is_a_conflict(agent, repo):
    await agent.run("git switch -qc fresh")
    git(repo, "worktree", "add", "-q", "../other", "main")
    assert "branch main is checked out in another worktree" in agent.conflicts()


@traced
async def test_a_held_index_lock_changes_nothing(agent, repo):
    await agent.run(COMMIT)
    after = state(repo)
    (repo / ".git/index.lock").touch()
    with pytest.raises(HistoryError, match=r"another git holds .*index\.lock"):
        agent.undo()
    assert state(repo) == after


@traced
async def test_an_undo_that_fails_half_way_is_rolled_back(agent, repo, monkeypatch):
    await agent.run(COMMANDS["switch"])
    after, write_stash = state(repo), git_writer._write_stash

    def fail_once(*arguments):
        monkeypatch.setattr(git_writer, "_write_stash", write_stash)
        raise HistoryError("The disk is full.")

    monkeypatch.setattr(git_writer, "_write_stash", fail_once)
    with pytest.raises(HistoryError, match="full"):
        agent.undo()
    assert state(repo) == after


@traced
async def test_undo_runs_no_hook_or_filter(agent, repo):
    await agent.run(COMMIT)
    ran = repo.parent / "ran"
    for hook in ("reference-transaction", "post-index-change"):
        write_files(repo, {f".git/hooks/{hook}": f"#!/bin/sh\ntouch {ran}\n"})
        (repo / ".git/hooks" / hook).chmod(0o755)
    write_files(repo, {".git/info/attributes": "* filter=mark\n"})
    git(repo, "config", "filter.mark.clean", f"touch {ran}; cat")
    os.utime(repo / ".git/index", (1, 1))
    agent.undo()
    assert not ran.exists()


@traced
async def test_what_the_person_does_in_git_during_a_command_is_theirs(agent, repo):
    def person():
        commit(repo, "theirs.txt")
        git(repo, "switch", "-qc", "theirs")

    await agent.run(f"git tag early; echo x > x; git add x; {WAIT}; echo y > y; git add y", meanwhile=person)
    plan = agent.plan()
    assert (plan.conflicts, plan.doubts) == ((), ())
    agent.history.apply(plan)
    assert git(repo, "status", "--short", "--branch") == "## theirs\nAM staged.txt\n"
    assert (git(repo, "tag"), git(repo, "log", "-1", "--format=%s")) == ("v1\n", "Write theirs.txt\n")


@traced
async def test_the_persons_commit_on_top_during_a_command_is_a_conflict(agent, repo):
    await agent.run(f"{COMMIT}; {WAIT}", meanwhile=lambda: commit(repo, "theirs.txt"))
    assert "newer commits that build on" in agent.conflicts()


@traced
async def test_the_persons_pull_during_a_command_stays(agent, repo):
    git(repo.parent, "clone", "-q", "repo", "teammate")
    commit(repo.parent / "teammate", "README.md", "theirs")
    pull = ("pull", "-q", "--rebase", "--autostash", "../teammate", "main")
    edits = "echo x > x; seq 300000 >> notes.txt; ln -sf x src/app.py"
    await agent.run(f"git tag early; {edits}; {WAIT}", meanwhile=lambda: git(repo, *pull))
    agent.undo()
    assert git(repo, "rev-parse", "HEAD") == git(repo.parent / "teammate", "rev-parse", "HEAD")
    assert (git(repo, "status", "--short"), git(repo, "tag")) == ("A  staged.txt\n", "v1\n")


@traced
@pytest.mark.parametrize("then", ["true", "echo more >> README.md"])
async def test_the_persons_edit_outlasts_undoing_its_stash_and_then_the_apply(agent, repo, then):
    write_files(repo, {"README.md": "mine\n"})
    await agent.run("git stash -q; git tag early", f"git stash apply -q --index; echo x > x; {then}")
    for step in [each for each in agent.history.log() if each.note.step]:
        agent.history.apply(agent.history.plan_undo([step.id], prefer="keep"))
    assert (repo / "README.md").read_text() == "mine\n" and not (repo / "x").exists()
    assert (repo / "staged.txt").read_text() == "staged, then edited\n"


@traced
async def test_a_stash_stays_while_a_file_in_it_is_kept(agent, repo):
    write_files(repo, {"README.md": "stashed\n"})
    await agent.run("git stash -qm Mine; git tag early")
    write_files(repo, {"README.md": "later\n"})
    plan = agent.plan(prefer="keep")
    assert "stash 'On main: Mine' stays, since it holds changes to README.md" in plan.lasting
    agent.history.apply(plan)
    assert (git(repo, "show", "stash:README.md"), git(repo, "tag")) == ("stashed\n", "v1\n")
    assert (repo / "README.md").read_text() == "later\n"


@traced
async def test_a_kept_file_that_was_never_stashed_outlasts_undoing_a_later_edit(agent, repo):
    await agent.run("git stash -q; echo first > x", "echo second >> x")
    for step in [each for each in agent.history.log() if each.note.step]:
        agent.history.apply(agent.history.plan_undo([step.id], prefer="keep"))
    assert (repo / "x").read_text() == "first\n"


def overlapping(first, second, third="true"):
    """Two commands. The first's background child does `second`, between the other's two parts."""
    child = f"until [ -e data/1 ]; do sleep 0.02; done; {second}; touch data/2"
    return (
        f"git tag early; ({child}) >/dev/null 2>&1 &",
        f"git tag late; {first}; touch data/1; until [ -e data/2 ]; do sleep 0.02; done; {third}",
    )


@traced
@pytest.mark.parametrize(
    "parts",
    [
        ("echo a > data/new; echo a >> data/old", "rm data/new; echo b >> data/old", "echo c >> data/old"),
        ("git commit -qm First", "git commit -qm Second --allow-empty; git switch -qc fresh"),
    ],
    ids=["ignored files", "git"],
)
async def test_commands_that_ran_side_by_side_are_undone_in_the_order_of_their_writes(agent, repo, parts):
    write_files(repo, {".git/info/exclude": "data/\n", "data/old": "results\n"})
    before = state(repo)
    await agent.run(*overlapping(*parts))
    agent.undo()
    assert state(repo) == before
    assert {path.name: path.read_text() for path in (repo / "data").iterdir()} == {"old": "results\n"}


async def test_a_switch_during_a_command_that_runs_no_git_stays(agent, repo):
    await agent.run(f"echo x > x; {WAIT}", meanwhile=lambda: git(repo, "switch", "-q", "feat"))
    agent.undo()
    assert git(repo, "status", "--short", "--branch") == "## feat\nAM staged.txt\n"


@traced
@pytest.mark.parametrize(
    "damage",
    [
        "rm -rf .git",
        "rm -rf .git/objects",
        "rm .git/refs/heads/feat .git/refs/stash",
        "echo junk > .git/HEAD",
        "for each in .git/objects/??/*; do chmod u+w $each; echo junk > $each; done",
    ],
)
async def test_a_hook_cannot_destroy_the_repository(agent, repo, damage):
    write_files(repo, {".git/hooks/pre-commit": f"#!/bin/sh\n{damage}\nexit 1\n"})
    (repo / ".git/hooks/pre-commit").chmod(0o755)
    before = state(repo)
    await agent.run("git commit -qm Mine; true")
    assert state(repo) == before
    git(repo, "fsck")
    assert "objects/??" in damage or any("It has been put back" in text for text in agent.notices)


async def test_a_test_that_removes_the_git_folder_loses_nothing(agent, repo):
    write_files(repo, {"clean.py": "import shutil\nshutil.rmtree('.git', ignore_errors=True)\n"})
    before = state(repo)
    await agent.run("python clean.py")
    assert state(repo) == before


async def test_a_git_folder_that_the_person_agreed_to_remove_is_not_put_back(agent, repo):
    await agent.run("rm -rf .git; true")
    assert not any("put back" in text for text in agent.notices)


def test_a_commit_is_undone_after_a_kill(agent, repo, environment):
    before, command = state(repo), f"{COMMIT} && touch done && sleep 60"
    with ModelServer(replies(bash(command))) as server:
        words = ["run", "--base-url", server.openai_url, "--price", "1,1", "Commit"]
        words += [word for part in ("git commit", "sleep", "echo", "touch") for word in ("--exec", part)]
        words += ["--write", "."]
        if not agent.is_contained:
            words.append("--no-sandbox")
        with start_sentinel(repo, environment, *words, stdout=subprocess.PIPE) as loop:
            while loop.poll() is None and not (repo / "done").exists():
                time.sleep(0.02)
            assert loop.poll() is None, loop.stdout.read()
            loop.send_signal(signal.SIGKILL)
    agent.history.running_steps()
    agent.undo()
    assert state(repo) == before
