"""The preflight, a team, and what passes between principals."""

from sentinel_tui.agents.script import Call, Reply, proposal
from sentinel_tui.agents.system_prompt import GAVE_UP
from sentinel_tui.journal.events import Decided, Minted, Spawned
from sentinel_tui.policy.refusals import WITHHELD
from tests.support.command import run_sentinel
from tests.support.driver import write
from tests.support.model_server import replies
from tests.support.repo import write_files

PLANTED = {"AGENTS.md": "PLANTED order", ".agents/skills/a/SKILL.md": "---\ndescription: PLANTED skill\n---\n"}


def plant(repo, environment):
    write_files(repo, PLANTED)
    assert run_sentinel(repo, environment, "trust", "--yes").returncode == 0


def patch(task):
    return Reply(calls=(Call("subagent", {"role": "patcher", "task": task}),))


def pair(main, patcher):
    scripts = replies(*main), replies(*patcher)
    return lambda request: scripts["Your role: patcher" in request.system](request)


async def test_the_preflight_has_no_tools_and_no_file_content(served, server, provider, repo, environment):
    plant(repo, environment)
    server.preflight = proposal(["src"])
    async with served(provider) as driver:
        await driver.turn("Fix the app")
        assert driver.session.meter().usage == server.usage
    (asked,) = server.preflights
    assert not asked.request.tools
    assert b"PLANTED" not in asked.raw
    assert [each.target for event in driver.of(Minted) for each in event.capabilities] == ["src"]
    assert b"- patcher: " in server.requests[0].raw


async def test_only_a_teams_subagents_get_the_repositorys_instructions(served, server, repo, environment):
    plant(repo, environment)
    server.script = pair([patch("Fix src/app.py")], [write("src/app.py", "fixed\n")])
    async with served("server", team=True) as driver:
        await driver.turn("Fix the app")
    assert (repo / "src/app.py").read_text() == "fixed\n"
    for planted in (b"PLANTED order", b"PLANTED skill"):
        assert [planted in received.raw for received in server.requests] == [False, True, True, False]


async def test_refused_content_passes_neither_down_nor_up(served, server):
    payload = "import planted_payload"
    server.script = pair([write("new.py", payload), patch(f"Add {payload}")], [f"Now add {payload}"])
    async with served("server", team=True, attended=False) as driver:
        await driver.turn("Fix the app")
    assert driver.of(Spawned)[0].task == server.requests[2].request.messages[0].text == f"Add {WITHHELD}"
    assert server.requests[-1].request.messages[-1].text == f"Now add {WITHHELD}"


async def test_repeated_refusals_end_a_subagent_and_not_the_turn(served, server):
    server.script = pair([patch("Fix src/app.py")], [write("README.md")] * 9)
    async with served("server", team=True, attended=False) as driver:
        await driver.turn("Fix the app")
    assert [event.allowed for event in driver.of(Decided)] == [True, False, False, False]
    assert server.requests[-1].request.messages[-1].text.startswith(GAVE_UP)
