"""What Sentinel adds to one tool call of each agent: the real program, alone and supervised, on a scripted model.

With --native, what it adds to a call and to the start in the agent's own screen.
"""

import argparse
import itertools
import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

sys.path.insert(0, str(Path(__file__).parents[1]))

from tables import print_table

from tests.support import isolation

WARM_UP = 4
WAYS = {
    "alone": None,
    "no sandbox": ["--no-sandbox"],
    "bubblewrap": ["--sandbox-backend", "bubblewrap"],
    "portable": ["--sandbox-backend", "portable"],
}
"""Sentinel's options for each."""
SCREENS = ("alone", "native", "app")
OPTIONS = {"write": ["."], "price": (0.01, 0.01)}


class TimedModel:
    """A script that asks for `calls` commands in turn, and notes when each request comes."""

    def __init__(self, rig, calls):
        self._calls = calls
        self._rig = rig
        self.moments = []
        self.ran_all = False
        rig.server.script = self._reply

    @property
    def gaps(self):
        """Milliseconds from each reply that holds a call to the request that brings its result."""
        return [(after - before) * 1000 for before, after in itertools.pairwise(self.moments[WARM_UP:])]

    def _reply(self, request):
        from sentinel_tui.agents.script import Reply

        if self._rig.is_chore(request):
            return Reply("Title")
        self.moments.append(time.perf_counter())
        if len(self.moments) <= self._calls:
            return self._rig.bash(f"echo call-{len(self.moments)}")
        results = [message.text for message in request.messages if message.role == "tool"]
        self.ran_all = f"call-{self._calls}" in results[-1]
        return Reply("Done.")


@contextmanager
def fresh_rig(name):
    from tests.agents.rigs.base import rig_for
    from tests.support.backends import INSTALLED
    from tests.support.model_server import ModelServer
    from tests.support.repo import make_repo

    with TemporaryDirectory() as temporary, ModelServer() as server:
        folder = Path(temporary).resolve()
        environment = {"PATH": f"{os.environ['PATH']}:{INSTALLED}", "LANG": "C.UTF-8"}
        for variable in ("HOME", "SENTINEL_HOME", "TMPDIR"):
            (folder / variable).mkdir()
            environment[variable] = str(folder / variable)
        yield rig_for(name, make_repo(folder / "repo"), environment, server)


def own_commands(rig):
    """The agent's own ways to ask nothing: for one prompt, and in its screen. The built-in agent has neither."""
    program, model = rig.kind.program(rig.environment), ["--model", rig.model]
    match rig.kind.name:
        case "claude":
            from sentinel_tui.agents.claude.launch import bundled_program

            return [bundled_program(), "-p", "go", *model], [bundled_program(), "--permission-mode", "default", *model]
        case "codex":
            from sentinel_tui.agents.codex import settings

            # As under Sentinel, so that both start a login shell for each command.
            options = ["--dangerously-bypass-approvals-and-sandbox", "-c", "features.shell_snapshot=false", *model]
            return [settings.program(), "exec", *options, "go"], [settings.program(), "--no-daemon", *options]
        case "gemini":
            return [program, "--yolo", "--skip-trust", *model, "-p", "go"], None
        case "pi":
            return [program, "--offline", *model, "-p", "go"], [program, "--offline", *model]
        case "opencode":
            rig.environment["OPENCODE_CONFIG_CONTENT"] = json.dumps(
                {"permission": {"bash": "allow"}, "snapshot": False}
            )
            return [program, "run", *model, "go"], [program, *model]
    return None, None


def call_gaps(name, way, calls):
    from tests.support.command import SENTINEL, as_arguments

    with fresh_rig(name) as rig:
        model = TimedModel(rig, calls)
        if way != "alone":
            command = [SENTINEL, "run", "go", *as_arguments(rig.options | OPTIONS), *WAYS[way]]
        elif not (command := own_commands(rig)[0]):
            return []
        ran = subprocess.run(command, cwd=rig.repo, env=rig.environment, input="", capture_output=True, text=True)
    if ran.returncode or not model.ran_all:
        sys.exit(f"{name} did not run its calls ({way}):\n{ran.stdout[-2000:]}{ran.stderr[-2000:]}")
    return model.gaps


def call_row(name, calls, rounds):
    gaps = {way: [] for way in WAYS}
    for _, way in itertools.product(range(rounds), WAYS):
        gaps[way] += call_gaps(name, way, calls)
    alone, *others = (median(gaps[way] or [0]) for way in WAYS)
    return name, alone or "", *(each - alone for each in others)


def time_in_screen(rig, screen, calls):
    """Milliseconds for a call, and from the launch to the prompt box and to the first model request."""
    from tests.support.command import SENTINEL, as_arguments

    command = [SENTINEL, "go" if screen == "app" else "--native", *as_arguments(rig.options | OPTIONS)]
    if screen == "alone":
        command = own_commands(rig)[1]
    model, launched = TimedModel(rig, calls), time.perf_counter()
    with rig.screen(command[1:], program=command[0], cwd=rig.repo, environment=rig.environment) as terminal:
        times = {}
        if screen != "app":
            terminal.wait_for(terminal.ready)
            times["prompt box"] = (time.perf_counter() - launched) * 1000
            terminal.submit("go")
        terminal.wait_until(lambda: model.moments, "the first request")
        terminal.is_reading = False
        terminal.wait_until(lambda: model.ran_all, "the calls to run")
        terminal.hang_up()
    return times | {"first request": (model.moments[0] - launched) * 1000, "a call": median(model.gaps)}


def screen_rows(name, calls, rounds):
    with fresh_rig(name) as alone, fresh_rig(name) as supervised:
        rigs, runs = {"alone": alone, "native": supervised, "app": supervised}, {each: [] for each in SCREENS}
        alone.use_own_screen()
        supervised.use_own_screen()
        for _, screen in itertools.product(range(1 + rounds), SCREENS):
            runs[screen].append(time_in_screen(rigs[screen], screen, calls))
    for what in ("prompt box", "first request", "a call"):
        # The first run fills the caches in HOME.
        by_itself, native, app = (median(run.get(what, 0) for run in runs[each][1:]) for each in SCREENS)
        beside_app = (app, native - app) if what == "a call" else ("", "")
        yield f"{name}: {what}", by_itself, native, native - by_itself, *beside_app


def main():
    isolation.hide_installed_agents()
    isolation.leave_network()
    if not isolation.isolated():
        sys.exit("Other makers' agents run only in a network namespace, and none can be made here.")
    from sentinel_tui.agents.catalog import AGENTS

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("agents", nargs="*", default=list(AGENTS), help="all of them unless named")
    parser.add_argument("--native", action="store_true", help="time the agents' own screens")
    parser.add_argument("--calls", type=int, default=24, help="in each run (default: 24)")
    parser.add_argument("--rounds", type=int, default=3, help="runs of each kind (default: 3)")
    arguments = parser.parse_args()
    if arguments.calls <= WARM_UP or arguments.rounds < 1:
        parser.error(f"it takes more than {WARM_UP} calls, and at least one round")
    size = arguments.calls, arguments.rounds
    if arguments.native:
        heads = ("Own screen, ms", "Alone", "`--native`", "More than alone", "Sentinel's app", "More than the app")
        rows = (row for name in arguments.agents if AGENTS[name].native for row in screen_rows(name, *size))
    else:
        heads = (f"One of {arguments.calls} calls, ms", "Alone", *(f"Added, {way}" for way in WAYS if way != "alone"))
        rows = (call_row(name, *size) for name in arguments.agents)
    print_table(heads, rows)


if __name__ == "__main__":
    main()
