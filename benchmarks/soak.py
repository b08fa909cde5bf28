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
        rows.append((median(b - a for a, b in itertools.pairwise(times)) * 1000, median(memory), median(files)))
        print("rounds {:>5} on: {:6.1f} ms a round, {:6.1f} MB, {:.0f} open files".format(start + 1, *rows[-1]))
    print(f"last tenth / second tenth: time {rows[-1][0] / rows[1][0]:.2f}, memory {rows[-1][1] / rows[1][1]:.2f}")


if __name__ == "__main__":
    main()
