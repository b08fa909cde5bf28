"""Times a review of 500 files and 50,000 changed lines over 1,000 checkpoints, beside `git diff`."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from sentinel_tui.checkpoints.hunks import Scope
from sentinel_tui.checkpoints.records import CheckpointMetadata
from sentinel_tui.review.changes import Changes
from sentinel_tui.workspace.workspace import Workspace

FILES, LINES, ROUNDS = 500, 300, 5


def write(root, number, edits):
    """Each edit replaces 25 lines, which counts as 50 changed."""
    path = root / f"m{number // 25}" / f"f{number}.py"
    path.parent.mkdir(exist_ok=True)
    rows = (f"value_{number}_{row} = {int(row // 100 < edits and row % 100 < 25)}\n" for row in range(LINES))
    path.write_text("".join(rows))


def build(workspace, run):
    for number in range(FILES):
        write(workspace.root, number, 0)
    run("git", "add", "-A")
    run("git", "-c", "user.name=A", "-c", "user.email=a@example.com", "commit", "-qm", "Start")
    with closing(Changes(workspace)) as changes:
        changes.history.take(CheckpointMetadata("start"))
        for step in range(2 * FILES):
            write(workspace.root, step % FILES, step // FILES + 1)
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


def main(folder):
    root = folder / "project"
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder), "SENTINEL_HOME": str(folder / "state")}
    root.mkdir()

    def run(*command):
        return subprocess.run(command, cwd=root, env=environment, check=True, capture_output=True).stdout

    run("git", "init", "-q")
    workspace = Workspace.find(root, environment)
    workspace.prepare()
    build(workspace, run)
    jobs = {
        "git diff": lambda: run("git", "diff"),
        "opening the review": lambda: open_review(workspace),
        "sentinel diff": lambda: run(sys.executable, "-m", "sentinel_tui", "diff"),
    }
    assert jobs["sentinel diff"]().count(b"\n@@ ") == 2 * FILES
    times = {name: [] for name in jobs}
    for _ in range(ROUNDS):
        for name, job in jobs.items():
            started = cpu_ms()
            job()
            times[name].append(cpu_ms() - started)
    medians = {name: statistics.median(each) for name, each in times.items()}
    target = 3 * medians["git diff"] + 100
    for name, median in medians.items():
        print(f"{name:<20}{median:7.0f} ms of CPU, {median / target:.2f} of the target of {target:.0f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary).resolve())
