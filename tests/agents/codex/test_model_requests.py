"""Codex's requests wait for their reservations. It is the real program, and only the model is scripted."""

import asyncio
from decimal import Decimal
from time import time

import pytest
from msgspec.structs import replace

from sentinel_tui.agents.codex import relay
from sentinel_tui.agents.codex.relay import Relay
from sentinel_tui.agents.protocol import AgentError, BudgetReached, PlanLimitReached, Setup
from sentinel_tui.agents.script import Reply
from sentinel_tui.journal.events import Asked
from sentinel_tui.session.host import SessionHost
from sentinel_tui.spend.plan import PlanWindow
from sentinel_tui.spend.usage import Usage
from sentinel_tui.workspace.spend_report import read_report
from sentinel_tui.workspace.workspace import Workspace
from tests.agents.rigs.base import use
from tests.agents.test_conformance import endings, script, session
from tests.agents.test_own_containment import configure_codex
from tests.support.model_server import Dropped, Status
from tests.support.repo import write_files
from tests.support.wire import responses

pytestmark = pytest.mark.third_party


class Recorder:
    """A host that admits `room` more requests, and then does what `at_limit` says."""

    def __init__(self, server):
        self.server = server
        self.room = 100
        self.at_limit = BudgetReached
        self.is_holding = asyncio.Event()
        self.reserved, self.charged, self.windows, self.tier = {}, {}, [], None

    async def reserve(self, request, model, prompt_tokens, output_tokens, principal, can_cap):
        assert len(self.server.requests + self.server.preflights) == len(self.reserved)
        if not self.room:
            self.is_holding.set()
            if self.at_limit:
                raise self.at_limit
            await asyncio.Event().wait()
        self.room -= 1
        self.reserved[request] = prompt_tokens

    def used(self, request, principal, model, usage):
        self.charged[request] = usage

    def dropped(self, request, written_bytes):
        self.charged[request] = "dropped"

    def failed_call(self, call, error):
        pass

    def note_context(self, used, window):
        pass

    def note_pricing(self, tier):
        self.tier = tier

    def note_plan_windows(self, windows):
        self.windows = windows

    def said(self, *_, **__):
        pass

    notify = stream = save_conversation = said

    def redact(self, output):
        return output

    async def has_sandbox(self):
        return True


@pytest.fixture
async def started(rig):
    configure_codex(rig, 'service_tier = "fast"\nmodel_auto_compact_token_limit = 50000')
    host = Recorder(rig.server)
    agent = rig.kind.build(Setup(rig.repo, rig.repo, rig.environment, rig.model), host)
    yield rig, agent, host
    await agent.close()


async def test_every_request_is_reserved_before_it_is_sent(started, monkeypatch):
    rig, agent, host = started
    await agent.start()
    await check_retries_and_compaction_are_reserved(rig, agent, host)
    await check_a_long_prompt_is_within_its_bound(rig, agent, host)
    await check_a_refused_or_interrupted_request_is_not_sent(rig, agent, host)
    await check_a_used_up_plan_says_when_it_resets(rig, agent, host, monkeypatch)
    await check_the_preflight_is_held_too(rig, agent, host)
    await check_codex_is_killed_when_a_held_request_loses_sentinel(rig, agent, host)
    assert len(rig.server.requests + rig.server.preflights) == len(host.reserved)
    assert host.charged.keys() == host.reserved.keys()


async def check_retries_and_compaction_are_reserved(rig, agent, host):
    full, summary = Usage(input=60_000, output=7), Usage(input=60_100, output=9)
    last = Usage(input=7_000, output=3, cache_read=500)
    call = replace(use("no_such_tool"), usage=full)
    script(
        rig, Status(500), Status(503), Dropped(), call, Reply("A summary.", usage=summary), Reply("Done.", usage=last)
    )
    await agent.prompt("go")
    assert list(host.charged.values()) == [Usage(), Usage(), "dropped", full, summary, last]
    *_, compaction, after = host.reserved.values()
    assert compaction > summary.prompt > after
    assert host.tier == rig.server.requests[0].body["service_tier"] == "priority"


async def check_a_long_prompt_is_within_its_bound(rig, agent, host):
    script(rig, "Read.")
    await agent.prompt("x " * 20_000)
    assert list(host.reserved.values())[-1] > 47_500


async def check_a_refused_or_interrupted_request_is_not_sent(rig, agent, host):
    host.room = 0
    with pytest.raises(BudgetReached):
        await agent.prompt("refused")
    host.at_limit = None
    host.is_holding.clear()
    turn = asyncio.create_task(agent.prompt("held"))
    await host.is_holding.wait()
    turn.cancel()
    await asyncio.wait([turn])
    host.room = 1
    await agent.prompt("admitted")


async def check_a_used_up_plan_says_when_it_resets(rig, agent, host, monkeypatch):
    reset = int(time()) + 600
    monkeypatch.setattr(responses, "error", lambda *_: {"error": {"type": "usage_limit_reached", "resets_at": reset}})
    host.room = 2
    script(rig, Status(429))
    with pytest.raises(PlanLimitReached) as raised:
        await agent.prompt("go")
    assert reset <= raised.value.resets_at <= reset + 60

    window = {"used-percent": "100", "window-minutes": "300", "reset-at": str(reset)}
    script(rig, Status(429, headers={f"x-codex-primary-{name}": value for name, value in window.items()}))
    with pytest.raises(PlanLimitReached) as raised:
        await agent.prompt("go")
    assert raised.value.resets_at == reset
    assert host.windows == [PlanWindow("5-hour", 1, reset)]


async def check_the_preflight_is_held_too(rig, agent, host):
    host.room, host.at_limit = 0, BudgetReached
    with pytest.raises(BudgetReached):
        await agent.complete("Answer.", "A question")


async def check_codex_is_killed_when_a_held_request_loses_sentinel(rig, agent, host):
    host.at_limit = None
    host.is_holding.clear()
    turn = asyncio.create_task(agent.prompt("held"))
    await host.is_holding.wait()
    await agent._hooks._request_relay.close()
    with pytest.raises(AgentError, match="signal 9"):
        await turn


async def test_a_request_hook_that_runs_out_of_time_kills_codex(started, monkeypatch):
    rig, agent, host = started
    monkeypatch.setattr(relay, "_CLIENT", relay._CLIENT.replace(str(relay.MAX_WAIT - 60), "1"))
    host.room, host.at_limit = 0, None
    await agent.start()
    with pytest.raises(AgentError, match="signal 9"):
        await agent.prompt("go")
    assert not rig.server.requests


async def test_a_request_hook_that_fails_ends_codex(started, monkeypatch):
    async def broken(self):
        return "exit 1"

    _, agent, _ = started
    monkeypatch.setattr(Relay, "open_for_requests", broken)
    await agent.start()
    with pytest.raises(AgentError, match="hook that holds"):
        await agent.prompt("go")


async def test_the_fast_tier_is_priced_and_a_tools_output_is_reserved(started, monkeypatch):
    rig, _, _ = started
    bounds, reserve = [], SessionHost.reserve

    async def watched(self, request, model, prompt_tokens, *arguments, **options):
        bounds.append(prompt_tokens)
        return await reserve(self, request, model, prompt_tokens, *arguments, **options)

    monkeypatch.setattr(SessionHost, "reserve", watched)
    write_files(rig.repo, {"long.txt": "a b c d e\n" * 2_000})
    usage = Usage(input=10_000, output=1_000)
    script(rig, replace(rig.read("long.txt"), usage=usage), Reply("Read.", usage=usage))
    async with session(rig) as driver:
        await driver.turn("go")
    assert bounds[1] > usage.total + 20_000
    spent = read_report(Workspace.find(rig.repo, rig.environment).journal_file, "session").total.known_cost
    # The standard tier would come to $0.16.
    assert spent == Decimal("0.40")


async def test_a_request_waits_for_the_budget_card_and_goes_once_the_limit_is_raised(started):
    rig, _, _ = started
    script(rig, replace(use("no_such_tool"), usage=Usage(input=1_000, output=4_000)), "Went on.")
    async with session(rig, price=(Decimal(0), Decimal(100)), budget=Decimal("0.35")) as driver:
        driver.session.send("go")
        asked = await driver.until(Asked)
        await asyncio.sleep(0.3)
        assert len(rig.server.requests) == 1
        driver.session.answer(asked.card.id, "raise")
        await driver.session.idle()
    assert len(rig.server.requests) == 2
    assert endings(driver) == ["done"]
