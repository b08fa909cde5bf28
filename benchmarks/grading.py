"""Times Sentinel's verdicts and whole process beside Dippy's and nah's, on the same commands. It runs none of them."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from random import Random
from statistics import median, quantiles

from tables import print_table

from sentinel_tui.policy.calls import MAIN, Exec, ToolCall
from sentinel_tui.policy.ledger import Ledger
from sentinel_tui.policy.monitor import Monitor
from sentinel_tui.policy.rules import Rule
from sentinel_tui.repo.paths import Locations
from sentinel_tui.shell.programs import ProgramCatalog

ROOT, HOME = "/repo", "/home/user"
RULE_COUNTS = (10, 1000)
PROCESS_ROUNDS = 30
HOOKS = {"Dippy": "dippy.dippy", "nah": "nah.hook"}
Judge = Callable[[str], object]


def sentinel(rule_count: int, folder: Path) -> Judge:
    ledger = Ledger(folder / str(rule_count) / "sentinel/ledger.toml")
    ledger.add(
        Rule("command", f"tool{number} wipe", "deny") if number % 10 == 0 else Rule("shape", f"tool{number} build")
        for number in range(rule_count)
    )
    monitor = Monitor(Locations(ROOT, ROOT, HOME, ("/tmp",)), [ledger], ProgramCatalog())
    return lambda command: monitor.judge(ToolCall("1", MAIN, "bash", command, (Exec(command),), ""))


def dippy() -> Judge:
    analyze, config = import_module("dippy.core.analyzer").analyze, import_module("dippy.core.config").Config()
    return lambda command: analyze(command, config, Path(ROOT))


def nah() -> Judge:
    judge: Judge = import_module("nah.bash").classify_command
    return judge


def measure(judges: dict[str, Judge], commands: list[str]) -> None:
    times: dict[str, list[float]] = {name: [] for name in judges}
    errors = dict.fromkeys(judges, 0)
    order, random = list(judges), Random(0)
    for command in commands:
        # Each takes its turn on every command, in a fresh order, so load and warm caches favour none.
        random.shuffle(order)
        for name in order:
            start = time.perf_counter()
            try:
                judges[name](command)
            except Exception:
                errors[name] += 1
            times[name].append((time.perf_counter() - start) * 1e6)
    fastest = min((median(times[name]) for name in judges if not name.startswith("Sentinel")), default=None)
    print_table(
        ("One verdict", "Median, µs", "Beside the best peer", "99th percentile, µs", "Errors"),
        (
            (name, *_beside(median(taken), fastest), quantiles(taken, n=100)[-1], errors[name])
            for name, taken in times.items()
        ),
    )


def _beside(taken: float, fastest: float | None) -> tuple[float, float | str]:
    return taken, taken / fastest if fastest else ""


def measure_processes(peers: dict[str, Path], commands: list[str], home: Path) -> None:
    """The peers are hooks, which start once for each command. Each gets the same interpreter."""
    launch = "import sys; sys.path.append({!r}); from {} import main; main()"
    hooks = {name: ["-c", launch.format(str(path), HOOKS[name])] for name, path in peers.items()}
    own = ["-c", launch.format(".", "sentinel_tui.cli.main")]
    programs = {"Python alone": (["-c", "pass"], ""), **{name: (words, "") for name, words in hooks.items()}}
    for count in RULE_COUNTS:
        state = str(home / str(count))
        programs[f"Sentinel, {count:,} rules"] = ([*own, "grade", "--json", "-"], state)
        programs[f"ledger list, {count:,} rules"] = ([*own, "ledger", "list"], state)
    times: dict[str, list[float]] = {name: [] for name in programs}
    for command in Random(0).sample(commands, min(PROCESS_ROUNDS, len(commands))):
        event = {"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"command": command}}
        for name, (words, state) in programs.items():
            fed = json.dumps(event | {"cwd": str(home / "repo")}) if name in hooks else command
            environment = {"PATH": os.defpath, "HOME": str(home), "XDG_CONFIG_HOME": state or str(home)}
            start = time.perf_counter()
            subprocess.run(
                [sys.executable, *words],
                input=fed.encode(),
                env=environment,
                cwd=home / "repo",
                capture_output=True,
                check=True,
            )
            times[name].append((time.perf_counter() - start) * 1e3)
    fastest = min((median(times[name]) for name in hooks), default=None)
    print_table(
        ("Whole process", "Median, ms", "Beside the best peer"),
        ((name, *_beside(median(taken), fastest)) for name, taken in times.items()),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="JSON lines, each with a `command`")
    parser.add_argument("--dippy", type=Path, help="the `src` folder of a Dippy checkout")
    parser.add_argument("--nah", type=Path, help="the folder that nah was installed into")
    options = parser.parse_args()
    try:
        commands = [json.loads(line)["command"] for line in options.corpus.read_bytes().splitlines() if line.strip()]
    except (OSError, ValueError, KeyError) as error:
        parser.error(f"cannot read commands from {options.corpus}: {error!r}")
    with tempfile.TemporaryDirectory() as folder:
        # The peers then find no settings of yours, and leave nothing in your home.
        os.environ["HOME"] = folder
        judges = {f"Sentinel, {count:,} rules": sentinel(count, Path(folder)) for count in RULE_COUNTS}
        peers = {name: path.resolve() for name, path in (("Dippy", options.dippy), ("nah", options.nah)) if path}
        sys.path += map(str, peers.values())
        judges |= {name: {"Dippy": dippy, "nah": nah}[name]() for name in peers}
        measure(judges, commands)
        Path(folder, "repo").mkdir()
        measure_processes(peers, commands, Path(folder))


if __name__ == "__main__":
    main()
