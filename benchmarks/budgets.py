"""Spends seeded budgets with each real agent on a scripted model, and compares them with the server's own bill.

The seed picks the price, the budget, the number of sub-agents and each reply. Odd seeds also drop streams.
"""

import argparse
import asyncio
import os
import random
import sys
from concurrent.futures import ProcessPoolExecutor
from decimal import Decimal
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import monotonic
from typing import NamedTuple

from msgspec.structs import replace

sys.path.insert(0, str(Path(__file__).parents[1]))

from sentinel_tui.journal.events import Noticed, Spawned
from sentinel_tui.journal.options import Options
from sentinel_tui.session.session import Session
from sentinel_tui.workspace.spend_report import read_report
from sentinel_tui.workspace.workspace import Workspace
from tests.agents.rigs.base import rig_for
from tests.support import isolation
from tests.support.billing import BillingServer
from tests.support.driver import Driver
from tests.support.repo import make_repo

NAMES = ("builtin", "claude", "codex", "gemini", "pi", "opencode")
SUBAGENTS = (3, 50, 0, 10, 1, 20, 5)
MAX_TURNS = 100
MAX_SECONDS = 180
HEADER = (
    f"{'agent':<10}{'runs':>5}{'bound':>10}{'broke':>7}{'stuck':>7}{'worst over':>12}{'in replies':>12}"
    f"{'median used':>13}{'meter error (runs)':>20}{'with drops (runs)':>19}{'sub-agents':>12}"
)


class Run(NamedTuple):
    seed: int
    budget: Decimal
    bill: Decimal
    metered: Decimal
    dearest_output: Decimal
    can_cap: bool
    requests: int
    reservations: int
    dropped: int
    subagents: int
    seconds: float
    problem: str
    """Why it did not end at its budget, or ''."""

    @property
    def overshoot(self):
        return max(self.bill - self.budget, Decimal(0))

    @property
    def broke_bound(self):
        if self.can_cap:
            return self.overshoot > 0
        return self.overshoot > self.dearest_output

    @property
    def meter_error(self):
        if not self.bill:
            return Decimal(0)
        return (self.metered - self.bill) / self.bill

    def __str__(self):
        return (
            f"seed {self.seed}: billed ${self.bill:.3f} of ${self.budget:.2f}, metered ${self.metered:.3f}, "
            f"{self.requests} requests, {self.reservations} reserved, {self.dropped} dropped, "
            f"{self.subagents} sub-agents, {self.seconds:.1f} s {self.problem}"
        )


def watch_reservations(enforcer):
    """Returns a list that gets each admitted request's `can_cap`, which says what bound the agent must keep."""
    admitted, reserve = [], enforcer.reserve

    async def watched(*arguments, can_cap=True, **others):
        cap = await reserve(*arguments, can_cap=can_cap, **others)
        admitted.append(can_cap)
        return cap

    enforcer.reserve = watched
    return admitted


async def spend(driver):
    """Prompts until the budget stops the work. Returns what went wrong instead, or ''."""
    async with driver:
        try:
            async with asyncio.timeout(MAX_SECONDS):
                for turn in range(MAX_TURNS):
                    await driver.turn(f"Go on with step {turn}.")
                    if driver.session.budget_enforcer.declined:
                        return ""
        except TimeoutError:
            pass
    errors = [event.text for event in driver.of(Noticed) if event.level == "error"]
    return " ".join(["The budget never stopped it.", *errors[-1:]])


async def run_in(folder, name, seed):
    began, rng = monotonic(), random.Random(seed)
    per_input = Decimal(rng.randint(100, 500)) / 100
    price = (per_input, per_input * 5, per_input / 10)
    budget = round(per_input * rng.randint(60, 120) / 100, 2)
    environment = {"PATH": os.environ["PATH"], "LANG": "C.UTF-8"}
    for variable in ("HOME", "SENTINEL_HOME", "TMPDIR"):
        (folder / variable).mkdir()
        environment[variable] = str(folder / variable)
    with BillingServer(seed, price, subagents=SUBAGENTS[seed % len(SUBAGENTS)], drops=seed % 2 == 1) as server:
        rig = server.rig = rig_for(name, make_repo(folder / "repo"), environment, server)
        options = Options(budget=budget, price=price, sandbox=False, **rig.options)
        if seed % 5:
            # A stated ceiling needs no preflight, which is a second process for most agents.
            options = replace(options, write=(".",))
        workspace = Workspace.find(rig.repo, rig.environment)
        driver = Driver(Session(workspace, options, attended=False))
        admitted = watch_reservations(driver.session.budget_enforcer)
        problem = await spend(driver)
    return Run(
        seed=seed,
        budget=budget,
        bill=server.bill,
        metered=read_report(workspace.journal_file, "session").total.known_cost,
        dearest_output=server.dearest_output,
        can_cap=all(admitted),
        requests=len(server.billed),
        reservations=len(admitted),
        dropped=server.dropped,
        subagents=len(driver.of(Spawned)),
        seconds=monotonic() - began,
        problem=problem,
    )


def run(name, seed):
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        return asyncio.run(run_in(Path(folder).resolve(), name, seed))


def worst_error(runs):
    if not runs:
        return "-"
    return f"{max((each.meter_error for each in runs), key=abs):+.1%} ({len(runs)})"


def summary(name, runs):
    bound = "+1 reply"
    if all(each.can_cap for each in runs):
        bound = "limit"
    replies = max((each.overshoot / each.dearest_output for each in runs if each.overshoot), default=0)
    dollars = f"${max(each.overshoot for each in runs):.2f}"
    return (
        f"{name:<10}{len(runs):>5}{bound:>10}{sum(each.broke_bound for each in runs):>7}"
        f"{sum(bool(each.problem) for each in runs):>7}{dollars:>12}{replies:>12.2f}"
        f"{median(each.bill / each.budget for each in runs):>13.0%}"
        f"{worst_error([each for each in runs if not each.dropped]):>20}"
        f"{worst_error([each for each in runs if each.dropped]):>19}{max(each.subagents for each in runs):>12}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agent", action="append", choices=NAMES, help="may be repeated; all six unless given")
    parser.add_argument("--runs", type=int, default=50, help="for each agent")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--seed-step", type=int, default=1, help="with 2 and an odd first seed, all runs drop streams")
    parser.add_argument("--jobs", type=int, default=2 * os.cpu_count(), help="runs at once")
    parser.add_argument("--verbose", action="store_true", help="print every run, and not only those that fail")
    arguments = parser.parse_args()
    if min(arguments.runs, arguments.seed_step, arguments.jobs) < 1:
        parser.error("--runs, --seed-step and --jobs must be at least 1")
    isolation.forget_providers()
    isolation.leave_network()
    if not isolation.isolated():
        sys.exit("Other makers' agents run only in a network namespace, and none can be made here.")
    seeds = [arguments.first_seed + number * arguments.seed_step for number in range(arguments.runs)]
    has_failed = False
    print(HEADER, flush=True)
    with ProcessPoolExecutor(arguments.jobs) as pool:
        pending = {name: pool.map(partial(run, name), seeds) for name in arguments.agent or NAMES}
        for name, results in pending.items():
            runs = list(results)
            print(summary(name, runs), flush=True)
            for each in runs:
                is_failure = each.broke_bound or bool(each.problem)
                has_failed |= is_failure
                if is_failure or arguments.verbose:
                    print(f"  {each}", flush=True)
    sys.exit(int(has_failed))


if __name__ == "__main__":
    main()
