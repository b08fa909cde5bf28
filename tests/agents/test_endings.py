"""How each fault ends a turn, and what it is charged, with each agent's real program. Only the model is scripted."""

import asyncio

import pytest

from sentinel_tui.agents import turn_errors
from sentinel_tui.agents.gemini.endings import explain
from sentinel_tui.agents.protocol import AgentError, ConversationError, EndpointUnreachable, Setup
from sentinel_tui.agents.script import Reply
from sentinel_tui.spend.usage import NO_USAGE, Usage
from tests.agents.rigs.base import lacking, rig_for
from tests.support.model_server import ClosedEarly, Hang, LengthCut, ModelServer, Status
from tests.support.waiting import wait_until

LONG = Reply("Thinking it over at some length. " * 10)
OPENCODE_RETRIES = 5
FAULTS = {
    "outage": [Status(500, retry_after=0.01), Status(429, retry_after=0.01), ClosedEarly(LONG)],
    "sign in": [Status(401), Status(403)],
    "fault": [Status(400)],
    turn_errors.EMPTY: [Reply("")],
    turn_errors.CUT_OFF: [LengthCut(LONG)],
}


class Listener:
    """A host for turns that make no call. A session would restart the agent after each fault, which takes seconds."""

    def __init__(self):
        self.notices, self.charges, self.streamed = [], [], []
        self.reserved = {}

    def notify(self, text):
        self.notices.append(text)

    def stream(self, principal, text, thinking=False):
        self.streamed.append(text)

    async def reserve(self, request, model, prompt_tokens, output_tokens, **_):
        self.reserved[request] = prompt_tokens
        return output_tokens

    def used(self, request, principal, model, usage, estimated=False, extras=None):
        self.reserved.pop(request, None)
        if usage.total:
            self.charges.append((usage, estimated))

    def dropped(self, request, known=NO_USAGE, written_bytes=0):
        if request in self.reserved:
            self.charges.append((Usage(input=self.reserved.pop(request), output=written_bytes), True))

    def said(self, *_, **__):
        pass

    save_conversation = note_subscription = note_pricing = note_server = note_context = said

    def redact(self, output):
        return output

    async def has_sandbox(self):
        return False

    async def within_budget(self):
        return True


async def ending(agent, host):
    try:
        await agent.prompt("go")
    except AgentError as error:
        return "outage" if error.transient else "sign in" if "sign in" in str(error) else "fault"
    return host.notices[-1]


async def interrupt(agent, when):
    turn = asyncio.create_task(agent.prompt("go"))
    await asyncio.to_thread(wait_until, when)
    turn.cancel()
    await asyncio.wait([turn])


def close_before_last_try(server):
    """OpenCode's retries cannot be turned off, and take a minute unless a server says how long to wait."""

    def script(request):
        if len(server.requests) == OPENCODE_RETRIES:
            server.go_down()
        return Status(500, retry_after=0.01)

    server.requests.clear()
    server.script = script


@pytest.mark.third_party
@pytest.mark.parametrize("name", ["codex", "gemini", "opencode", "pi"])
async def test_each_fault_is_named_and_what_was_billed_is_counted(name, repo, environment):
    host = Listener()
    with ModelServer() as server:
        rig = rig_for(name, repo, environment, server)
        if missing := rig.kind.missing(environment):
            lacking(missing)
        rig.without_retries()
        agent = rig.kind.build(Setup(repo, repo, environment, rig.model), host)

        def serve(outcome):
            server.script = lambda request: outcome
            for record in (server.requests, host.notices, host.charges, host.streamed):
                record.clear()

        try:
            await agent.start()
            for expected, outcomes in FAULTS.items():
                for outcome in outcomes:
                    serve(outcome)
                    assert await ending(agent, host) == expected, outcome
                    billed = 0 if isinstance(outcome, Status) else len(server.requests)
                    is_estimate = isinstance(outcome, ClosedEarly)
                    assert [marked for _, marked in host.charges] == [is_estimate] * billed
            for outcome, begun in ((Hang(), server.requests), (Hang(LONG), host.streamed)):
                serve(outcome)
                await interrupt(agent, begun.__len__)
                [(usage, is_estimated)] = host.charges
                assert (usage.prompt > 0, usage.output > 0, is_estimated) == (True, bool(outcome.reply), True)
            if name == "opencode":
                close_before_last_try(server)
            else:
                server.go_down()
            with pytest.raises(EndpointUnreachable):
                await agent.prompt("go")
            assert not host.reserved
        finally:
            await agent.close()


@pytest.mark.parametrize(
    ("cause", "status", "kind", "transient"),
    [
        ("You exceeded your quota (insufficient_quota)", 429, AgentError, False),
        ("You exceeded your current quota, please check your plan", 429, AgentError, True),
        ("prompt is too long: 9 tokens > 8 maximum", 400, ConversationError, False),
    ],
)
def test_a_status_does_not_always_tell(cause, status, kind, transient):
    fault = turn_errors.failed("Agent", cause, status=status)
    assert (type(fault), fault.transient) == (kind, transient)


@pytest.mark.parametrize("finish", ["SAFETY", "RECITATION", "PROHIBITED_CONTENT", "MALFORMED_FUNCTION_CALL"])
def test_a_gemini_reply_that_was_blocked_is_named(finish):
    with pytest.raises(AgentError, match=finish) as raised:
        explain("Gemini CLI", {"finish": finish, "hasText": False, "calls": 0})
    assert not raised.value.transient
