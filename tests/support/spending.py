"""Seeded sessions of the built-in agent against a loopback model that keeps its own bill."""

import asyncio
import json
import os
import random
import sys
from decimal import Decimal
from pathlib import Path

from msgspec.structs import replace

from sentinel_tui.agents.script import Call, Reply, proposal
from sentinel_tui.journal.options import Options
from sentinel_tui.session.session import Session
from sentinel_tui.spend.usage import Usage
from sentinel_tui.workspace.workspace import Workspace
from tests.support.driver import Driver
from tests.support.model_server import ClosedEarly, Dropped, Status


class Spender:
    """A script that never finishes its task. `billed` includes what it sent of the replies that it cut."""

    def __init__(self, seed, cuts=0.0, largest=6000):
        self.rng, self.cuts, self.largest = random.Random(seed), cuts, largest
        self.billed = []
        self.delegated = 0

    def preflight(self, request):
        return self._billed(request, proposal(), 30)

    def __call__(self, request):
        rng, name = self.rng, f"{self.rng.random()}"
        if rng.random() < self.cuts / 2:
            return Status(529, retry_after=0)
        if rng.random() < self.cuts:
            # Half of the 800 characters are sent, at four to a token.
            return rng.choice([Dropped, ClosedEarly])(self._billed(request, Reply("word " * 160), 100))
        calls = (Call("read", {"path": f"missing-{name}"}),)
        if "subagent" not in request.tools:
            calls *= rng.randint(0, 1)
        elif rng.random() < 0.5:
            calls = tuple(
                Call("subagent", {"role": "explorer", "task": f"{name} {n}"}) for n in range(rng.randint(2, 4))
            )
        self.delegated += "go on" not in request.messages[0].text
        output = rng.choice([rng.randint(50, 500), rng.randint(500, self.largest), request.max_output])
        return self._billed(request, Reply("word " * rng.randint(1, 300), calls), min(output, self.largest))

    def _billed(self, request, reply, output):
        prompt = (len(request.system) + sum(len(message.text) for message in request.messages)) // 4
        read = self.rng.randint(0, prompt - 1)
        usage = Usage(input=prompt - read, cache_read=read, output=min(output, request.max_output))
        self.billed.append(usage)
        return replace(reply, usage=usage)


def bill(usages, price):
    return sum(each.input * price[0] + each.output * price[1] + each.cache_read * price[2] for each in usages) / 10**6


async def spend_it_all(workspace, options):
    """Prompts until a limit stops the session."""
    async with Driver(Session(workspace, options, attended=False)) as driver:
        for _ in range(200):
            await driver.turn("go on")
            if driver.session.budget_enforcer.declined:
                return driver.session.meter()
    raise AssertionError("no limit stopped it")


if __name__ == "__main__":
    given = json.loads(sys.argv[1])
    amounts = {"price": tuple(map(Decimal, given["price"])), "daily_budget": Decimal(given["daily_budget"])}
    chosen = Options("builtin", "any", given["url"], sandbox=False, **amounts)
    asyncio.run(spend_it_all(Workspace.find(Path.cwd(), dict(os.environ)), chosen))
