"""What the providers and their libraries do beyond a plain reply, through a real session."""

import json
import socket
from contextlib import ExitStack

import pytest

from sentinel_tui.agents.builtin import providers
from sentinel_tui.agents.script import Reply
from sentinel_tui.journal.events import Called, Said
from sentinel_tui.spend.limits import TOKENS
from sentinel_tui.spend.open_requests import TOKENS_A_SECOND
from sentinel_tui.spend.usage import Usage
from tests.agents.builtin.test_client import WRITE, endings, notices
from tests.support.model_server import Hang, ModelServer, Reworded, Status, replies

STATED = {"write": (".",)}
"""A stated ceiling has no preflight."""
COUNTED = Reply("Counted.", usage=Usage(input=100, output=50))
REFUSALS = {
    "anthropic": ('"end_turn"', '"refusal"'),
    "openai": ('"incomplete_details": null', '"incomplete_details": {"reason": "content_filter"}'),
    "google": ('"STOP"', '"SAFETY"'),
    "server": ('"stop"', '"content_filter"'),
}


def swapped(old, new, reply=COUNTED):
    return Reworded(lambda text: text.replace(old, new), reply)


def with_usage(counts, *, in_every_chunk=False):
    def change(text):
        if "{" not in text or not (in_every_chunk or '"usage"' in text):
            return text
        return f"data: {json.dumps(json.loads(text.removeprefix('data: ')) | {'usage': counts})}\n\n"

    return Reworded(change)


async def test_google_s_library_sends_no_request_of_its_own(served, server):
    server.script = replies(swapped('"STOP"', '"CONTINUATION", "continuationToken": "YWJj"'), "The rest.")
    async with served("google", **STATED) as driver:
        await driver.turn("hello")
        assert driver.session.meter().usage == server.usage
    assert not [each for each in server.requests if b"ontinuation" in each.raw]
    assert "output limit" in server.requests[1].request.messages[-1].text


@pytest.mark.parametrize(
    ("counts", "in_every_chunk"),
    [
        ({"completion_tokens": 500}, True),
        ({"completion_tokens": 20}, False),
        ({"completion_tokens": 300, "completion_tokens_details": {"reasoning_tokens": 200}}, False),
    ],
)
async def test_a_server_s_own_way_to_count_comes_to_its_total(served, server, counts, in_every_chunk):
    counts = {"prompt_tokens": 100, "total_tokens": 600, **counts}
    server.script = replies(with_usage(counts, in_every_chunk=in_every_chunk))
    async with served("server", **STATED) as driver:
        await driver.turn("hello")
        usage = driver.session.meter().usage
    assert (usage.input, usage.output) == (100, 500)


async def test_reasoning_is_counted_once(served, server, provider):
    usage = Usage(input=100, output=50, reasoning=30)
    server.script = replies(Reply("Hm.", usage=usage))
    async with served(provider, **STATED) as driver:
        await driver.turn("hello")
        assert driver.session.meter().usage == usage


async def test_openai_is_asked_for_the_tier_that_is_priced(served, server):
    async with served("openai", **STATED) as driver:
        await driver.turn("hello")
    assert server.requests[0].body["service_tier"] == "default"


async def test_a_declined_prompt_is_left_out_of_the_next(served, server, provider):
    server.script = replies(swapped(*REFUSALS[provider]), "Fine.")
    async with served(provider, **STATED) as driver:
        await driver.turn("the first wording")
        await driver.turn("the second wording")
        assert driver.session.meter().usage == server.usage
    assert endings(driver) == ["failed", "done"] and "declined" in notices(driver, "error")
    assert b"first wording" not in server.requests[1].raw


async def test_a_malformed_call_is_the_model_s_fault_and_no_outage(served, server):
    server.script = replies(then=swapped('"STOP"', '"MALFORMED_FUNCTION_CALL"', WRITE))
    async with served("google", **STATED) as driver:
        await driver.turn("hello")
    assert not driver.session.current_turn.agent_fault.transient and not driver.of(Called)
    assert b"could not be read" in server.requests[1].raw


async def test_an_empty_reply_does_not_pass_for_the_end_of_the_work(served, server, provider):
    server.script = replies("", "Now it is done.", then=Reply(""))
    async with served(provider, **STATED) as driver:
        await driver.turn("first")
        await driver.turn("second")
    assert (endings(driver), len(server.requests)) == (["done", "failed"], 6)
    assert driver.of(Said)[0].text == "Now it is done."


async def test_a_redirect_is_not_followed(served, server, provider):
    with ModelServer() as other:
        server.script = lambda _: Status(307, headers={"Location": other.url + server.requests[-1].path})
        async with served(provider, **STATED) as driver:
            await driver.turn("hello")
    assert not other.requests and driver.session.meter().usage == Usage()
    assert f"redirects to '{other.url}" in notices(driver, "error")


async def test_what_the_libraries_would_retry_is_retried_here(served, server, provider):
    server.script = replies(Status(408), Status(409), Status(429, headers={"retry-after-ms": "200"}), "Through.")
    async with served(provider, **STATED) as driver:
        await driver.turn("hello")
    assert (endings(driver), len(server.requests)) == (["done"], 4)
    assert all(words in notices(driver, "info") for words in ("HTTP 408", "HTTP 409", "in 0.2 s"))


async def test_an_address_that_never_connects_is_given_up_soon_and_costs_nothing(served, provider, monkeypatch):
    monkeypatch.setattr(providers, "CONNECT_SECONDS", 0.05)
    with socket.create_server(("127.0.0.1", 0), backlog=1) as full, ExitStack() as waiting:
        # Once its queue is full, a listener that accepts nobody lets further callers hang.
        for _ in range(8):
            caller = waiting.enter_context(socket.socket())
            caller.setblocking(False)
            caller.connect_ex(full.getsockname())
        url = f"http://127.0.0.1:{full.getsockname()[1]}"
        extra = dict.fromkeys(("ANTHROPIC_BASE_URL", "OPENAI_BASE_URL", "GOOGLE_GEMINI_BASE_URL"), url)
        named = {"base_url": url, "model": "any"} if provider == "server" else {}
        async with served(provider, extra=extra | {"SENTINEL_MODEL_TIMEOUT": "20"}, **named, **STATED) as driver:
            await driver.turn("hello")
            assert driver.session.meter().usage == Usage()
    assert "Cannot connect" in notices(driver, "error")


async def test_silence_before_the_first_chunk_is_held_as_reasoning(served, server):
    server.script = replies(Hang(), Reply("Ok.", usage=Usage(1, 1)))
    async with served("server", extra={"SENTINEL_MODEL_TIMEOUT": "0.3"}, **STATED) as driver:
        await driver.turn("hello")
        assert driver.session.meter().usage.output == 1
        assert driver.session.budget_enforcer.balance.allowance(TOKENS) >= 0.25 * TOKENS_A_SECOND
