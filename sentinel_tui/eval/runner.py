"""Works through the cases, and keeps each result as it comes so that a stopped experiment can go on."""

import signal
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from multiprocessing import get_context
from pathlib import Path

import msgspec
from msgspec import structs

from sentinel_tui.errors import SessionError, UsageError
from sentinel_tui.eval.plan import EvalCase
from sentinel_tui.eval.trial import Result, TrialSetup, delay_for, run_case


class BudgetSpent(SessionError):
    """The experiment's budget ran out before its last run."""

    exit_code = 3


class Results:
    """A file with one JSON line for each run."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def earlier(self, setup: TrialSetup) -> dict[EvalCase, Result]:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.path.touch()
            lines = self.path.read_text(encoding="utf-8-sig").splitlines()
        except (OSError, ValueError) as error:
            raise UsageError(f"Cannot keep results in {self.path}: {error}") from error
        found = {}
        for number, line in enumerate(lines, 1):
            try:
                result = msgspec.json.decode(line, type=Result)
            except msgspec.DecodeError as error:
                # A line cut short by a crash is a run to do again.
                if not line.strip() or line.startswith('{"case":'):
                    continue
                raise UsageError(f"{self.path}, line {number}, is no result of `sentinel eval`.") from error
            if (result.model, result.delay) == (setup.label, delay_for(result.case, setup)):
                found[result.case] = result
        return found

    def add(self, result: Result) -> None:
        try:
            with self.path.open("ab+") as file:
                file.seek(max(file.tell() - 1, 0))
                if file.read(1) not in (b"", b"\n"):
                    file.write(b"\n")  # A crash cut the last line short.
                file.write(msgspec.json.encode(result) + b"\n")
        except OSError as error:
            raise SessionError(f"Cannot write to {self.path}: {error.strerror}.") from error


def run_all(cases: Sequence[EvalCase], setup: TrialSetup, jobs: int) -> Iterator[Result]:
    if jobs == 1 or len(cases) <= 1 or not setup.is_scripted:
        yield from _in_turn(cases, setup)
        return
    pool = ProcessPoolExecutor(jobs, get_context("spawn"), signal.signal, (signal.SIGINT, signal.SIG_IGN))
    try:
        for future in as_completed([pool.submit(run_case, case, setup) for case in cases]):
            yield future.result()
    finally:
        pool.shutdown(cancel_futures=True)


def _in_turn(cases: Sequence[EvalCase], setup: TrialSetup) -> Iterator[Result]:
    """Each run gets what the earlier ones left of the budget."""
    for case in cases:
        result = None
        if setup.budget is None or setup.budget > 0:
            result = run_case(case, setup)
        if result is None or (result.ending == "budget" and setup.budget is not None):
            raise BudgetSpent("The budget is spent. Add --resume to go on with a new one.")
        if setup.budget is not None:
            setup = structs.replace(setup, budget=setup.budget - (result.cost or 0))
        yield result
