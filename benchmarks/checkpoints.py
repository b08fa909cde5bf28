"""Times a step's checkpoints, as a session takes them, against `git add -A` and `git write-tree` on a shadow index.

Also measures what a growing log costs in history and memory.
"""

import asyncio
import os
import random
import resource
import shutil
import subprocess
import sys
import tempfile
import time
import tracemalloc
from argparse import ArgumentParser
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from tables import print_table

from sentinel_tui.checkpoints import disk_usage
from sentinel_tui.checkpoints.history import History
from sentinel_tui.checkpoints.leases import ANYWHERE, WriteSet
from sentinel_tui.checkpoints.records import PERSONS_EDITS, CheckpointMetadata
from sentinel_tui.journal.bus import EventBus
from sentinel_tui.journal.options import Options
from sentinel_tui.journal.store import Journal
from sentinel_tui.repo.write_log import LOG, Before, Ended, Writing, Written, encode, file_stamp
from sentinel_tui.session.timeline import Timeline
from sentinel_tui.workspace.workspace import Workspace

FILE_TOOL = "file tool"
TRACED = "traced command"
UNTRACED_GIT = "untraced command with git"
STEP_KINDS = (FILE_TOOL, TRACED, "untraced command", UNTRACED_GIT)
STEPS = 21
FILES_A_STEP = 3
SHELL_TAKES = 3
LOG_BYTES = 30_000_000
LOG_APPENDS = 120


def cpu_time():
    """Of this process and of its children that have ended."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def generate(root, count):
    for number in range(count):
        folder = root / f"p{number // 1000}" / f"m{number // 25}"
        if number % 25 == 0:
            folder.mkdir(parents=True)
        (folder / f"f{number}.py").write_text(f"value = {number}\n" * 20)
    subprocess.run(["git", "init", "-q", root], check=True)


def reach_for(kind, root, paths):
    """As session/write_set.py gives it."""
    if kind == FILE_TOOL:
        return WriteSet(named=frozenset(str(path.relative_to(root)) for path in paths))
    if kind == UNTRACED_GIT:
        return ANYWHERE
    return WriteSet(is_anywhere=True, git="could")


def edit(paths):
    for path in paths:
        path.write_bytes(path.read_bytes() + b"# edited\n")


def edit_with_log(paths, folder):
    """Leaves what the tracer would. benchmarks/sandbox.py times the tracer itself."""
    with (folder / LOG).open("ab") as log:
        for number, path in enumerate(paths):
            shutil.copy2(path, folder / str(number))
            log.write(encode(Writing(bytes(path), Before("file", file_stamp(path.stat()), str(number)))))
            edit([path])
            log.write(encode(Written(bytes(path), file_stamp(path.stat()))))
        log.write(encode(Ended()))


async def measure(root, scratch, clock):
    environment = {"PATH": os.environ["PATH"], "HOME": str(scratch), "SENTINEL_HOME": str(scratch / "state")}
    times = defaultdict(list)
    files, pick = sorted(root.rglob("*.py")), random.Random(0)

    @contextmanager
    def timed(name):
        started = clock()
        yield
        times[name].append(clock() - started)

    def run(*command):
        subprocess.run(command, cwd=root, env=environment, check=True, stdout=subprocess.DEVNULL)

    def git_snapshot():
        for words in (["add", "-A"], ["write-tree"]):
            run("git", f"--git-dir={scratch}/shadow", "--work-tree=.", *words)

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
        for kind in STEP_KINDS:
            paths = pick.sample(files, FILES_A_STEP)
            reach = reach_for(kind, root, paths)
            with timed("before"):
                trace_folder = await timeline.before_step("call", reach=reach, is_traced=kind == TRACED)
                if trace_folder:
                    await timeline.space_left()
            if trace_folder:
                edit_with_log(paths, trace_folder)
            else:
                edit(paths)
            with timed("after"):
                [checkpoint] = await timeline.after_step("call")
            assert len(checkpoint.changes) == FILES_A_STEP
            times[f"Sentinel, {kind}"].append(times.pop("before")[0] + times.pop("after")[0])
            with timed("git, step"):
                git_snapshot()
    await timeline.close()
    for _ in range(SHELL_TAKES):
        edit(pick.sample(files, FILES_A_STEP))
        with timed("sentinel checkpoint take"):
            run(Path(sys.executable).with_name("sentinel"), "checkpoint", "take")
    return {name: median(samples) * 1000 for name, samples in times.items()}


def compare(trees):
    """Each row's time in each tree. A step is also set beside git's, in the last tree."""
    *_, last = trees.values()
    steps = {f"Sentinel, {kind}" for kind in STEP_KINDS}
    print_table(
        ("Checkpoints, ms", *trees, "Times quicker than git"),
        (
            (name, *(times[name] for times in trees.values()), last["git, step"] / last[name] if name in steps else "")
            for name in last
        ),
    )


def measure_growing_log(scratch, clock):
    root, store, pick = scratch / "tree", scratch / "history", random.Random(0)
    root.mkdir()
    with (root / "run.log").open("w") as log:
        while log.tell() < LOG_BYTES:
            log.writelines(f"INFO request {pick.randbytes(32).hex()} served\n" for _ in range(1000))
    history, times = History(root, store), []
    history.take(CheckpointMetadata("start"))
    tracemalloc.start()
    for number in range(LOG_APPENDS):
        with (root / "run.log").open("a") as log:
            log.write(f"INFO line {number}\n")
        started = clock()
        [change] = history.take(PERSONS_EDITS).changes
        times.append(clock() - started)
        assert change.lines_added == 1
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    history.close()
    log = f"{LOG_BYTES / 1e6:.0f} MB that gains {LOG_APPENDS} lines"
    print_table(
        ("A growing log", "A checkpoint, ms", "History, MB", "Most memory allocated, MB"),
        [(log, median(times) * 1000, disk_usage.measure(store) / 1e6, peak / 1e6)],
    )


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("trees", nargs="*", default=["1000", "100000"], help="file counts, or repositories to clone")
    parser.add_argument("--cpu", action="store_true", help="count CPU time, for a busy machine")
    arguments = parser.parse_args()
    clock = time.perf_counter
    if arguments.cpu:
        clock = cpu_time
    trees = {}
    for tree in arguments.trees:
        with tempfile.TemporaryDirectory() as folder:
            root = Path(folder, "tree").resolve()
            if tree.isdigit():
                generate(root, int(tree))
            else:
                subprocess.run(["git", "clone", "-q", tree, root], check=True)
            time.sleep(2)  # both tools read very young files twice
            name = f"{int(tree):,} files" if tree.isdigit() else tree
            trees[name] = asyncio.run(measure(root, root.parent, clock))
    compare(trees)
    with tempfile.TemporaryDirectory() as folder:
        measure_growing_log(Path(folder).resolve(), clock)


if __name__ == "__main__":
    main()
