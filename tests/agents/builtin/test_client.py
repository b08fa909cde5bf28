"""Requests in each provider's format, through a real session."""

import subprocess
import sys

import pytest

from sentinel_tui.agents.script import Call, Reply
from sentinel_tui.journal.events import Called, Noticed, Said, Streamed, TurnEnded
from sentinel_tui.session.host import SessionHost
from sentinel_tui.spend.usage import Usage
from tests.support.model_server import ClosedEarly, Dropped, Hang, LengthCut, Status, replies

WRITE = Reply("Writing it.", (Call("write", {"path": "made.txt", "content": "a whole file\n" * 20}),))


def notices(driver, level):
    return " ".join(notice.text for notice in driver.of(Noticed) if notice.level == level)


def endings(driver):
    return [event.ending for event in driver.of(TurnEnded)]


async def test_a_turn_streams_acts_and_is_metered_as_the_server_said(served, server, provider, repo):
    (repo / "AGENTS.md").write_text("Indent with tabs.")
    cached = Usage(input=50, output=30, cache_read=700, cache_write=200 * (provider == "anthropic"))
    server.script = replies(WRITE, Reply(calls=(Call("read", {"path": "made.txt"}),)), Reply("All done.", usage=cached))
    async with served(provider, ["once"]) as driver:
        await driver.turn("write made.txt")
        meter = driver.session.meter()
    assert endings(driver) == ["done"], driver.of(Noticed)
    assert (repo / "made.txt").read_text() == "a whole file\n" * 20
    last = server.requests[-1].request
    assert "a whole file" in last.messages[-1].text
    assert "Indent with tabs." in last.system
    assert last.tools == ("read", "write", "edit", "bash", "subagent", "todo", "background", "job")
    assert last.max_output
    assert [said.text for said in driver.of(Said)] == ["Writing it.", "All done."]
    assert "".join(piece.text for piece in driver.of(Streamed)) == "Writing it.All done."
    assert meter.usage == server.usage
    assert provider == "server" or meter.cost > 0, "each default model has a price"
    assert (b"cache_control" in server.requests[-1].raw) == (provider == "anthropic")


@pytest.mark.parametrize("fault", [Dropped, ClosedEarly, LengthCut])
async def test_a_cut_reply_runs_nothing_and_is_still_metered(served, server, provider, repo, fault):
    whole_call = Call("write", {"path": "first.txt", "content": "x"})
    server.script = replies(fault(Reply("Two files.", (whole_call, *WRITE.calls))), Reply("Done.", usage=Usage(1, 1)))
    async with served(provider, ["once", "once"]) as driver:
        await driver.turn("write first.txt and made.txt")
        usage = driver.session.meter().usage
    assert (endings(driver), driver.of(Called), len(server.requests)) == (["done"], [], 2)
    assert not list(repo.glob("first.txt"))
    assert usage.prompt > 100 and usage.output > 1


async def test_busy_servers_are_retried_in_one_place_and_cost_nothing(served, server, provider):
    server.script = replies(Status(429, retry_after=1), Status(500), "Through.")
    async with served(provider) as driver:
        await driver.turn("hello")
        assert driver.session.meter().usage == server.usage
    assert (endings(driver), len(server.requests)) == (["done"], 3)
    retries = [notice.text for notice in driver.of(Noticed) if "Retry" in notice.text]
    assert len(retries) == 2 and "in 1.0 s" in retries[0]


@pytest.mark.parametrize(
    ("fault", "words", "tries"),
    [
        (Status(401), "_API_KEY to a valid key", 1),
        (Status(404), "does not know the model", 1),
        (Status(429, retry_after=3600), "3600 seconds", 1),
        (Dropped(), "dropped before the reply", 4),
    ],
)
async def test_a_lasting_fault_is_named_and_the_session_carries_on(served, server, provider, fault, words, tries):
    server.script = replies(then=fault)
    async with served(provider) as driver:
        await driver.turn("first")
        assert words in notices(driver, "error")
        assert len(server.requests) == tries
        server.script = replies("Back.")
        await driver.turn("second")
    assert endings(driver) == ["failed", "done"]
    assert b"first" in server.requests[-1].raw


@pytest.mark.parametrize("hang", [Hang(), Hang(WRITE)])
async def test_a_silent_server_times_out(served, server, provider, hang):
    server.script = replies(then=hang)
    async with served(provider, extra={"SENTINEL_MODEL_TIMEOUT": "0.3"}) as driver:
        await driver.turn("hello")
    assert "no answer for 0.3 seconds" in notices(driver, "error")
    assert driver.of(Called) == []


async def test_a_refused_connection_costs_nothing(served, server, provider):
    # A stated ceiling has no preflight, which would be cancelled while it connects and so be estimated.
    async with served(provider, write=(".",)) as driver:
        server.go_down()
        await driver.turn("hello")
        assert driver.session.meter().usage == Usage()
    assert "Cannot connect to 127.0.0.1" in notices(driver, "error")


async def test_an_interrupted_reply_is_estimated_and_the_agent_stays_usable(served, server, provider):
    server.script = replies(Hang(Reply("word " * 200)), "Again.")
    async with served(provider) as driver:
        driver.session.send("first")
        await driver.until(Streamed)
        driver.session.interrupt()
        await driver.session.idle()
        usage = driver.session.meter().usage
        await driver.turn("second")
    assert usage.prompt > 100 and usage.output > 0
    assert endings(driver) == ["interrupted", "done"]


async def test_a_named_server_never_gets_the_openai_account(served, server, monkeypatch):
    account = {"OPENAI_API_KEY": "private-key", "OPENAI_ORG_ID": "private-org"}
    for name, value in account.items():
        monkeypatch.setenv(name, value)
    for own in ({}, {"SENTINEL_API_KEY": "own-key"}):
        async with served("server", extra=account | own) as driver:
            await driver.turn("hello")
    assert [received.headers["Authorization"] for received in server.requests] == ["Bearer no-key", "Bearer own-key"]
    assert "private" not in str(server.requests[0].headers)
    assert server.requests[0].model == "scripted"


async def test_a_server_with_several_models_must_be_told_which(served, server):
    server.models = ("small", "large")
    async with served("server") as driver:
        assert "(small, large). Name one with --model" in notices(driver, "error")


async def test_a_key_that_the_server_quotes_is_not_shown(served, server):
    server.script = replies(Status(401, "dummy-openai is wrong"))
    async with served("openai") as driver:
        await driver.turn("hello")
    assert "[key] is wrong" in notices(driver, "error")


async def test_an_output_cap_that_the_model_refuses_is_lowered(served, server):
    server.script = lambda request: (
        Status(400, "max_tokens is too large") if request.max_output > 4096 else Reply("Ok.")
    )
    async with served("server") as driver:
        await driver.turn("hello")
    assert endings(driver) == ["done"]


async def test_the_reserved_prompt_bounds_a_tokenizer_of_one_byte_a_token(served, server, repo, monkeypatch):
    (repo / "wide.txt").write_text("界🙂\n" * 1500)
    bounds, reserve = [], SessionHost.reserve

    async def watched(self, request_id, model, prompt_tokens, output_tokens, **options):
        bounds.append(prompt_tokens)
        return min(777, await reserve(self, request_id, model, prompt_tokens, output_tokens, **options))

    def script(request):
        size = len((request.system + "".join(message.text for message in request.messages)).encode()) + 2000
        calls = (Call("read", {"path": "wide.txt"}),) if len(request.messages) < 5 else ()
        return Reply("Reading.", calls, Usage(size, 20))

    monkeypatch.setattr(SessionHost, "reserve", watched)
    server.script = script
    async with served("anthropic", write=(".",)) as driver:
        await driver.turn("read wide.txt " + "é" * 3000)
    assert len(bounds) == 3
    for bound, received in zip(bounds, server.requests, strict=True):
        assert received.usage.prompt <= bound < received.usage.prompt + 2000
        assert received.request.max_output == 777


async def test_thinking_is_shown_apart_from_the_reply(served, server):
    server.script = replies("<think> Let me see. </think> Four.")
    async with served("server") as driver:
        await driver.turn("2+2")
    assert [(said.thinking, said.text.strip()) for said in driver.of(Said)] == [(True, "Let me see."), (False, "Four.")]


async def test_cache_counts_do_not_overlap(served, server):
    usage = Usage(input=1, output=2, cache_read=30, cache_write=400, cache_write_1h=5000)
    server.script = replies(Reply("Hi.", usage=usage))
    async with served("anthropic") as driver:
        await driver.turn("hello")
        assert driver.session.meter().usage == usage + server.preflights[0].usage


async def test_a_reply_without_usage_is_estimated(served, server):
    server.script = replies(Reply("word " * 100, usage=Usage()))
    async with served("server") as driver:
        await driver.turn("hello")
        usage = driver.session.meter().usage
    assert usage.input > 100 and usage.output > 100


def test_no_provider_is_imported_until_it_is_chosen():
    code = (
        "import sys, sentinel_tui.agents.builtin.agent; assert 'pydantic_ai' not in sys.modules;"
        "import sentinel_tui.agents.builtin.loop; print({'anthropic', 'openai', 'google.genai'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
