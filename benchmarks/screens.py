"""Times the app in a real pty: its start, a session under load, and every screen. The model is scripted."""

import asyncio
import os
import re
import socket
import subprocess
import sys
import time
from argparse import ArgumentParser
from collections import defaultdict
from contextlib import closing, contextmanager
from decimal import Decimal
from itertools import count
from pathlib import Path
from statistics import median, quantiles
from tempfile import TemporaryDirectory

import pexpect
import psutil
from tables import print_table

from sentinel_tui.agents.script import Call, Reply
from sentinel_tui.checkpoints.records import Change, Checkpoint, CheckpointMetadata
from sentinel_tui.journal import events
from sentinel_tui.journal.options import Options
from sentinel_tui.journal.store import Journal
from sentinel_tui.policy.ledger import Ledger
from sentinel_tui.policy.rules import Rule
from sentinel_tui.session.session import Session
from sentinel_tui.workspace.workspace import Workspace

SENTINEL = str(Path(sys.executable).with_name("sentinel"))
STARTS, VISITS = 9, 5
RULES, SESSIONS, TURNS, ROUNDS = 100, 20, 10, 20
"""The usual size."""
QUIET_SECONDS = 0.25
DOWN, RIGHT, PAGE_DOWN = "\x1b[B", "\x1b[C", "\x1b[6~"
SCREENS = {
    "ledger": ("", "\x0c", " build", "1", " of "),
    "timeline": ("", "\x1a", "undo this", DOWN, "undo this"),
    "spend": ("/spend", "\r", "cache read", RIGHT, "/repo"),
    "authority": ("", "\x14", "CEILING", PAGE_DOWN, "refused"),
    "help": ("", "\x1bOP", "Keys and commands", DOWN, "/undo"),
    "palette": ("", "\x10", "/timeline", "q", "/quit"),
    "search": ("", "\x06", "older", "e", " of "),
    "launcher": ("", "\x0e", "Or resume", "\x06ǂ", "No session matches"),
}
"""What to type first, the key that opens it, words that show it open, a key on it, and words that show the answer."""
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
from sentinel_tui.journal.options import Options
from sentinel_tui.workspace.workspace import Workspace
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
            note, changes = (
                CheckpointMetadata("step", "ls", "main", name, turn),
                (Change(f"part{turn}.py", "changed", 3, 1),),
            )
            past.append(events.Checkpointed(Checkpoint(f"{turn:040x}", time.time(), note, changes)))
            for event in (*past, events.TurnEnded(turn, "done")):
                journal.append(name, event)


@contextmanager
def started(workspace, *words, sign=FIRST_FRAME, program=sys.executable):
    """Gives the app once it has painted `sign`, and the milliseconds that this took."""
    start = time.perf_counter()
    app = pexpect.spawn(
        program, list(words), cwd=workspace.root, env=workspace.environment, dimensions=(40, 120), maxread=65536
    )
    app.timeout = 60
    app.delaybeforesend = app.delayafterread = None
    try:
        app.expect_exact(sign)
        yield app, (time.perf_counter() - start) * 1000
    finally:
        app.terminate(force=True)
        app.close()  # Left to the collector, its pause would fall inside the next measurement.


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
    with started(workspace, "-c", SCRIPTED, name, sign="SPEND") as (app, figures["resume, ms"]):
        app.expect_exact(" ready")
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


def starts(workspace, port, toad):
    """To the first frame, and to the whole screen, which takes the keys typed meanwhile."""
    server = ("--agent", "builtin", "--model", "none", "--base-url", f"http://127.0.0.1:{port}/v1")
    apps = {
        "bare Textual": (sys.executable, ("-c", BARE), FIRST_FRAME, None),
        "a session": (sys.executable, (SENTINEL, *server), FIRST_FRAME, "SPEND"),
        "the launcher": (sys.executable, (SENTINEL,), "starting", "Start an agent"),
        "watch": (sys.executable, (SENTINEL, "watch"), "starting", "Rounds"),
        "demo": (sys.executable, (SENTINEL, "demo"), FIRST_FRAME, "SPEND"),
    }
    if toad:  # With no network, since it reports its use by default.
        apps["Toad"] = ("unshare", ("-rn", toad), "Toad", None)
    times = {name: [] for name in apps}
    for _ in range(STARTS):
        for name, (program, words, first, whole) in apps.items():
            with started(workspace, *words, sign=first, program=program) as (app, took):
                times[name].append((took, took + (until_painted(app, "", whole) if whole else 0)))
    medians = {name: [median(each) for each in zip(*pairs, strict=True)] for name, pairs in times.items()}
    bare = medians["bare Textual"][0]
    print_table(
        ("Start", "First frame, ms", "Beside bare Textual", "Whole screen, ms", "Beside bare Textual"),
        ((name, first, first / bare, whole, whole / bare) for name, (first, whole) in medians.items()),
    )


def until_painted(app, keys, sign):
    start = time.perf_counter()
    app.send(keys)
    app.expect_exact(sign)
    return (time.perf_counter() - start) * 1000


def settle(app):
    """Reads all that is still to be painted, so that none of it passes for the next key's."""
    while app.expect([r"(?s).+", pexpect.TIMEOUT], timeout=QUIET_SECONDS) == 0:
        pass


async def work(workspace, turns):
    """A real session. Each turn writes five files and is refused a sixth."""
    files = count()

    def script(request):
        if request.messages[-1].role == "tool":
            return Reply("Done.")
        paths = [*(f"src/part{next(files)}.py" for _ in range(5)), f"{workspace.state}/{next(files)}"]
        return Reply(calls=tuple(Call("write", {"path": path, "content": "value = 1\n" * 40}) for path in paths))

    options = Options("builtin", budget=Decimal(10_000), price=(Decimal(1), Decimal(1)), sandbox=False, write=(".",))
    session = Session(workspace, options, script=script, attended=False)
    for turn in range(turns):
        session.send(f"Task {turn}")
        await session.idle()
    await session.close()
    return session.id


def seed_loop(workspace, rounds):
    seed(workspace, "loop", rounds * 10)
    with closing(Journal(workspace.journal_file)) as journal:
        journal.begin("loop", workspace.root, Options(agent="builtin", loop=True))
        journal.append("loop", events.LoopStarted("Mend it", "make test", "", 1))
        for number in range(1, rounds + 1):
            journal.append("loop", events.RoundEnded(number, Decimal(number % 7), 60, "", 0, False, "FAILED\n" * 50, 0))
        journal.append("loop", events.LoopEnded("stuck", "Stuck."))


def screen_times(workspace, scale):
    Ledger(workspace.ledger_file).add([Rule("shape", f"tool{number} build") for number in range(RULES * scale)])
    for number in range(SESSIONS * scale):
        seed(workspace, f"{number:08x}", 100)
    seed_loop(workspace, ROUNDS * scale)
    session, times = asyncio.run(work(workspace, TURNS * scale)), defaultdict(list)
    with started(workspace, "-c", SCRIPTED, session, sign=" ready") as (app, _):
        for _ in range(VISITS):
            for name, (before, opener, sign, key, answer) in SCREENS.items():
                app.send(before)
                settle(app)
                times[f"{name}, open"].append(until_painted(app, opener, sign))
                settle(app)
                times[f"{name}, a key"].append(until_painted(app, key.encode(), answer))
                settle(app)
                app.send("\x1b")
                time.sleep(QUIET_SECONDS)
    for _ in range(VISITS):
        with started(workspace, SENTINEL, "watch", sign="Rounds") as (app, took):
            settle(app)
            times["loop, start"].append(took)
            times["loop, a key"].append(until_painted(app, DOWN, "FAILED"))
    return {name: median(each) for name, each in times.items()}


def compare(heads, small, large):
    rows = ((name, few, large[name], large[name] / few if few else "") for name, few in small.items())
    print_table((*heads, "Ratio"), rows)


@contextmanager
def fresh_workspace():
    with TemporaryDirectory() as folder:
        root, home = Path(folder, "repo"), Path(folder, "home")
        home.mkdir()
        subprocess.run(["git", "init", "-q", str(root)], check=True)
        environment = {"PATH": os.environ["PATH"], "LANG": "C.UTF-8", "TERM": "xterm-256color", "HOME": str(home)}
        workspace = Workspace.find(root, {**environment, "SENTINEL_HOME": f"{folder}/state"})
        workspace.prepare()
        yield workspace


def main():
    parts = ("start", "session", "screens")
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--toad", metavar="PATH", help="also time this `toad` command to its first frame")
    parser.add_argument("--only", choices=parts)
    arguments = parser.parse_args()
    wanted = [arguments.only] if arguments.only else parts
    if "start" in wanted:
        with fresh_workspace() as workspace, socket.create_server(("127.0.0.1", 0)) as silent:
            seed_loop(workspace, ROUNDS)
            starts(workspace, silent.getsockname()[1], arguments.toad)
    if "session" in wanted:
        with fresh_workspace() as workspace:
            (workspace.root / "flood.txt").write_text(("x" * 99 + "\n") * 1_000_000 + "the last line\n")
            seed(workspace, "small", 100)
            seed(workspace, "large", 10_000)
            heads = ("A session", "100 entries", "10,000 entries")
            compare(heads, measure(workspace, "small"), measure(workspace, "large"))
    if "screens" in wanted:
        with fresh_workspace() as usual, fresh_workspace() as large:
            compare(("Screen, ms", "Usual", "Ten times"), screen_times(usual, 1), screen_times(large, 10))


if __name__ == "__main__":
    main()
