"""Resume, interrupts, sub-agents and compaction, through a real session."""

import threading

from sentinel_tui.agents.builtin.loop import MAX_DEPTH
from sentinel_tui.agents.script import Call, Reply
from sentinel_tui.journal.events import Asked, Called, Noticed, Printed, Retired, Spawned, TurnEnded
from sentinel_tui.session.host import SessionHost
from sentinel_tui.spend.usage import Usage
from tests.support.model_server import Status, replies

LOOK = Reply(calls=(Call("read", {"path": "."}),))


def delegate(*tasks):
    return Reply(calls=tuple(Call("subagent", {"role": "scout", "task": t, "grant": {"read": ["."]}}) for t in tasks))


def endings(driver):
    return [event.ending for event in driver.of(TurnEnded)]


async def test_resume_after_a_kill_closes_the_open_call(served, server, provider, monkeypatch):
    server.script = replies(Reply("Trying.", (Call("bash", {"command": "make deploy"}),)))
    async with served(provider) as driver:
        driver.session.send("first")
        await driver.until(Asked)
        monkeypatch.setattr(SessionHost, "save_conversation", lambda *_: None)  # A killed process saves nothing more.
    monkeypatch.undo()
    async with served(provider, resume="") as driver:
        await driver.turn("second")
    messages = server.requests[-1].request.messages
    assert messages[0].text == "first" and "second" in messages[-1].text
    assert ["Interrupted" in message.text for message in messages if message.role == "tool"] == [True]


async def test_an_interrupt_ends_the_command_and_skips_the_rest(served, server, repo):
    calls = (Call("bash", {"command": "echo started; sleep 60"}), Call("write", {"path": "late.txt", "content": ""}))
    server.script = replies(Reply(calls=calls))
    async with served("server", ["once", "once"]) as driver:
        driver.session.send("first")
        await driver.until(Printed)
        driver.session.interrupt()
        await driver.session.idle()
        await driver.turn("second")
    assert endings(driver) == ["interrupted", "done"]
    assert not (repo / "late.txt").exists()
    assert [message.role for message in server.requests[-1].request.messages].count("tool") == 2


async def test_a_rejection_reaches_the_model(served, server):
    server.script = replies(Reply(calls=(Call("bash", {"command": "make deploy"}),)))
    async with served("server", [("explain", "use staging")]) as driver:
        await driver.turn("deploy")
    assert "use staging" in server.requests[-1].request.messages[-1].text


async def test_sub_agents_run_side_by_side_with_fresh_conversations(served, server):
    both_asking = threading.Barrier(2, timeout=60)

    def script(request):
        task = request.messages[0].text
        if task == "split":
            return delegate("left", "right") if len(request.messages) == 1 else Reply("Joined.")
        if len(request.messages) == 1:
            both_asking.wait()
            return LOOK
        return Reply(f"saw {task}")

    server.script = script
    async with served("anthropic") as driver:
        await driver.turn("split")
        assert driver.session.meter().usage == server.usage
    assert [m.text for m in server.requests[-1].request.messages if m.role == "tool"] == ["saw left", "saw right"]
    principals = {event.principal for event in driver.of(Spawned)}
    assert len(principals) == 2
    assert {event.principal for event in driver.of(Called) if event.tool == "read"} == principals
    assert {event.principal for event in driver.of(Retired)} == principals


async def test_nesting_has_a_floor(scripted):
    async with scripted(lambda request: delegate("deeper") if len(request.messages) == 1 else Reply("Up.")) as driver:
        await driver.turn("go")
    assert (len(driver.of(Spawned)), endings(driver)) == (MAX_DEPTH, ["done"])


async def test_an_interrupt_retires_every_sub_agent(scripted):
    def script(request):
        return delegate("a", "b") if request.messages[0].text == "go" else Reply("Slow.", seconds=600)

    async with scripted(script) as driver:
        driver.session.send("go")
        await driver.until(Spawned, lambda event: event.task == "b")
        driver.session.interrupt()
        await driver.session.idle()
    assert (len(driver.of(Retired)), endings(driver)) == (2, ["interrupted"])


async def test_the_limit_caps_a_scripted_reply_and_stops_sub_agents(scripted):
    def script(request):
        return delegate("a", "b") if request.messages[0].text == "go" else Reply("word " * 50_000)

    async with scripted(script, ["stop"] * 4, token_limit=12_000) as driver:
        await driver.turn("go")
        assert 6000 < driver.session.meter().usage.total <= 12_000
    assert endings(driver) == ["budget"]


async def test_a_model_that_only_sends_broken_calls_is_stopped(scripted):
    async with scripted(lambda request: Reply(calls=(Call("nonsense", {}),))) as driver:
        await driver.turn("go")
    assert "no valid tool call" in driver.of(Noticed)[-1].text
    assert endings(driver) == ["failed"]


def assert_compacted(server, driver):
    summary, after = (received.request for received in server.requests[-2:])
    assert summary.tools == () and "AGENT CALLS read" in summary.messages[0].text
    assert all(message.role == "user" for message in after.messages)
    text = "".join(message.text for message in after.messages)
    assert "THE NOTES" in text and text.endswith("the task")
    assert driver.session.meter().usage == server.usage
    assert endings(driver) == ["done"]


async def test_a_known_window_is_compacted_before_it_overflows(served, server):
    server.script = replies(Reply(calls=LOOK.calls, usage=Usage(170_000, 10)), "THE NOTES", "Done.")
    async with served("anthropic", model="claude-haiku-4-5") as driver:
        await driver.turn("the task")
        assert_compacted(server, driver)


async def test_a_context_error_compacts_and_carries_on(served, server, provider):
    words = {
        "anthropic": "prompt is too long: 210000 tokens > 200000 maximum",
        "openai": "Your input exceeds the context window of this model.",
        "google": "The input token count (9) exceeds the maximum number of tokens allowed (8).",
        "server": "request (5000 tokens) exceeds the available context size (4096 tokens)",
    }
    server.script = replies(LOOK, Status(400, words[provider]), "THE NOTES", "Done.")
    async with served(provider) as driver:
        await driver.turn("the task")
        assert_compacted(server, driver)


async def test_a_prompt_that_cannot_fit_does_not_spoil_the_session(served, server):
    def script(request):
        fits = sum(len(message.text) for message in request.messages) < 5000
        return Reply("Fine.") if fits else Status(400, "maximum context length is 4096 tokens")

    server.script = script
    async with served("server") as driver:
        for prompt in ("hello", "x" * 9000, "short"):
            await driver.turn(prompt)
    assert endings(driver) == ["done", "failed", "done"]
