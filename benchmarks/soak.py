"""Runs `sentinel run` for many rounds against a scripted model, and compares its late rounds with its early ones."""

import itertools
import json
import os
import subprocess
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import psutil
from tables import print_table

sys.path.insert(0, str(Path(__file__).parents[1]))

from sentinel_tui.agents.script import Reply
from tests.support.command import SENTINEL
from tests.support.driver import write
from tests.support.model_server import ModelServer
from tests.support.repo import make_repo


def soak(rounds, folder):
    """For each round: when it ended, the memory in use in MB, and the open files."""
    numbers, samples = itertools.count(), []

    def script(request):
        server.requests.clear()
        return Reply("Done.") if request.messages[-1].role == "tool" else write("count", f"{next(numbers)}\n")

    environment = {"PATH": os.environ["PATH"]}
    for name in ("HOME", "SENTINEL_HOME", "TMPDIR"):
        (folder / name).mkdir()
        environment[name] = str(folder / name)
    with ModelServer(script) as server:
        command = [SENTINEL, "run", "Count", "--until", "cat count; false", "--rounds", str(rounds), "--json"]
        command += ["--base-url", server.openai_url, "--model", "scripted", "--price", "1,1"]
        with psutil.Popen(command, cwd=make_repo(folder / "repo"), env=environment, stdout=subprocess.PIPE) as run:
            for event in map(json.loads, run.stdout):
                if event["type"] == "RoundEnded":
                    samples.append((event["at"], run.memory_info().rss / 1e6, run.num_fds()))
    if len(samples) != rounds:
        sys.exit(f"The run ended after {len(samples)} rounds: {event}")
    return samples


def main():
    rounds = int(sys.argv[1]) if sys.argv[1:] else 1000
    with TemporaryDirectory() as folder:
        samples = soak(rounds, Path(folder))
    tenth, rows = rounds // 10, []
    for start in range(0, 10 * tenth, tenth):
        times, memory, files = zip(*samples[start : start + tenth], strict=True)
        taken = median(after - before for before, after in itertools.pairwise(times)) * 1000
        rows.append((f"{start + 1} to {start + tenth}", taken, median(memory), round(median(files))))
    print_table(("Rounds", "A round, ms", "Memory, MB", "Open files"), rows)


if __name__ == "__main__":
    main()
