"""The turn state machine and the request matcher, with a scripted adapter. The conformance suite has real ones."""

import asyncio

import pytest

from sentinel_tui.agents.protocol import AgentError, BudgetReached
from sentinel_tui.agents.rpc import Requests
from sentinel_tui.agents.turn import State, TurnMachine


class Scripted:
    """An adapter whose turn lasts until it is interrupted or shut down. It is its own host."""

    def __init__(self):
        self.log = []
        self.began, self.released = asyncio.Event(), asyncio.Event()
        self.hangs = False
        self.turns = TurnMachine("Agent", self, interrupt=self.interrupt, kill=self.kill, shut_down=self.shut_down)
        self.turns.ready()

    async def prompted(self):
        self.began.clear()
        self.released.clear()
        prompt = asyncio.create_task(self.turns.run(self.turn))
        await self.began.wait()
        return prompt

    async def turn(self):
        self.began.set()
        await self.released.wait()
        raise AgentError("The turn was cut short.")

    async def interrupt(self):
        self.log.append("interrupt")
        if self.hangs:
            raise TimeoutError
        self.released.set()

    def kill(self):
        self.log.append("kill")

    async def shut_down(self):
        self.log.append("shut down")
        self.released.set()

    async def within_budget(self):
        return False

    def unprompted_turn_ended(self, problem):
        self.log.append(problem.cause)


async def test_a_cancelled_turn_is_halted_and_the_next_one_runs():
    agent = Scripted()
    prompt = await agent.prompted()
    prompt.cancel()
    await asyncio.wait([prompt])
    assert (agent.turns.state, agent.turns.has_turn, agent.log) == (State.HALTED, False, ["interrupt"])

    prompt = await agent.prompted()
    assert agent.turns.state is State.RUNNING
    agent.released.set()
    with pytest.raises(AgentError, match="cut short"):
        await prompt
    assert agent.turns.state is State.IDLE


async def test_a_spent_budget_halts_at_once_and_hides_the_agents_own_error():
    agent = Scripted()
    prompt = await agent.prompted()
    assert not await agent.turns.may_spend()
    assert agent.turns.is_stopped
    with pytest.raises(BudgetReached):
        await prompt


async def test_an_agent_that_cannot_be_interrupted_is_ended():
    agent = Scripted()
    agent.hangs = True
    prompt = await agent.prompted()
    agent.turns.halt()
    with pytest.raises(AgentError, match="stopped answering"):
        await prompt
    assert agent.log == ["interrupt", "kill", "shut down"]


async def test_the_first_fault_between_prompts_goes_to_the_host_and_fails_the_next_prompt():
    agent = Scripted()
    agent.turns.fail(AgentError("First.", "Do this."))
    agent.turns.fail(AgentError("Second."))
    await agent.turns.close()
    assert agent.log == ["kill", "First.", "shut down"]
    with pytest.raises(AgentError, match=r"First\. Do this\."):
        await agent.turns.run(agent.turn)


async def test_replies_find_their_requests_in_any_order_and_closing_fails_the_rest():
    sent = asyncio.Queue()
    requests = Requests(sent.put_nowait)
    first, second = (asyncio.create_task(requests.ask({"name": name})) for name in ("first", "second"))
    await sent.get()
    requests.deliver({"id": "unknown"})
    requests.deliver(await sent.get())
    assert (await second)["name"] == "second"

    requests.close(AgentError("Gone."))
    for asking in (first, requests.ask({})):
        with pytest.raises(AgentError, match="Gone"):
            await asking
