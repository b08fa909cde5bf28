"""Times a step's checkpoints, as a session takes them, against `git add -A` and `git write-tree` on a shadow index."""

import asyncio
import os
import random
import subprocess
import sys
import tempfile
import time
from argparse import ArgumentParser
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from sentinel_tui.journal.bus import EventBus
from sentinel_tui.journal.options import Options
from sentinel_tui.journal.store import Journal
from sentinel_tui.session.timeline import Timeline
from sentinel_tui.workspace.workspace import Workspace

STEPS = 21
FILES_A_STEP = 3
SHELL_TAKES = 3


def generate(root, count):
    for number in range(count):
        folder = root / f"p{number // 1000}" / f"m{number // 25}"
        if number % 25 == 0:
            folder.mkdir(parents=True)
        (folder / f"f{number}.py").write_text(f"value = {number}\n" * 20)
    subprocess.run(["git", "init", "-q", root], check=True)


async def measure(root, scratch):
    environment = {"PATH": os.environ["PATH"], "HOME": str(scratch), "SENTINEL_HOME": str(scratch / "state")}
    times = defaultdict(list)
    files, pick = sorted(root.rglob("*.py")), random.Random(0)

    @contextmanager
    def timed(name):
        started = time.perf_counter()
        yield
        times[name].append(time.perf_counter() - started)

    def run(*command):
        subprocess.run(command, cwd=root, env=environment, check=True, stdout=subprocess.DEVNULL)

    def git_snapshot():
        for words in (["add", "-A"], ["write-tree"]):
            run("git", f"--git-dir={scratch}/shadow", "--work-tree=.", *words)

    def edit():
        for path in pick.sample(files, FILES_A_STEP):
            path.write_bytes(path.read_bytes() + b"# edited\n")

    run("git", "init", "-q", "--bare", scratch / "shadow")
    with timed("git, first"):
        git_snapshot()
    workspace = Workspace.find(root, environment)
    journal = Journal(workspace.journal_file)
    journal.begin("benchmark", root, Options())
    timeline = Timeline(workspace, EventBus(journal, "benchmark"))
    with timed("Sentinel, first"):
        with timed("Sentinel, until the agent may start"):
            await timeline.open()
        await timeline.checkpoints()
    for _ in range(STEPS):
        with timed("before"):
            await timeline.before_step("call")
        edit()
        with timed("after"):
            [checkpoint] = await timeline.after_step("call")
        assert len(checkpoint.changes) == FILES_A_STEP
        with timed("git, step"):
            git_snapshot()
    times["Sentinel, step"] = list(map(sum, zip(times.pop("before"), times.pop("after"), strict=True)))
    await timeline.close()
    for _ in range(SHELL_TAKES):
        edit()
        with timed("sentinel checkpoint take"):
            run(Path(sys.executable).with_name("sentinel"), "checkpoint", "take")
    for name, samples in times.items():
        print(f"  {name:<38}{median(samples) * 1000:>10.1f} ms")
    print(f"  {'git / Sentinel, step':<38}{median(times['git, step']) / median(times['Sentinel, step']):>10.1f} x")


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("trees", nargs="*", default=["1000", "100000"], help="file counts, or repositories to clone")
    for tree in parser.parse_args().trees:
        with tempfile.TemporaryDirectory() as folder:
            root = Path(folder, "tree").resolve()
            if tree.isdigit():
                generate(root, int(tree))
            else:
                subprocess.run(["git", "clone", "-q", tree, root], check=True)
            time.sleep(2)  # both tools read very young files twice
            print(tree)
            asyncio.run(measure(root, root.parent))
            sys.stdout.flush()


if __name__ == "__main__":
    main()
