"""SENTINEL_TEST_SEEDS=200 runs the long form."""

import json
import os
import random
import subprocess
import sys
import threading
from contextlib import ExitStack
from decimal import Decimal
from pathlib import Path

import pytest

from sentinel_tui.agents.builtin import errors
from sentinel_tui.journal.options import Options
from sentinel_tui.workspace.spend_report import read_report
from sentinel_tui.workspace.workspace import Workspace
from tests.support.model_server import Hang, ModelServer
from tests.support.spending import Spender, bill, spend_it_all

PRICE = (Decimal(3), Decimal(15), Decimal("0.3"))


@pytest.fixture
def start(repo, environment):
    """Starts a process that spends until the daily budget stops it."""
    with ExitStack() as stack:

        def started(server, daily_budget):
            given = json.dumps({"url": server.openai_url, "price": [*map(str, PRICE)], "daily_budget": daily_budget})
            variables = environment | {"PYTHONPATH": str(Path(__file__).parents[2])}
            command = [sys.executable, "-m", "tests.support.spending", given]
            process = stack.enter_context(subprocess.Popen(command, cwd=repo, env=variables))
            stack.callback(process.kill)
            return process

        yield started


@pytest.mark.parametrize("seed", range(int(os.environ.get("SENTINEL_TEST_SEEDS", "6"))))
async def test_the_built_in_agent_never_passes_a_limit(seed, repo, environment, monkeypatch, record_property):
    monkeypatch.setattr(errors, "FIRST_DELAY", 0)
    rng = random.Random(seed)
    price = tuple(Decimal(rng.randint(1, most)) / 100 for most in (500, 7500, 100, 900))
    tokens = rng.randint(15_000, 60_000)
    limit = {"token_limit": tokens} if seed % 5 == 4 else {"budget": tokens * (price[0] + price[1]) / 2 / 10**6}
    spender = Spender(seed, cuts=0.2 * (seed % 2), largest=rng.choice([3000, 9000, 40_000]))
    with ModelServer(spender) as server:
        server.preflight = spender.preflight
        environment |= {"ANTHROPIC_API_KEY": "dummy-key", "ANTHROPIC_BASE_URL": server.url}
        where = {"model": "anthropic:any"} if seed % 4 < 2 else {"model": "any", "base_url": server.openai_url}
        options = Options("builtin", price=price, sandbox=False, **where, **limit)
        meter = await spend_it_all(Workspace.find(repo, environment), options)
    if options.budget:
        share = max(bill(spender.billed, price), meter.cost) / options.budget
    else:
        share = max(sum(each.total for each in spender.billed), meter.usage.total) / tokens
    record_property("share", float(share))
    record_property("delegated", spender.delegated)
    assert 0 < share <= 1
    if not spender.cuts:
        assert (meter.usage, meter.cost) == (server.usage, bill(spender.billed, price))


def test_four_processes_share_one_daily_budget(start, workspace):
    spender, together, arrivals = Spender(1), threading.Barrier(4, timeout=90), iter(range(4))

    def preflight(request):
        # Nobody goes on until all four hold a reservation at once.
        if next(arrivals, None) is not None:
            together.wait()
        return spender.preflight(request)

    with ModelServer(spender) as server:
        server.preflight = preflight
        processes = [start(server, "2") for _ in range(4)]
        assert [process.wait(120) for process in processes] == [0] * 4
    report = read_report(workspace.journal_file, "session")
    assert len(report.rows) == 4
    assert (report.total.usage, report.total.cost) == (server.usage, bill(spender.billed, PRICE))
    assert Decimal("1.8") < report.total.cost <= 2


def test_a_killed_request_counts_as_spent_and_holds_nobody_up(start, workspace):
    asked = threading.Event()
    with ModelServer() as server:
        server.preflight = Hang()
        server.script = lambda request: asked.set() or Hang()
        process = start(server, "0.4")
        assert asked.wait(90)
        process.kill()
        process.wait()
        server.script = spender = Spender(2)
        server.preflight = spender.preflight
        assert start(server, "0.4").wait(120) == 0
    rows = read_report(workspace.journal_file, "session").rows
    (killed,) = (row.totals for row in rows if row.totals.estimated)
    assert 0 < killed.usage.output < server.requests[0].request.max_output
    assert Decimal("0.3") < killed.cost + bill(spender.billed, PRICE) <= Decimal("0.4")
