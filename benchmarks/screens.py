"""Times the app in a real pty: first frame, resume, key to paint, memory and idle CPU. The model is scripted."""

import os
import re
import socket
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from pathlib import Path
from statistics import median, quantiles
from tempfile import TemporaryDirectory

import pexpect
import psutil

from sentinel_tui.checkpoints.records import Change, Checkpoint, Note
from sentinel_tui.session import events
from sentinel_tui.session.options import Options
from sentinel_tui.session.records.journal import Journal
from sentinel_tui.session.workspace import Workspace

STARTS = 9
KEYS = 40
IDLE_SECONDS = 3
FIRST_FRAME = "should the agent do"
BARE = f"""
from textual.app import App
from textual.widgets import Static
class Bare(App):
    def compose(self):
        yield Static({FIRST_FRAME!r})
Bare().run()
"""
SCRIPTED = """
import itertools, os, sys, pathlib
from sentinel_tui.agents.script import Call, Reply, is_preflight, proposal
from sentinel_tui.session.options import Options
from sentinel_tui.session.workspace import Workspace
from sentinel_tui.cli.tui import open_app
flood, floods = Reply(calls=(Call("bash", {"command": "cat flood.txt"}),)), itertools.count(1)
def script(request):
    if is_preflight(request):
        return proposal(["."])
    if request.messages[-1].role == "tool":
        return Reply("floodOver") if next(floods) % 5 == 0 else flood
    if "stream" in request.messages[-1].text:
        return Reply("Flowing words with **some** `markup`, and more of them.\\n\\n" * 300 + "streamOver", seconds=4)
    return flood
open_app(Workspace.find(pathlib.Path.cwd(), os.environ), Options(), resume=sys.argv[1], script=script)
"""


def seed(workspace, name, entries):
    """Of each five entries: a prompt, a reply, two calls and a checkpoint."""
    with closing(Journal(workspace.journal_file)) as journal:
        journal.begin(name, workspace.root, Options(agent="builtin"))
        journal.touch(name, name)
        for turn in range(1, entries // 5 + 1):
            past = [events.Prompted(turn, f"Task {turn}"), events.Said("main", f"I will **fix** `part{turn}.py`.")]
            for call in (f"{turn}a", f"{turn}b"):
                past.append(events.Decided(call, "main", "bash", "ls", True, "monitor", "read", "it only reads"))
                past.append(events.Finished(call, True, "a line of output\n" * 20))
            note, changes = Note("step", "ls", "main", name, turn), (Change(f"part{turn}.py", "changed", 3, 1),)
            past.append(events.Checkpointed(Checkpoint(f"{turn:040x}", time.time(), note, changes)))
            for event in (*past, events.TurnEnded(turn, "done")):
                journal.append(name, event)


@contextmanager
def started(workspace, *words, sign=FIRST_FRAME):
    """Gives the app at its first frame, and the milliseconds that this took."""
    start = time.perf_counter()
    app = pexpect.spawn(
        sys.executable, list(words), cwd=workspace.root, env=workspace.environment, dimensions=(40, 120), maxread=65536
    )
    app.timeout = 15
    app.delaybeforesend = app.delayafterread = None
    try:
        app.expect_exact(sign)
        yield app, (time.perf_counter() - start) * 1000
    finally:
        app.terminate(force=True)


def key_times(app, *, until=None):
    """Each key is a character that is nowhere else on screen, so its arrival is its paint."""
    times, seen = [], b""
    while (until.encode() not in seen) if until else len(times) < KEYS:
        key = chr(0x4E00 + key_times.sent)
        key_times.sent += 1
        start = time.perf_counter()
        app.send(key.encode())
        app.expect_exact(key.encode())
        times.append((time.perf_counter() - start) * 1000)
        seen = app.before
        app.expect(pexpect.TIMEOUT, timeout=0.02)
        seen += app.before
    app.send("\x7f" * len(times))
    app.expect_exact(FIRST_FRAME)
    return times


key_times.sent = 0


def idle_cpu(app):
    """Percent of a core, from the scheduler's own count, since clock ticks are too coarse."""

    def used():
        return sum(int(each.read_text().split()[0]) for each in Path(f"/proc/{app.pid}/task").glob("*/schedstat"))

    app.expect(pexpect.TIMEOUT, timeout=2)
    before = used()
    app.expect(pexpect.TIMEOUT, timeout=IDLE_SECONDS)
    return (used() - before) / 1e7 / IDLE_SECONDS


def measure(workspace, name):
    figures = {}
    with started(workspace, "-c", SCRIPTED, name) as (app, figures["resume, ms"]):
        figures["idle CPU, %"] = idle_cpu(app)
        figures["memory, MB"] = psutil.Process(app.pid).memory_info().rss / 1e6
        for load, sign in (("idle", ""), ("stream", "Flowing"), ("flood", "running")):
            if sign:
                app.send(load)
                app.expect(pexpect.TIMEOUT, timeout=0.2)
                app.send("\r")
                app.expect(re.escape(sign))
            times = key_times(app, until=sign and f"{load}Over")
            figures[f"key, {load}, median ms"] = median(times)
            figures[f"key, {load}, p95 ms"] = quantiles(times * 2, n=20, method="inclusive")[-1]
            figures[f"key, {load}, keys timed"] = len(times)
        figures["memory after the flood, MB"] = psutil.Process(app.pid).memory_info().rss / 1e6
    with closing(Journal(workspace.journal_file)) as journal:
        last = journal.events(name, only=events.Finished)[-1]
    if not (last.ok and "the last line" in last.output):
        sys.exit(f"The flood did not run to its end: {last.output[-300:]}")
    return figures


def first_frames(workspace, port):
    sentinel = (str(Path(sys.executable).with_name("sentinel")), "--agent", "builtin", "--model", "none")
    apps = {("-c", BARE): [], (*sentinel, "--base-url", f"http://127.0.0.1:{port}/v1"): []}
    for _ in range(STARTS):
        for words, times in apps.items():
            with started(workspace, *words) as (_, took):
                times.append(took)
    return [median(times) for times in apps.values()]


def main():
    with TemporaryDirectory() as folder:
        root, home = Path(folder, "repo"), Path(folder, "home")
        home.mkdir()
        subprocess.run(["git", "init", "-q", str(root)], check=True)
        environment = {"PATH": os.environ["PATH"], "LANG": "C.UTF-8", "TERM": "xterm-256color", "HOME": str(home)}
        workspace = Workspace.find(root, {**environment, "SENTINEL_HOME": f"{folder}/state"})
        with socket.create_server(("127.0.0.1", 0)) as silent:
            bare, ours = first_frames(workspace, silent.getsockname()[1])
        print(f"first frame: bare Textual {bare:.0f} ms, Sentinel {ours:.0f} ms, {ours / bare:.2f}x", flush=True)
        (root / "flood.txt").write_text(("x" * 99 + "\n") * 1_000_000 + "the last line\n")
        seed(workspace, "small", 100)
        seed(workspace, "large", 10_000)
        small, large = measure(workspace, "small"), measure(workspace, "large")
        print(f"{'entries':<30}{'100':>9}{'10,000':>9}")
        for name, few in small.items():
            print(f"{name:<30}{few:9.2f}{large[name]:9.2f}" + (f"{large[name] / few:8.2f}x" if few else ""))


if __name__ == "__main__":
    main()
