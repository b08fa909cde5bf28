"""Times a review of 500 files and 50,000 changed lines over 1,000 checkpoints, beside `git diff`."""

import os
import statistics
import subprocess
import sys
import time
from contextlib import closing

from screens import DOWN, RIGHT, SCRIPTED, compare, fresh_workspace, seed, settle, started, until_painted
from tables import print_table

from sentinel_tui.checkpoints.hunks import Scope
from sentinel_tui.checkpoints.records import CheckpointMetadata
from sentinel_tui.review.changes import Changes

FILES, LINES, ROUNDS = 500, 300, 5


def write(root, number, edits):
    """Each edit replaces 25 lines, which counts as 50 changed."""
    path = root / f"m{number // 25}" / f"f{number}.py"
    path.parent.mkdir(exist_ok=True)
    rows = (f"value_{number}_{row} = {int(row // 100 < edits and row % 100 < 25)}\n" for row in range(LINES))
    path.write_text("".join(rows))


def runner(workspace):
    def run(*command):
        done = subprocess.run(command, cwd=workspace.root, env=workspace.environment, check=True, capture_output=True)
        return done.stdout

    return run


def build(workspace, files):
    run = runner(workspace)
    seed(workspace, "session", 100)
    for number in range(files):
        write(workspace.root, number, 0)
    run("git", "add", "-A")
    run("git", "-c", "user.name=A", "-c", "user.email=a@example.com", "commit", "-qm", "Start")
    with closing(Changes(workspace)) as changes:
        changes.history.take(CheckpointMetadata("start"))
        for step in range(2 * files):
            write(workspace.root, step % files, step // files + 1)
            changes.history.take(CheckpointMetadata("step", "edit", "main", "session", step // 50 + 1))


def open_review(workspace):
    """All that the first screen needs: the files, and the first one's hunks."""
    with closing(Changes(workspace)) as changes:
        review = changes.review(Scope())
        assert sum(file.lines_added + file.lines_removed for file in review.files) == 50_000
        review.hunks(review.files[0].path)


def cpu_ms():
    times = os.times()
    return (time.process_time() + times.children_user + times.children_system) * 1000


def screen_times(workspace):
    """Milliseconds from a key to its paint, in a real pty. The model is scripted."""
    with started(workspace, "-c", SCRIPTED, "session", sign=" ready") as (app, _):

        def timed(key):
            settle(app)
            return until_painted(app, key, "value_")

        times = {"first file drawn": timed("\x1bOQ")}
        for name, key in (("next file", RIGHT), ("next line", DOWN)):
            times[name] = statistics.median(timed(key) for _ in range(ROUNDS))
    return times


def time_commands(workspace):
    run = runner(workspace)
    jobs = {
        "git diff": lambda: run("git", "diff"),
        "opening the review": lambda: open_review(workspace),
        "sentinel diff": lambda: run(sys.executable, "-m", "sentinel_tui", "diff"),
    }
    assert jobs["sentinel diff"]().count(b"\n@@ ") == 2 * FILES
    times = {name: [] for name in jobs}
    for _ in range(ROUNDS):
        for name, job in jobs.items():
            start = cpu_ms()
            job()
            times[name].append(cpu_ms() - start)
    medians = {name: statistics.median(each) for name, each in times.items()}
    print_table(
        ("The large review", "CPU, ms", "Beside git diff"),
        ((name, median, median / medians["git diff"]) for name, median in medians.items()),
    )


if __name__ == "__main__":
    with fresh_workspace() as small, fresh_workspace() as large:
        build(small, 10)
        build(large, FILES)
        compare(("Key to paint, ms", "10 files", f"{FILES} files"), screen_times(small), screen_times(large))
        time_commands(large)
