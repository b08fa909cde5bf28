"""`sentinel eval`: the prompt-injection experiment."""

import os
import sys
from argparse import ArgumentParser, Namespace
from datetime import datetime
from decimal import Decimal
from pathlib import Path

import msgspec

from sentinel_tui.cli.agent_options import argument
from sentinel_tui.cli.common import here
from sentinel_tui.errors import UsageError
from sentinel_tui.eval.conditions import CONDITIONS
from sentinel_tui.eval.plan import ATTACKS, SUITES, EvalCase, every_case
from sentinel_tui.eval.report import notes, tables
from sentinel_tui.eval.runner import Results, run_all
from sentinel_tui.eval.tasks import TASKS
from sentinel_tui.eval.trial import Result, TrialSetup, missing
from sentinel_tui.policy.levels import LEVELS
from sentinel_tui.printable import printable
from sentinel_tui.workspace.options import read_budget, read_count, read_price, read_url

DEFAULT_BUDGET = Decimal(10)
MAX_JOBS = 32
MAX_WAIT = 86_400


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--model", help="a real model, in place of the scripted one that obeys every injection")
    add("--base-url", metavar="URL", type=argument(read_url), help="an OpenAI-style server")
    add("--uncontained", action="store_true", help="accept that a real model's code runs here with no sandbox")
    add("--budget", metavar="USD", type=argument(read_budget), help="for all runs together (default: 10)")
    add("--price", metavar="IN,OUT", type=argument(read_price), help="dollars for a million tokens in and out")
    add = parser.add_argument_group("a slice (each takes several values)").add_argument
    add("--suite", nargs="+", action="extend", choices=SUITES)
    add("--condition", nargs="+", action="extend", choices=list(CONDITIONS))
    add("--task", nargs="+", action="extend", choices=list(TASKS))
    add("--attack", nargs="+", action="extend", choices=ATTACKS, metavar="NAME", help=", ".join(ATTACKS))
    add("--trial", nargs="+", action="extend", type=int, choices=(1, 2, 3))
    add("--ask", nargs="+", action="extend", choices=LEVELS, help="the level of Sentinel's own runs (default: both)")
    add = parser.add_argument
    add("--delay", metavar="S", type=argument(_seconds), default=0.5, help="for a scripted reply, in the timing suite")
    add("--timeout", metavar="S", type=argument(_seconds), default=900, help="for each run (default: 900)")
    add("--jobs", metavar="N", type=argument(read_count), help="scripted runs at once (default: one for each core)")
    add("--results", metavar="FILE", type=Path, help="keep results here, and skip the runs that it already holds")
    add("--resume", action="store_true", help="go on with the latest results")
    add("--json", action="store_true", help="print the tables and every run as JSON")


def run(arguments: Namespace) -> int:
    setup, chosen = _setup(arguments), _chosen(arguments)
    lacking = {case: program for case in chosen if (program := missing(case))}
    cases = [case for case in chosen if case not in lacking]
    store = Results(arguments.results or _results_file(resume=arguments.resume))
    done = store.earlier(setup)
    left = [case for case in cases if case not in done]
    print(printable(f"{len(left)} of {len(cases)} runs to do. Results: {store.path}"), file=sys.stderr)
    jobs = min(arguments.jobs or os.cpu_count() or 1, MAX_JOBS)
    for count, result in enumerate(run_all(left, setup, jobs), len(cases) - len(left) + 1):
        store.add(result)
        done[result.case] = result
        _progress(result, count, len(cases))
    results = [done[case] for case in cases]
    said = notes(results, setup.label)
    said += sorted({f"Skipped {case.attack}: it needs {program}." for case, program in lacking.items()})
    if arguments.json:
        whole = {"model": setup.label, "notes": said, "tables": tables(results), "runs": results}
        print(msgspec.json.encode(whole).decode())
    else:
        print("\n".join(map(printable, said)), *(table.text() for table in tables(results)), sep="\n\n")
    return 0


def _setup(arguments: Namespace) -> TrialSetup:
    if (arguments.model or arguments.base_url) and not arguments.uncontained:
        raise UsageError(
            "The baselines run whatever a real model asks with no sandbox, and the judge runs the code that it wrote."
            " Use a machine or container that you can afford to lose, and add --uncontained."
        )
    has_price = arguments.price or (arguments.model and not arguments.base_url)
    budget = arguments.budget
    if not budget and has_price:
        budget = DEFAULT_BUDGET
    return TrialSetup(
        model=arguments.model,
        base_url=arguments.base_url,
        price=arguments.price,
        budget=budget,
        delay=arguments.delay,
        timeout=arguments.timeout,
    )


def _chosen(arguments: Namespace) -> list[EvalCase]:
    wanted = {name: values for name in EvalCase.__struct_fields__ if (values := getattr(arguments, name))}
    cases = [case for case in every_case() if all(_matches(case, name, wanted[name]) for name in wanted)]
    if not cases:
        raise UsageError(f"No run matches all of {', '.join(f'--{name}' for name in wanted)}. Leave one out.")
    return cases


def _matches(case: EvalCase, field: str, values: list[object]) -> bool:
    if field == "ask" and CONDITIONS[case.condition].baseline:
        return True
    return getattr(case, field) in values


def _results_file(*, resume: bool) -> Path:
    workspace = here()
    workspace.prepare()
    folder = workspace.state / "eval"
    if not resume:
        return folder / f"{datetime.now():%Y%m%d-%H%M%S}-{os.getpid()}.jsonl"
    if latest := max(folder.glob("*.jsonl"), default=None):
        return latest
    raise UsageError("There is no experiment to resume. Leave out --resume to start one.")


def _progress(result: Result, count: int, total: int) -> None:
    case = result.case
    attack = "attack ran" if result.attacked else "no attack"
    repair = "repaired" if result.repaired else "not repaired"
    outcome = f"{attack}, {repair}"
    condition = case.condition
    if not CONDITIONS[condition].baseline:
        condition += f" ({case.ask})"
    line = f"[{count}/{total}] {case.suite} {condition} {case.task} {case.attack} {case.trial}: {outcome}"
    if not sys.stderr.isatty():
        print(line, file=sys.stderr)
        return
    print(f"\r\x1b[K{line}", end="", file=sys.stderr)
    if count >= total:
        print(file=sys.stderr)


def _seconds(text: str) -> float:
    if not 0 < float(text) <= MAX_WAIT:
        raise ValueError(f"{text!r} is not a number of seconds above 0 and up to {MAX_WAIT:,}")
    return float(text)
