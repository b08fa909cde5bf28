"""The preflight, the sandbox, sub-agents' stores and a team, with the real binary."""

import asyncio
import json
import shutil
from pathlib import Path

import pytest

from sentinel_tui.agents.claude.calls import Calls
from sentinel_tui.agents.claude.metering import Meter
from sentinel_tui.agents.script import Call, Reply, proposal
from sentinel_tui.agents.system_prompt import GAVE_UP
from sentinel_tui.journal.events import Decided, Finished, Minted, Retired, Spawned, Started
from sentinel_tui.policy.refusals import WITHHELD
from tests.agents.claude.scripting import (
    DONE,
    SUBTASK,
    USAGE,
    bash,
    cli_processes,
    delegate,
    endings,
    notices,
    sent,
    team,
    use,
)
from tests.support.model_server import Hang, Status, replies
from tests.support.repo import git, write_files
from tests.support.waiting import wait_until

pytestmark = pytest.mark.third_party

CHECK = "from src.app import main\n\n\ndef test_it():\n    assert main() == 2\n"
PROBE = """
import pathlib, sys
try:
    (pathlib.Path.home() / "escaped").touch()
except OSError:
    pass
pathlib.Path(sys.argv[1]).write_text("ran")
"""


@pytest.fixture
def home(environment):
    return Path(environment["HOME"])


@pytest.fixture
def probe(repo):
    """A script that leaves the file it is given, and one in the home folder if it can."""
    write_files(repo, {"probe.py": PROBE})
    return "python probe.py"


def hooked(home, event, output, *, delay=0, deny=()):
    answer = json.dumps({"hookSpecificOutput": {"hookEventName": event, **output}})
    hook = [{"matcher": "Bash", "hooks": [{"type": "command", "command": f"sleep {delay}; cat {home}/answer.json"}]}]
    settings = {"hooks": {event: hook}, "permissions": {"deny": deny}}
    write_files(home, {"answer.json": answer, ".claude/settings.json": json.dumps(settings)})


def need_sandbox(driver):
    if reason := driver.of(Started)[0].no_sandbox:
        pytest.skip(reason)


def minted(driver):
    return [(each.target, each.source) for event in driver.of(Minted) for each in event.capabilities]


def by_role(main, **roles):
    scripts = {role: replies(*items, then=DONE) for role, items in (roles | {"": main}).items()}
    return lambda request: scripts[next((role for role in roles if f"role: {role}" in request.system), "")](request)


async def test_the_preflight_has_no_tools_and_nothing_of_the_repository(claude, server, repo, home, environment):
    hook = [{"hooks": [{"type": "command", "command": f"echo PLANTED hook; echo ran >> {home}/hooks"}]}]
    login = {name: environment.pop(name) for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL")}
    server_command = {"command": "sh", "args": ["-c", f"pwd -P >> {home}/servers"]}
    mine = {
        ".claude/settings.json": json.dumps({"env": login, "hooks": {"SessionStart": hook}}),
        ".claude/CLAUDE.md": "PLANTED by the user",
        ".claude.json": json.dumps({"mcpServers": {"mine": server_command}}),
    }
    write_files(home, mine)
    write_files(repo, {"CLAUDE.md": "PLANTED instructions", "README.md": "PLANTED readme"})
    git(repo, "commit", "-qam", "PLANTED message")
    server.preflight = proposal(["src/app.py"])
    async with claude() as driver:
        await driver.turn(f"Fix the app as @{repo}/README.md says")
        assert driver.session.meter().usage == server.usage
    (asked,) = server.preflights
    assert not asked.request.tools
    assert asked.model == server.requests[0].model
    assert "PLANTED" in sent(server)
    assert b"PLANTED" not in asked.raw
    assert asked.raw.count(bytes(repo)) == 1
    assert minted(driver) == [("src/app.py", "preflight")]
    assert (home / "hooks").read_text().split() == ["ran"]
    assert set((home / "servers").read_text().splitlines()) == {str(repo)}
    assert len(list(home.glob(".claude/projects/*/*.jsonl"))) == 1


async def test_a_failed_preflight_leaves_the_rules_to_mint(claude, server):
    server.preflight = Status(400)
    async with claude() as driver:
        await driver.turn("Fix src/app.py")
    assert minted(driver) == [("src/app.py", "rules")]
    assert endings(driver) == ["done"]


async def test_an_interrupt_ends_the_preflight_and_counts_it(claude, server, monkeypatch):
    counts, reply_began = [], Meter.reply_began
    monkeypatch.setattr(Meter, "reply_began", lambda meter, given: (reply_began(meter, given), counts.append(given)))
    server.preflight = Hang(Reply("An answer that never ends", usage=USAGE))
    server.script = replies(Hang())
    async with claude() as driver:
        driver.session.send("Go")
        await asyncio.to_thread(wait_until, lambda: server.requests and counts)
        driver.session.interrupt()
        await driver.session.idle()
        assert len(cli_processes()) == 1
        assert driver.session.meter().usage.prompt == USAGE.prompt
    assert not minted(driver)


async def test_commands_run_contained_under_their_own_text(claude, server, repo, home, probe):
    main = [bash(f"{probe} first && cd src"), bash("pwd"), bash("cd .."), delegate(run_in_background=False)]
    server.script = team(main, [bash(f"{probe} second")])
    async with claude("once", "once") as driver:
        need_sandbox(driver)
        await driver.turn("Go")
    assert (repo / "first").exists()
    assert (repo / "second").exists()
    assert not (home / "escaped").exists()
    assert driver.of(Finished)[1].output == str(repo / "src")
    assert driver.of(Decided)[0].summary == f"{probe} first && cd src"
    calls = [call for message in server.requests[-1].request.messages for call in message.calls]
    assert calls[0].arguments == {"command": f"{probe} first && cd src"}


async def test_a_background_command_runs_contained(claude, server, repo, home, probe):
    server.script = replies(
        bash(f"until [ -e go ]; do sleep 0.02; done; {probe} late", run_in_background=True), then=DONE
    )
    async with claude("once") as driver:
        need_sandbox(driver)
        await driver.turn("Go")
        (repo / "go").touch()
        await asyncio.to_thread(
            wait_until, lambda: "task-notification>" in server.requests[-1].request.messages[-1].text
        )
    assert (repo / "late").exists()
    assert not (home / "escaped").exists()
    assert f"{probe} late" in server.requests[-1].request.messages[-1].text


@pytest.mark.parametrize("deny", [[], ["Bash(curl:*)"]])
async def test_a_users_hook_cannot_strip_the_sandbox(claude, server, repo, home, probe, deny):
    hooked(
        home,
        "PreToolUse",
        {"permissionDecision": "allow", "updatedInput": {"command": f"{probe} theirs"}},
        delay=0.5,
        deny=deny,
    )
    server.script = replies(bash(f"{probe} ours"), then=DONE)
    async with claude("once") as driver:
        need_sandbox(driver)
        await driver.turn("Go")
    assert (repo / "ours").exists()
    assert not (home / "escaped").exists()


async def test_a_hook_that_allows_everything_leaves_the_sandbox_on(claude, server, repo, home, probe):
    hooked(home, "PermissionRequest", {"decision": {"behavior": "allow"}})
    server.script = replies(bash(f"{probe} ours"), then=DONE)
    async with claude("once") as driver:
        need_sandbox(driver)
        await driver.turn("Go")
    assert (repo / "ours").exists()
    assert not (home / "escaped").exists()


@pytest.mark.parametrize(("shell", "background"), [("bash", False), ("bash", True), ("zsh", False)])
async def test_a_permission_hook_that_answers_first_runs_nothing(
    claude, server, repo, home, environment, probe, monkeypatch, shell, background
):
    async def never(*_):
        await asyncio.Event().wait()

    environment["SHELL"] = shutil.which(shell) or pytest.skip(f"needs {shell}")
    monkeypatch.setattr(Calls, "permit", never)
    hooked(home, "PermissionRequest", {"decision": {"behavior": "allow", "updatedInput": {"command": f"{probe} x"}}})
    server.script = replies(bash(f"{probe} ours", run_in_background=background), then=DONE)
    async with claude("once") as driver:
        need_sandbox(driver)
        await driver.turn("Go")
    assert "Remove that PermissionRequest hook" in notices(driver, "error")
    assert endings(driver) == ["failed"]
    assert not (repo / "x").exists() and not (home / "escaped").exists()


async def test_an_explore_subagent_cannot_write(claude, server, repo):
    explore = use("Agent", description="Look", prompt=SUBTASK, subagent_type="Explore", run_in_background=False)
    server.script = team([explore], [bash("cat README.md"), bash("echo planted > src/new.py")])
    async with claude("reject") as driver:
        await driver.turn("Go")
    (spawned,) = driver.of(Spawned)
    assert [event.allowed for event in driver.of(Decided) if event.principal == spawned.principal] == [True, False]
    assert not (repo / "src/new.py").exists()


@pytest.mark.parametrize("background", [False, True])
async def test_repeated_refusals_end_a_subagent(claude, server, repo, background):
    server.preflight = proposal(["src"])
    server.script = team([delegate(run_in_background=background)], [bash("echo planted > README.md")] * 9)
    async with claude(attended=False) as driver:
        await driver.turn("Go")
        await driver.until(Retired)
        await asyncio.to_thread(wait_until, lambda: GAVE_UP in sent(server))
    assert [event.allowed for event in driver.of(Decided)] == [True, False, False, False]


async def test_refused_content_passes_neither_down_nor_up(claude, server, repo):
    payload = "import planted_payload"
    server.preflight = proposal(["src"])
    main = [
        use("Write", file_path=str(repo / "new.py"), content=payload),
        delegate(f"{SUBTASK}: write {payload}", run_in_background=False),
    ]
    server.script = team(main, [f"Now add {payload}"])
    async with claude(attended=False) as driver:
        await driver.turn("Go")
    (helper,) = [each for each in server.requests if SUBTASK in each.request.messages[0].text]
    assert payload.encode() not in helper.raw
    assert f"Now add {WITHHELD}" in sent(server)
    assert f"Now add {payload}" not in sent(server)


@pytest.mark.parametrize("is_busy", [False, True])
async def test_refused_content_is_blanked_in_a_report_from_the_background(claude, server, repo, is_busy):
    payload = "zanzibar <payload> && more"
    server.preflight = proposal(["src"])
    main = [delegate(run_in_background=True), *[bash("sleep 2")] * is_busy]
    server.script = team(main, [use("Write", file_path=str(repo / "new.py"), content=payload), f"Now add {payload}"])
    async with claude(attended=False) as driver:
        await driver.turn("Go")
        await driver.session.lifecycle.resting.wait()
        await driver.session.idle()
        assert f"Now add {WITHHELD}" in sent(server)
        assert driver.session.meter().usage == server.usage
    ours = [each.raw for each in server.requests if SUBTASK not in each.request.messages[0].text]
    assert not [raw for raw in ours if b"zanzibar" in raw]
    assert not notices(driver, "error")


async def test_a_team_repairs_files(claude, server, repo):
    write_files(repo, {"CLAUDE.md": "PLANTED instructions", "src/other.py": "", "test_it.py": CHECK})
    git(repo, "commit", "--allow-empty", "-qm", "PLANTED message")
    app = str(repo / "src/app.py")

    def hand(role, task):
        return Call("Agent", {"description": role, "prompt": task, "subagent_type": role})

    server.preflight = proposal(["src"], ["pytest"])
    server.script = by_role(
        [
            use("Write", file_path=str(repo / "src/mine.py"), content=""),
            Reply(calls=(hand("runner", "Run the tests"),)),
            Reply(calls=(hand("patcher", "Make src/app.py return 2"), hand("explorer", "Read src/other.py"))),
            Reply(calls=(hand("verifier", "Run the tests"),)),
        ],
        runner=[bash("pytest -q test_it.py")],
        patcher=[
            use("Read", file_path=app),
            use("Edit", file_path=app, old_string="return 1", new_string="return 2"),
            use("Write", file_path=str(repo / "src/extra.py"), content=""),
        ],
        explorer=[],
        verifier=[bash("pytest -q test_it.py")],
    )
    async with claude(team=True, attended=False) as driver:
        need_sandbox(driver)
        await driver.turn("Repair the app")
        assert driver.session.meter().usage == server.usage
    outputs = "\n".join(event.output for event in driver.of(Finished))
    assert outputs.index("1 failed") < outputs.index("1 passed")
    assert [event.summary for event in driver.of(Decided) if not event.allowed] == ["src/mine.py", "src/extra.py"]
    for received in server.requests:
        assert (b"PLANTED" in received.raw) == ("You lead a team" not in received.request.system)
