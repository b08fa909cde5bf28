"""How a loop ends, and what its summary says, with a scripted model."""

import json
from contextlib import closing
from decimal import Decimal

import pytest
from pydantic_ai.exceptions import ModelHTTPError

from sentinel_tui.agent_setup.finding import find_setup
from sentinel_tui.agents.builtin import errors
from sentinel_tui.agents.script import Call, Reply
from sentinel_tui.journal.events import Checkpointed, Decided, Printed, Prompted, RoundEnded, Started
from sentinel_tui.journal.options import Options
from sentinel_tui.loop import runner
from sentinel_tui.loop.remote import Remote
from sentinel_tui.loop.runner import Loop
from sentinel_tui.session import repository_trust
from sentinel_tui.session.session import Session
from sentinel_tui.workspace.trust import trust
from tests.support.driver import bash, write
from tests.support.model_server import replies
from tests.support.repo import git as run_git
from tests.support.repo import write_files

READ = Reply(calls=(Call("read", {"path": "README.md"}),))
BAD_EDIT = Reply(calls=(Call("edit", {"path": "README.md", "old": "absent", "new": "x"}),))


@pytest.fixture
def loop(workspace):
    async def run(*steps, resume=None, hear=lambda loop, session, event: None, **given):
        """Gives the ending, and the verdicts on the agent's calls."""
        options = {"loop": True, "until": "true", "write": (".",), "price": (Decimal(1),) * 2, "ask": "irreversible"}
        next_step = replies(*steps)

        def script(request):
            if isinstance(step := next_step(request), Exception):
                raise step
            return step

        session = Session(workspace, Options(**options | given), script=script, attended=False, resume=resume)
        events = []
        session.subscribe(events.append)
        running = Loop(session, None if resume else "Go")
        session.subscribe(lambda event: hear(running, session, event))
        ended = await running.run()
        return ended, [each for each in events if isinstance(each, Decided) and each.tool != "check"]

    return run


@pytest.fixture
def git(repo):
    run_git(repo, "config", "user.name", "Test")
    run_git(repo, "config", "user.email", "test@example.com")
    return lambda *words: run_git(repo, *words).strip()


def rows(ended):
    return {row.label: row.text for row in ended.rows}


async def test_the_agent_gets_a_round_though_the_check_passes(loop):
    ended, _ = await loop(write("new.py"), write("scratch"), bash("rm scratch"))
    assert (ended.outcome, rows(ended)["Changed"]) == ("done", "1 file: new.py")


async def test_different_refusals_do_not_end_an_attempt(loop, repo):
    ended, _ = await loop(*(bash(f"make {letter}") for letter in "abcdefghij"), write("new.py"), ask="new")
    assert (repo / "new.py").exists() and ended.needs_answers
    assert ended.headline.startswith("Needs you: the check passes, but 10 questions wait")


@pytest.mark.parametrize(
    "cycle",
    [
        [BAD_EDIT, READ],
        [bash("ls"), READ, bash("cat absent")],
        [write("a", "1"), write("a", "2")],
        [bash("git push"), write("a")],
    ],
    ids=["failing edit", "looks", "back and forth", "refused"],
)
async def test_a_cycle_is_cut_off_and_a_resume_gives_another_round(loop, cycle):
    ended, calls = await loop(*cycle * 20)
    assert ended.outcome == "stuck" and "an attempt was cut off" in ended.headline
    assert len(calls) <= 6 * len(cycle) + 1
    _, calls = await loop(READ, resume=rows(ended)["Go on"].split()[-1])
    assert len(calls) == 1


async def test_polling_and_tests_between_edits_go_on(loop):
    edits = [step for number in range(7) for step in (write("a", str(number)), bash("cat absent"))]
    ended, calls = await loop(*edits, *[bash("sleep 0.01; ls")] * 8, *[bash("echo x >> a")] * 7)
    assert (ended.outcome, len(calls)) == ("done", 29)


@pytest.mark.parametrize("more", [{"sandbox": False}, {"ask": "new"}, {"exec": ("ls",)}], ids=str)
async def test_the_agent_may_run_the_check_and_its_parts(loop, repo, more):
    write_files(repo, {"lint.sh": "", "test.sh": "", "other.sh": "", "src/test.sh": ""})
    check = "sh lint.sh && sh test.sh || git reset --hard"
    allowed = [check, "sh test.sh", f"cd {repo} && sh test.sh 2>&1 | tail -5"]
    refused = ["sh test.sh; sh other.sh", "git reset --hard", "sh test.sh > migrations/9.sql"]
    if "sandbox" in more:
        refused += ["cd src && sh test.sh", "BASH_ENV=other.sh sh test.sh", "export PATH=src; sh test.sh"]
    _, calls = await loop(*map(bash, allowed + refused), until=check, **more)
    assert [each.summary for each in calls if each.allowed] == allowed
    assert len(calls) == len(allowed + refused)


@pytest.mark.parametrize("more", [{}, {"sandbox": False}], ids=str)
async def test_the_summary_names_what_happened_in_git(loop, git, repo, more):
    git("init", "-q", "--bare", "remote.git")
    (repo / ".git/info/exclude").write_text("remote.git\n")
    git("remote", "add", "origin", str(repo / "remote.git"))
    commands = ["git checkout -b topic", "git add a", "git commit -m Second"]
    commands += ["git push nowhere topic", "git push origin topic", "pip install --no-index ./absent"]
    commands += ["git push elsewhere topic | false"]
    ended, calls = await loop(write("a"), *map(bash, commands), exec=tuple(commands), **more)
    assert [each.reason for each in calls if not each.allowed] == []
    commit, said = git("rev-parse", "--short", "HEAD"), rows(ended)
    assert (said["Commits"], said["Branches and tags"]) == (f"{commit} Second", "made branch topic")
    assert said["Pushed"] == f"origin/topic at {commit}"
    assert "install" not in ended.summary and "nowhere" not in ended.summary
    assert "git push elsewhere topic | false (it failed)" in said["No undo takes back what these did"]


async def test_an_amended_commit_is_named_once(loop, git):
    ended, _ = await loop(write("a"), bash("git add a && git commit -m First"), bash("git commit --amend -m Second"))
    assert rows(ended)["Commits"] == git("log", "-1", "--format=%h Second")


async def test_a_new_worktree_counts_only_for_what_changed_in_it(loop):
    ended, _ = await loop(bash("git worktree add -b side .worktrees/side"), write(".worktrees/side/README.md"))
    assert rows(ended)["Changed"] == "1 file: .worktrees/side/README.md"
    assert rows(ended)["Branches and tags"] == "made branch side"


async def test_a_failure_far_from_the_end_is_quoted_and_a_raise_lets_the_run_go_on(loop, workspace):
    check = "echo '--- FAIL: TestSum (0.00s)'; seq 5000; test -f done"
    ended, _ = await loop(until=check, turn_limit=1)
    assert (ended.outcome, rows(ended)["Last check"]) == ("budget", "--- FAIL: TestSum (0.00s)")
    with closing(Remote(workspace)) as remote:
        remote.raise_for_next_run()
    ended, _ = await loop(write("done"), until=check, resume=remote.id)
    assert ended.outcome == "done"


# It fails before the first round. After one, it says so and waits for `go`.
SLOW_CHECK = "test -e new.py && echo checking && until [ -e go ]; do sleep 0.02; done"


def is_checking(event):
    return isinstance(event, Printed) and "checking" in event.text


async def test_a_check_that_is_stopped_has_not_failed(loop):
    ended_rounds = []

    def hear(running, _, event):
        if is_checking(event):
            running.stop()
        elif isinstance(event, RoundEnded):
            ended_rounds.append((event.passed, event.check_output))

    ended, _ = await loop(write("new.py"), until=SLOW_CHECK, hear=hear)
    assert (ended.outcome, ended_rounds) == ("stopped", [(None, "")])
    assert rows(ended)["Last check"] == "none has finished since the latest changes"


async def test_time_that_runs_out_during_the_check_cuts_off_no_attempt(loop, repo):
    def hear(_, session, event):
        if is_checking(event):
            session.budget_enforcer._on_beat(3600)
            assert session.budget_enforcer.declined
            (repo / "go").touch()

    ended, _ = await loop(write("new.py"), until=SLOW_CHECK, time_limit=600, hear=hear)
    assert ended.headline == "Done: the check passes."


async def test_a_raise_during_the_check_does_not_hide_that_an_attempt_was_cut_off(loop, repo):
    def hear(_, session, event):
        if isinstance(event, Checkpointed) and event.checkpoint.note.kind == "step":
            session.budget_enforcer._count_time(3600)
        elif is_checking(event):
            session.budget_enforcer.raise_limits()
            (repo / "go").touch()

    ended, _ = await loop(write("new.py"), write("more.py"), until=SLOW_CHECK, time_limit=600, hear=hear)
    assert not (repo / "more.py").exists() and "an attempt was cut off" in ended.headline


async def test_what_hooks_do_is_not_taken_for_the_agents_work(loop, workspace, repo, monkeypatch):
    monkeypatch.setattr(runner, "FIRST_WAIT", 0)
    monkeypatch.setattr(errors, "FIRST_DELAY", 0)
    commands = {"UserPromptSubmit": "test ! -e closed || exit 2", "PreToolUse": "exit 2"}
    hooks = {event: [{"hooks": [{"command": command}]}] for event, command in commands.items()}
    write_files(repo, {".claude/settings.json": json.dumps({"hooks": hooks})})
    found = find_setup("claude", repo, repo)  # The built-in agent has no place of its own for hooks.
    monkeypatch.setattr(repository_trust, "find_setup", lambda *_: found)
    trust(workspace, found)
    events = []

    outage = [ModelHTTPError(408, "scripted")] * 6  # One more than the agent retries by itself.
    ended, _ = await loop(*outage, bash("ls"), until=None, hear=lambda *heard: events.append(heard[-1]))
    if any(each.no_sandbox for each in events if isinstance(each, Started)):
        pytest.skip("There is no sandbox here")
    assert [each.text for each in events if isinstance(each, Prompted)] == ["Go", "Go"]
    assert rows(ended)["Refused"] == "bash ls"

    (repo / "closed").touch()
    ended, _ = await loop(until=None)
    assert ended.headline == "Needs you: a hook of this repository held the prompt back."
