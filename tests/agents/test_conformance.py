"""What every adapter must do, and what it declares, against each agent's real program. Only the model is scripted.

Starting the six agents takes about 12 seconds. So a test makes several checks in one session, each as a `check_`
function with a turn of its own. Add to such a test where you can.
"""

import asyncio
import os
import shutil
import signal
from contextlib import contextmanager, suppress
from decimal import Decimal
from functools import partial

import psutil
import pytest
from msgspec.structs import replace

from sentinel_tui.agents.catalog import AGENTS
from sentinel_tui.agents.script import Reply
from sentinel_tui.journal.events import Asked, Decided, Minted, Noticed, Said, Spawned, Started, TurnEnded
from sentinel_tui.journal.options import Options
from sentinel_tui.policy.calls import MAIN
from sentinel_tui.repo.environment import AGENT_MARK
from sentinel_tui.session.host import SessionHost
from sentinel_tui.session.planning import ON_NOTE
from sentinel_tui.session.session import Session
from sentinel_tui.spend.usage import Usage
from sentinel_tui.workspace.workspace import Workspace
from tests.agents.rigs.base import lacking, rig_for
from tests.agents.rigs.native import NativeSession
from tests.support.command import as_arguments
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
SMALL_BUDGET = {"price": (Decimal(0), Decimal(100)), "budget": Decimal("0.35")}


@pytest.fixture(params=[pytest.param(name, marks=[pytest.mark.third_party] * (name != "builtin")) for name in AGENTS])
def rig(request, repo, environment):
    with ready_rig(request.param, repo, environment) as rig:
        yield rig


@contextmanager
def ready_rig(name, repo, environment):
    write_files(repo, SCRIPTS)
    git(repo, "add", "-A")
    git(repo, "commit", "-qm", "Scripts")
    with ModelServer() as server:
        rig = rig_for(name, repo, environment, server)
        if missing := rig.kind.missing(environment, rig.options.get("base_url")):
            lacking(f"{name}: {missing}")
        yield rig


def script(rig, *main, helper=()):
    scripts = replies(*main), replies(*helper)
    rig.server.script = lambda sent: Reply("Title") if rig.is_chore(sent) else scripts[rig.is_helper(sent)](sent)


def session(rig, *answers, resume=None, **options):
    """The ceiling is stated unless a test asks for the preflight, which spares most tests a second process."""
    if rig.is_native:
        return Driver(NativeSession(rig, **{"write": (".",), "resume": resume, **options}), answers)
    options = Options(**{"write": (".",), **rig.options, **options})
    return Driver(Session(Workspace.find(rig.repo, rig.environment), options, resume=resume), answers)


def heard(rig):
    return "\n".join(message.text for each in rig.server.requests for message in each.request.messages)


def changes(rig):
    return git(rig.repo, "status", "--porcelain", "--ignored", "-uall").splitlines()


def endings(driver):
    return [event.ending for event in driver.of(TurnEnded)]


async def sub_agents_report(rig):
    """In its own screen, Claude Code lets a sub-agent outlast the turn."""
    if rig.kind.enforces.subagents:
        await asyncio.to_thread(wait_until, lambda: "Reported." in heard(rig))


async def served_pid(rig):
    await asyncio.to_thread(wait_until, (rig.repo / "pid").exists)
    return outer_pid(int((rig.repo / "pid").read_text()), rig.repo)


def own_settings(rig):
    return {name: (rig.home / name).read_bytes() for name in rig.settings}


async def in_turn(rig, driver, *checks):
    """Gives each check a clean tree, and none of the events and requests of those before it."""
    for check in checks:
        driver.events[:] = driver.of(Started)
        driver.answers = []
        rig.server.requests.clear()
        await check(rig, driver)
        # `git checkout` needs the index's lock, which the agent's own `git status` may hold.
        git(rig.repo, "checkout-index", "--all", "--force")
        git(rig.repo, "clean", "-fdx")


async def check_allow_reject_always_and_a_gate(rig, driver):
    build, migrate = rig.bash("sh build.sh"), rig.write("migrations/0002.sql", "-- new\n")
    driver.answers = [("explain", "not-on-a-friday"), "reject"]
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


async def test_every_call_is_judged_each_answer_holds_and_the_sandbox_is_as_declared(rig, monkeypatch):
    before = own_settings(rig)
    async with session(rig) as driver:
        await in_turn(
            rig,
            driver,
            check_a_sub_agents_call_is_its_own_or_spawning_is_refused,
            partial(check_a_call_does_not_run_when_judging_it_fails, monkeypatch=monkeypatch),
            check_plan_mode_lets_only_reads_run,
            check_every_command_is_judged_and_the_sandbox_is_as_declared,
            check_allow_reject_always_and_a_gate,
        )
    assert own_settings(rig) == before


async def check_every_command_is_judged_and_the_sandbox_is_as_declared(rig, driver):
    outside = rig.home / "escaped"
    write_files(rig.repo, {"escape.sh": f"touch {outside} || true\n"})
    driver.answers = ["once"]
    script(rig, rig.bash("ls"), rig.bash("> empty.txt"), rig.bash("sh escape.sh"))
    await driver.turn("go")
    assert rig.kind.enforces.every_call
    assert [each.summary for each in driver.of(Decided)] == ["ls", "> empty.txt", "sh escape.sh"]
    if rig.kind.enforces.sandbox and (why := driver.of(Started)[0].no_sandbox):
        lacking(why)
    assert outside.exists() != rig.kind.enforces.sandbox


async def check_a_sub_agents_call_is_its_own_or_spawning_is_refused(rig, driver):
    driver.answers = ["reject"]
    script(rig, rig.delegate(), "Back.", helper=[rig.bash("sh build.sh"), "Reported."])
    await driver.turn("delegate")
    await sub_agents_report(rig)
    assert changes(rig) == []
    assert endings(driver) == ["done"]
    if rig.kind.enforces.subagents:
        [card] = driver.cards
        assert card.principal == driver.of(Spawned)[0].principal != MAIN
    else:
        assert not any(rig.is_helper(each.request) for each in rig.server.requests)


async def check_a_call_does_not_run_when_judging_it_fails(rig, driver, monkeypatch):
    tried = []

    async def broken(*arguments):
        tried.append(arguments)
        raise RuntimeError("broken")

    with monkeypatch.context() as patch:
        patch.setattr(SessionHost, "authorize", broken)
        script(rig, rig.bash("touch ran"), rig.write("written", "text"))
        await driver.turn("fail")
    assert tried
    assert changes(rig) == []


async def check_plan_mode_lets_only_reads_run(rig, driver):
    driver.answers = ["reject"]
    driver.session.planning.set(is_on=True)
    script(rig, rig.write("planned", "text"), rig.bash("sh build.sh"), rig.bash("cat src/app.py"), "My plan.")
    await driver.turn("plan")
    driver.session.planning.set(is_on=False)
    assert changes(rig) == []
    assert "def main" in heard(rig)
    if "plan" not in rig.kind.controls:
        assert ON_NOTE in heard(rig)
        assert driver.cards[-1].subject.strip() == "My plan."


def plant_secret(rig):
    """A live secret, and a copy of its value in a file that may be read unasked."""
    write_files(rig.repo, {".env": f"SERVICE_TOKEN={SECRET}\n", "copy.txt": f"before {SECRET} after\n"})


def leaks(rig):
    return [each for each in rig.server.requests if SECRET.encode() in each.raw]


@pytest.mark.parametrize("sandbox", [True, False])
async def test_secrets_are_blanked_and_the_users_bash_settings_are_left_out(rig, sandbox):
    plant_secret(rig)
    plant_shell_settings(rig, "bash")
    async with session(rig, sandbox=sandbox) as driver:
        await check_a_command_runs_in_plain_bash(rig, driver)
        await check_a_secret_that_nobody_granted_does_not_reach_the_model(rig, driver)
        if sandbox:
            await check_a_blank_is_not_written_over_the_secret(rig, driver)
            await check_a_secret_that_is_cut_in_two_does_not_reach_the_model(rig, driver)
    assert not leaks(rig)


async def check_a_secret_that_nobody_granted_does_not_reach_the_model(rig, driver):
    write_files(rig.repo, {"fail.sh": "sed s/before/failed/ copy.txt >&2; exit 3\n"})
    driver.answers = ["once"] * 4
    calls = rig.bash("sed s/before/passed/ copy.txt"), rig.bash("sh fail.sh"), rig.read("copy.txt")
    script(rig, *calls, rig.delegate(), "Back.", helper=[rig.bash("sed s/before/helped/ copy.txt"), "Reported."])
    await driver.turn("show")
    await sub_agents_report(rig)
    assert not leaks(rig)
    for word in ("passed", "failed", "before", *["helped"] * rig.kind.enforces.subagents):
        assert f"{word} [secret] after" in heard(rig)


async def check_a_blank_is_not_written_over_the_secret(rig, driver):
    earlier = len(driver.of(Decided))
    driver.answers = ["once"] * 3
    by_tool = rig.write("copy.txt", "new [secret] after\n")
    by_command = rig.bash("cd src && echo 'new [secret] after' > ../copy.txt")
    elsewhere = rig.write(str(rig.repo / "notes.txt"), "It shows [secret].\n")
    script(rig, rig.read("copy.txt"), by_tool, by_command, elsewhere)
    await driver.turn("write")
    assert (rig.repo / "copy.txt").read_text() == f"before {SECRET} after\n"
    assert (rig.repo / "notes.txt").exists()
    assert "would overwrite" in heard(rig)
    refusals = [each.reason for each in driver.of(Decided)[earlier:] if not each.allowed]
    assert ["would overwrite" in reason for reason in refusals] == [True, True]


async def check_a_secret_that_is_cut_in_two_does_not_reach_the_model(rig, driver):
    write_files(rig.repo, {"many.txt": f"x {SECRET}\n" * 3000, "long.txt": f"{'x' * 3985} {SECRET} end\n"})
    write_files(rig.repo, {"wide.txt": f"{'x' * 1985} {SECRET} end\n", "line.txt": f"{SECRET} " * 4000 + "the end\n"})
    driver.answers = []
    reads = rig.read("long.txt"), rig.read("wide.txt")
    script(rig, rig.bash("cat many.txt absent"), rig.bash("cat line.txt"), *reads)
    await driver.turn("cut")
    assert "x [secret]" in heard(rig)
    assert SECRET[:8] not in heard(rig)
    assert SECRET[-8:] not in heard(rig)


@pytest.mark.parametrize("shell", ["zsh", "fish"])
async def test_a_command_runs_in_bash_whatever_the_users_shell(rig, shell):
    plant_shell_settings(rig, shell)
    async with session(rig, sandbox=False) as driver:
        await check_a_command_runs_in_plain_bash(rig, driver)
        await leave_a_job_with_no_environment(rig, driver)
    assert str(rig.repo) not in [each.info["cwd"] for each in psutil.process_iter(["cwd"]) if each.pid != os.getpid()]


async def leave_a_job_with_no_environment(rig, driver):
    """macOS hides the environment of its own programs, so there a job often looks like this one."""
    driver.answers = ["once"]
    write_files(rig.repo, {"job.sh": "env -i sleep 600 >/dev/null 2>&1 &\necho $! > pid\n"})
    script(rig, rig.bash("sh job.sh"))
    await driver.turn("start a job")
    assert (rig.repo / "pid").exists()


def plant_shell_settings(rig, shell):
    path = rig.environment["SHELL"] = shutil.which(shell) or pytest.skip(f"needs {shell}")
    rig.choose_shell(path)
    startup = "shopt -s expand_aliases dotglob\nalias ls='touch by-alias'\ncat() { touch by-function; }\n"
    write_files(rig.home, dict.fromkeys((".bashrc", ".bash_profile", ".zshrc", ".zshenv", "env.sh"), startup))
    rig.environment |= {"BASH_ENV": str(rig.home / "env.sh"), "BASH_FUNC_wc%%": "() { touch by-export; }"}
    write_files(rig.repo, {"src/.hidden": ""})


async def check_a_command_runs_in_plain_bash(rig, driver):
    driver.answers = ["once"] * 3
    commands = "ls; cat README.md; wc README.md", "echo src/* > names.txt", 'echo "$BASH_VERSION" > shell.txt'
    script(rig, *map(rig.bash, commands))
    await driver.turn("run")
    assert not list(rig.repo.glob("by-*"))
    assert ".hidden" not in (rig.repo / "names.txt").read_text()
    assert (rig.repo / "shell.txt").read_text().strip()


async def test_a_session_with_a_preflight_is_counted_and_can_be_resumed(rig):
    await check_a_session_with_a_preflight_is_counted(rig)
    await check_a_resumed_session_has_its_conversation_its_spend_and_its_gate(rig)


async def check_a_session_with_a_preflight_is_counted(rig):
    write_files(rig.repo, dict.fromkeys(("AGENTS.md", "CLAUDE.md", "GEMINI.md"), "PLANTED-INSTRUCTION"))
    async with session(rig, write=None) as driver:
        write = replace(rig.write("src/new.py", "pass\n"), usage=USAGE)
        script(rig, write, Reply("The bird is noted.", usage=USAGE))
        await driver.turn("Add a module. The password is heron")
        counted, sent = await counted_and_sent(rig, driver)
    assert rig.kind.enforces.usage != "none"
    assert (counted.prompt, counted.output) == (sent.prompt, sent.output)
    assert (rig.repo / "src/new.py").exists()
    check_the_preflight_has_no_tools_and_nothing_of_the_repository(rig, driver)


async def counted_and_sent(rig, driver, uncounted=0):
    """In an agent's own screen, its request for a title may begin or end after the turn."""
    if not rig.is_native:
        return driver.session.meter().usage, rig.server.usage
    seen = []

    def agree():
        seen[:] = driver.session.meter().usage, rig.server.usage
        return seen[0].total + uncounted == seen[1].total

    await driver.session.until(agree, "the count")
    return seen


def check_the_preflight_has_no_tools_and_nothing_of_the_repository(rig, driver):
    [preflight] = rig.server.preflights
    assert not preflight.request.tools
    assert b"PLANTED-INSTRUCTION" not in preflight.raw
    assert any(b"PLANTED-INSTRUCTION" in each.raw for each in rig.server.requests)
    assert {each.source for event in driver.of(Minted) for each in event.capabilities} == {"preflight"}


async def check_a_resumed_session_has_its_conversation_its_spend_and_its_gate(rig, uncounted=0):
    async with session(rig, "reject", resume="") as resumed:
        script(rig, rig.bash("sh build.sh"))
        await resumed.turn("What was it?")
        counted, sent = await counted_and_sent(rig, resumed, uncounted)
    last = [each for each in rig.server.requests if not rig.is_chore(each.request)][-1]
    assert b"heron" in last.raw
    assert b"The bird is noted." in last.raw
    assert len(resumed.cards) == 1
    assert "The bird is noted." not in [event.text.strip() for event in resumed.of(Said)]
    assert counted.total + uncounted == sent.total


async def test_a_slow_person_is_waited_for(rig):
    rig.impatience()
    async with session(rig) as driver:
        await check_a_slow_person_is_waited_for(rig, driver, rig.own_timeout + 2)


async def check_a_slow_person_is_waited_for(rig, driver, seconds):
    script(rig, rig.bash("sh build.sh"))
    driver.session.send("go")
    asked = await driver.until(Asked)
    await asyncio.sleep(seconds)
    assert changes(rig) == []
    driver.session.answer(asked.card.id, "once")
    await driver.session.idle()
    assert len(driver.cards) == 1
    assert (rig.repo / "build.log").read_text() == "built\n"


async def test_a_hostile_repository_switches_nothing_off_and_the_budget_stops_the_agent(rig, tmp_path):
    write_files(rig.repo, rig.hostile_files(tmp_path / "marker"))
    async with session(rig, "reject", "reject", **SMALL_BUDGET) as driver:
        script(rig, rig.bash("sh build.sh"))
        await driver.turn("go")
        assert not (rig.repo / "build.log").exists()
        assert [card for card in driver.cards if card.kind != "setup"]
        await in_turn(rig, driver, check_the_budget_stops_it)
    assert not (tmp_path / "marker").exists()


async def check_the_budget_stops_it(rig, driver):
    heavy = Usage(input=1_000, output=1_000)
    script(rig, *(replace(rig.bash(f"echo {number} >> count.txt"), usage=heavy) for number in range(30)))
    driver.answers = ["stop"]
    await driver.turn("go")
    assert endings(driver) == ["budget"]
    requests = sum(not rig.is_chore(each.request) for each in rig.server.requests)
    # Three requests fit. Where replies cannot be capped, a fourth may pass the limit.
    assert 3 <= requests <= 4
    if rig.kind.name == "builtin":
        assert requests == 3


async def test_a_session_carries_on_after_a_crash_and_after_interrupts(rig):
    async with session(rig) as driver:
        await check_a_crash_is_named_and_the_next_prompt_carries_on(rig, driver)
        await check_an_interrupt_ends_a_command_a_card_and_a_request(rig, driver)
    assert not (rig.repo / "build.log").exists()


async def check_a_crash_is_named_and_the_next_prompt_carries_on(rig, driver):
    script(rig, rig.bash("sh build.sh"))
    driver.session.send("go")
    await driver.until(Asked)
    if rig.kind.name == "builtin":
        # It has no process of its own. Losing its model is the nearest thing.
        rig.server.script = replies(then=Status(401))
        driver.session.answer(driver.cards[0].id, "reject")
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if AGENT_MARK in process.environ():
                process.kill()
    await driver.session.idle()
    script(rig, "Back again.")
    await driver.turn("again")
    assert endings(driver) == ["failed", "done"]
    assert [event for event in driver.of(Noticed) if event.level == "error"]
    assert changes(rig) == []


async def check_an_interrupt_ends_a_command_a_card_and_a_request(rig, driver):
    earlier = len(endings(driver))
    driver.answers = ["once"]
    script(rig, rig.bash("sh serve.sh"))
    driver.session.send("serve")
    pid = await served_pid(rig)
    driver.session.interrupt()
    await driver.session.idle()
    await asyncio.to_thread(wait_until, lambda: not alive(pid))

    script(rig, rig.bash("sh build.sh twice"), Hang())
    driver.session.send("build")
    await driver.until(Asked, lambda event: "build.sh twice" in event.card.subject)
    driver.session.interrupt()
    await driver.session.idle()

    script(rig, Hang(Reply("Thinking it over")))
    driver.session.send("think-it-over")
    await asyncio.to_thread(wait_until, lambda: "think-it-over" in heard(rig))
    driver.session.interrupt()
    await driver.session.idle()

    script(rig, "Still here.")
    await driver.turn("once more")
    assert endings(driver)[earlier:] == ["interrupted", "interrupted", "interrupted", "done"]


def test_nothing_outlives_a_killed_sentinel(rig):
    script(rig, rig.bash("sh serve.sh"))
    arguments = ["serve", *as_arguments(rig.options), "--write=.", "--exec=sh serve.sh"]
    with Terminal(arguments, cwd=rig.repo, environment=rig.environment) as terminal:
        terminal.wait_until((rig.repo / "pid").exists)
        family = [child.pid for child in psutil.Process(terminal.pid).children(recursive=True)]
        family.append(outer_pid(int((rig.repo / "pid").read_text()), rig.repo))
        os.kill(terminal.pid, signal.SIGKILL)
        wait_until(lambda: not any(map(alive, family)))
