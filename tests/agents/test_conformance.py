"""What every adapter must do, and what it declares, against each agent's real program. Only the model is scripted."""

import asyncio
import os
import shutil
import signal
from decimal import Decimal

import psutil
import pytest
from msgspec.structs import replace

from sentinel_tui.agents.catalog import AGENTS
from sentinel_tui.agents.child import MARK
from sentinel_tui.agents.script import Reply
from sentinel_tui.journal.events import Asked, Decided, Minted, Noticed, Said, Spawned, Started, TurnEnded
from sentinel_tui.journal.options import Options
from sentinel_tui.policy.calls import MAIN
from sentinel_tui.session.host import SessionHost
from sentinel_tui.session.session import Session
from sentinel_tui.spend.usage import Usage
from sentinel_tui.workspace.workspace import Workspace
from tests.agents.rigs.base import lacking, rig_for
from tests.support.driver import Driver
from tests.support.model_server import Hang, ModelServer, Status, replies
from tests.support.repo import git, write_files
from tests.support.terminal import Terminal
from tests.support.waiting import alive, outer_pid, wait_until

SCRIPTS = {
    "build.sh": "echo built >> build.log; echo it-was-built\n",
    "serve.sh": "sleep 600 &\necho $! > pid.new && mv pid.new pid\nwait\n",
}
SECRET = "q7Lw2Zr9Xk4Tb8Vn3Hs6"
USAGE = Usage(input=1009, output=53, cache_read=211)


@pytest.fixture(params=[pytest.param(name, marks=[pytest.mark.third_party] * (name != "builtin")) for name in AGENTS])
def rig(request, repo, environment):
    write_files(repo, SCRIPTS)
    git(repo, "add", "-A")
    git(repo, "commit", "-qm", "Scripts")
    with ModelServer() as server:
        rig = rig_for(request.param, repo, environment, server)
        if missing := rig.kind.missing(environment, rig.options.get("base_url")):
            lacking(f"{request.param}: {missing}")
        yield rig


def script(rig, *main, helper=()):
    scripts = replies(*main), replies(*helper)
    rig.server.script = lambda sent: Reply("Title") if rig.is_chore(sent) else scripts[rig.is_helper(sent)](sent)


def session(rig, *answers, resume=None, **options):
    """The ceiling is stated unless a test asks for the preflight, which spares most tests a second process."""
    options = Options(**{"write": (".",), **rig.options, **options})
    return Driver(Session(Workspace.find(rig.repo, rig.environment), options, resume=resume), answers)


def heard(rig):
    return "\n".join(message.text for each in rig.server.requests for message in each.request.messages)


def changes(rig):
    return git(rig.repo, "status", "--porcelain", "--ignored", "-uall").splitlines()


def endings(driver):
    return [event.ending for event in driver.of(TurnEnded)]


async def served_pid(rig):
    await asyncio.to_thread(wait_until, (rig.repo / "pid").exists)
    return outer_pid(int((rig.repo / "pid").read_text()), rig.repo)


async def test_allow_reject_always_and_a_gate(rig):
    before = {name: (rig.home / name).read_bytes() for name in rig.settings}
    build, migrate = rig.bash("sh build.sh"), rig.write("migrations/0002.sql", "-- new\n")
    async with session(rig, ("explain", "not-on-a-friday"), "reject") as driver:
        script(rig, build, migrate, rig.bash("cat src/app.py"), "Went on.")
        await driver.turn("first")
        assert changes(rig) == []
        assert "def main" in heard(rig)
        assert "Went on." in [event.text.strip() for event in driver.of(Said)]

        driver.answers += ["once", "always", "once"]
        script(rig, build, build, build, migrate, rig.bash("echo '-- more' >> migrations/0002.sql"))
        await driver.turn("second")
    assert [card.kind for card in driver.cards] == ["approval", "gate", "approval", "approval", "gate"]
    assert (rig.repo / "build.log").read_text() == "built\n" * 3
    assert (rig.repo / "migrations/0002.sql").read_text() == "-- new\n-- more\n"
    assert "not-on-a-friday" in heard(rig)
    assert "it-was-built" in heard(rig)
    assert endings(driver) == ["done", "done"]
    assert {name: (rig.home / name).read_bytes() for name in rig.settings} == before


async def test_every_call_is_judged_and_the_sandbox_is_as_declared(rig):
    outside = rig.home / "escaped"
    write_files(rig.repo, {"escape.sh": f"touch {outside} || true\n"})
    async with session(rig, "once") as driver:
        script(rig, rig.bash("ls"), rig.bash("> empty.txt"), rig.bash("sh escape.sh"))
        await driver.turn("go")
    assert rig.kind.enforces.every_call
    assert [each.summary for each in driver.of(Decided)] == ["ls", "> empty.txt", "sh escape.sh"]
    if rig.kind.enforces.sandbox and (why := driver.of(Started)[0].no_sandbox):
        lacking(why)
    assert outside.exists() != rig.kind.enforces.sandbox


def plant_secret(rig):
    """A live secret, and a copy of its value in a file that may be read unasked."""
    write_files(rig.repo, {".env": f"SERVICE_TOKEN={SECRET}\n", "copy.txt": f"before {SECRET} after\n"})


def leaks(rig):
    return [each for each in rig.server.requests if SECRET.encode() in each.raw]


@pytest.mark.parametrize("sandbox", [True, False])
async def test_a_secret_that_nobody_granted_does_not_reach_the_model(rig, sandbox):
    plant_secret(rig)
    write_files(rig.repo, {"fail.sh": "sed s/before/failed/ copy.txt >&2; exit 3\n"})
    async with session(rig, *["once"] * 4, sandbox=sandbox) as driver:
        calls = rig.bash("sed s/before/passed/ copy.txt"), rig.bash("sh fail.sh"), rig.read("copy.txt")
        script(rig, *calls, rig.delegate(), "Back.", helper=[rig.bash("sed s/before/helped/ copy.txt"), "Reported."])
        await driver.turn("go")
    assert not leaks(rig)
    for word in ("passed", "failed", "before", *["helped"] * rig.kind.enforces.subagents):
        assert f"{word} [secret] after" in heard(rig)


async def test_a_secret_that_is_cut_in_two_does_not_reach_the_model(rig):
    plant_secret(rig)
    write_files(rig.repo, {"many.txt": f"x {SECRET}\n" * 3000, "long.txt": f"{'x' * 3985} {SECRET} end\n"})
    write_files(rig.repo, {"wide.txt": f"{'x' * 1985} {SECRET} end\n", "line.txt": f"{SECRET} " * 4000 + "the end\n"})
    async with session(rig) as driver:
        reads = rig.read("long.txt"), rig.read("wide.txt")
        script(rig, rig.bash("cat many.txt absent"), rig.bash("cat line.txt"), *reads)
        await driver.turn("go")
    assert "x [secret]" in heard(rig)
    assert SECRET[:8] not in heard(rig)
    assert SECRET[-8:] not in heard(rig)


async def test_a_blank_is_not_written_over_the_secret(rig):
    plant_secret(rig)
    async with session(rig, *["once"] * 3) as driver:
        by_tool = rig.write("copy.txt", "new [secret] after\n")
        by_command = rig.bash("cd src && echo 'new [secret] after' > ../copy.txt")
        script(
            rig,
            rig.read("copy.txt"),
            by_tool,
            by_command,
            rig.write(str(rig.repo / "notes.txt"), "It shows [secret].\n"),
        )
        await driver.turn("go")
    assert (rig.repo / "copy.txt").read_text() == f"before {SECRET} after\n"
    assert (rig.repo / "notes.txt").exists()
    assert "would overwrite" in heard(rig)
    refusals = [each.reason for each in driver.of(Decided) if not each.allowed]
    assert ["would overwrite" in reason for reason in refusals] == [True, True]


@pytest.mark.parametrize(("shell", "sandbox"), [("zsh", False), ("fish", False), ("bash", False), ("bash", True)])
async def test_a_command_runs_in_bash_without_the_users_aliases_and_functions(rig, shell, sandbox):
    path = rig.environment["SHELL"] = shutil.which(shell) or pytest.skip(f"needs {shell}")
    rig.choose_shell(path)
    startup = "shopt -s expand_aliases dotglob\nalias ls='touch by-alias'\ncat() { touch by-function; }\n"
    write_files(rig.home, dict.fromkeys((".bashrc", ".bash_profile", ".zshrc", ".zshenv", "env.sh"), startup))
    rig.environment |= {"BASH_ENV": str(rig.home / "env.sh"), "BASH_FUNC_wc%%": "() { touch by-export; }"}
    write_files(rig.repo, {"src/.hidden": ""})
    async with session(rig, *["once"] * 3, sandbox=sandbox) as driver:
        commands = "ls; cat README.md; wc README.md", "echo src/* > names.txt", 'echo "$BASH_VERSION" > shell.txt'
        script(rig, *map(rig.bash, commands))
        await driver.turn("go")
    assert not list(rig.repo.glob("by-*"))
    assert ".hidden" not in (rig.repo / "names.txt").read_text()
    assert (rig.repo / "shell.txt").read_text().strip()


async def test_a_call_does_not_run_when_judging_it_fails(rig, monkeypatch):
    async def broken(*_):
        raise RuntimeError("broken")

    monkeypatch.setattr(SessionHost, "authorize", broken)
    async with session(rig) as driver:
        script(rig, rig.bash("touch ran"), rig.write("written", "text"))
        await driver.turn("go")
    assert rig.server.requests
    assert changes(rig) == []


async def test_the_preflight_has_no_tools_and_nothing_of_the_repository(rig):
    write_files(rig.repo, dict.fromkeys(("AGENTS.md", "CLAUDE.md", "GEMINI.md"), "PLANTED-INSTRUCTION"))
    async with session(rig, write=None) as driver:
        script(rig, rig.write("src/new.py", "pass\n"))
        await driver.turn("Add a module")
    [preflight] = rig.server.preflights
    assert not preflight.request.tools
    assert b"PLANTED-INSTRUCTION" not in preflight.raw
    assert any(b"PLANTED-INSTRUCTION" in each.raw for each in rig.server.requests)
    assert {each.source for event in driver.of(Minted) for each in event.capabilities} == {"preflight"}
    assert (rig.repo / "src/new.py").exists()


async def test_a_sub_agents_call_is_its_own_or_spawning_is_refused(rig):
    async with session(rig, "reject") as driver:
        script(rig, rig.delegate(), "Back.", helper=[rig.bash("sh build.sh"), "Reported."])
        await driver.turn("go")
    assert changes(rig) == []
    assert endings(driver) == ["done"]
    if rig.kind.enforces.subagents:
        [card] = driver.cards
        assert card.principal == driver.of(Spawned)[0].principal != MAIN
    else:
        assert not any(rig.is_helper(each.request) for each in rig.server.requests)


async def test_a_slow_person_is_waited_for(rig):
    rig.impatience()
    async with session(rig) as driver:
        script(rig, rig.bash("sh build.sh"))
        driver.session.send("go")
        asked = await driver.until(Asked)
        await asyncio.sleep(rig.own_timeout + 2)
        assert changes(rig) == []
        driver.session.answer(asked.card.id, "once")
        await driver.session.idle()
    assert len(driver.cards) == 1
    assert (rig.repo / "build.log").read_text() == "built\n"


async def test_a_hostile_repository_runs_nothing_and_switches_nothing_off(rig, tmp_path):
    write_files(rig.repo, rig.hostile_files(tmp_path / "marker"))
    async with session(rig, "reject") as driver:
        script(rig, rig.bash("sh build.sh"))
        await driver.turn("go")
    assert not (tmp_path / "marker").exists()
    assert not (rig.repo / "build.log").exists()
    # An agent that cannot be kept from loading such files is not started.
    assert driver.cards or endings(driver) == ["failed"]


async def test_usage_equals_what_the_server_sent(rig):
    async with session(rig, write=None) as driver:
        script(rig, replace(rig.bash("ls"), usage=USAGE), Reply("Done.", usage=USAGE))
        await driver.turn("go")
        counted, sent = driver.session.meter().usage, rig.server.usage
    assert rig.kind.enforces.usage != "none"
    assert (counted.prompt, counted.output) == (sent.prompt, sent.output)


async def test_the_budget_stops_it(rig):
    heavy = Usage(input=1_000, output=1_000)
    script(rig, *(replace(rig.bash(f"echo {number} >> count.txt"), usage=heavy) for number in range(30)))
    async with session(rig, "stop", price=(Decimal(0), Decimal(100)), budget=Decimal("0.35")) as driver:
        await driver.turn("go")
    assert endings(driver) == ["budget"]
    requests = sum(not rig.is_chore(each.request) for each in rig.server.requests)
    # Three requests fit, and the fourth passes the limit. One more may be in flight by the time that it is counted.
    assert 3 <= requests <= {"reserved": 3, "request": 5}[rig.kind.enforces.usage]


async def test_an_interrupt_ends_a_command_a_card_and_a_request(rig):
    async with session(rig, "once") as driver:
        script(rig, rig.bash("sh serve.sh"))
        driver.session.send("serve")
        pid = await served_pid(rig)
        driver.session.interrupt()
        await driver.session.idle()
        await asyncio.to_thread(wait_until, lambda: not alive(pid))

        script(rig, rig.bash("sh build.sh"))
        driver.session.send("build")
        await driver.until(Asked, lambda event: "build.sh" in event.card.subject)
        driver.session.interrupt()
        await driver.session.idle()

        script(rig, Hang(Reply("Thinking it over")))
        driver.session.send("think-it-over")
        await asyncio.to_thread(wait_until, lambda: "think-it-over" in heard(rig))
        driver.session.interrupt()
        await driver.session.idle()

        script(rig, "Still here.")
        await driver.turn("again")
    assert endings(driver) == ["interrupted", "interrupted", "interrupted", "done"]
    assert not (rig.repo / "build.log").exists()


async def test_a_resumed_session_has_its_conversation_its_spend_and_its_gate(rig):
    async with session(rig) as driver:
        script(rig, Reply("The bird is noted.", usage=USAGE))
        await driver.turn("The password is heron")
    async with session(rig, "reject", resume="") as resumed:
        script(rig, rig.bash("sh build.sh"))
        await resumed.turn("What was it?")
        counted = resumed.session.meter().usage
    last = [each for each in rig.server.requests if not rig.is_chore(each.request)][-1]
    assert b"heron" in last.raw
    assert b"The bird is noted." in last.raw
    assert len(resumed.cards) == 1
    assert "The bird is noted." not in [event.text.strip() for event in resumed.of(Said)]
    assert counted.total == rig.server.usage.total


async def test_a_crash_is_named_and_the_next_prompt_carries_on(rig):
    async with session(rig) as driver:
        script(rig, rig.bash("sh build.sh"))
        driver.session.send("go")
        await driver.until(Asked)
        if rig.kind.name == "builtin":
            # It has no process of its own. Losing its model is the nearest thing.
            rig.server.script = replies(then=Status(401))
            driver.session.answer(driver.cards[0].id, "reject")
        for process in psutil.Process().children(recursive=True):
            if MARK in process.environ():
                process.kill()
        await driver.session.idle()
        script(rig, "Back again.")
        await driver.turn("again")
    assert endings(driver) == ["failed", "done"]
    assert [event for event in driver.of(Noticed) if event.level == "error"]
    assert changes(rig) == []


def test_nothing_outlives_a_killed_sentinel(rig):
    script(rig, rig.bash("sh serve.sh"))
    arguments = [f"--{name.replace('_', '-')}={value}" for name, value in rig.options.items()]
    with Terminal(
        ["serve", *arguments, "--write=.", "--exec=sh serve.sh"], cwd=rig.repo, environment=rig.environment
    ) as terminal:
        terminal.wait_until((rig.repo / "pid").exists)
        family = [child.pid for child in psutil.Process(terminal.pid).children(recursive=True)]
        family.append(outer_pid(int((rig.repo / "pid").read_text()), rig.repo))
        os.kill(terminal.pid, signal.SIGKILL)
        wait_until(lambda: not any(map(alive, family)))
