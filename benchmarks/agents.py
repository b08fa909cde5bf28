"""What Sentinel adds to one tool call of each agent: the real program, alone and supervised, on a scripted model."""

import argparse
import itertools
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.support import isolation

CALLS = 24
WARM_UP = 4
ROUNDS = 3
WAYS = ("alone", "supervised", "sandboxed")


def own_command(rig):
    """The agent's own way to run one prompt and ask nothing. The built-in agent has none."""
    match rig.kind.name:
        case "claude":
            from sentinel_tui.agents.claude.launch import bundled_program

            return [bundled_program(), "-p", "go", "--model", rig.model]
        case "codex":
            from sentinel_tui.agents.codex.settings import program

            # As under Sentinel, so that both start a login shell for each command.
            options = ["--dangerously-bypass-approvals-and-sandbox", "-c", "features.shell_snapshot=false"]
            return [program(), "exec", *options, "--model", rig.model, "go"]
        case "gemini":
            return [rig.kind.program(rig.environment), "--yolo", "--skip-trust", "--model", rig.model, "-p", "go"]
        case "pi":
            return [rig.kind.program(rig.environment), "--offline", "--model", rig.model, "-p", "go"]
        case "opencode":
            rig.environment["OPENCODE_CONFIG_CONTENT"] = json.dumps(
                {"permission": {"bash": "allow"}, "snapshot": False}
            )
            return [rig.kind.program(rig.environment), "run", "--model", rig.model, "go"]
    return None


def call_gaps(name, way, folder):
    """Milliseconds from each reply that holds a call to the request that brings its result."""
    from sentinel_tui.agents.script import Reply
    from tests.agents.rigs.base import rig_for
    from tests.support.command import SENTINEL
    from tests.support.model_server import ModelServer
    from tests.support.repo import make_repo

    environment, moments, results = {"PATH": os.environ["PATH"], "LANG": "C.UTF-8"}, [], []
    for variable in ("HOME", "SENTINEL_HOME", "TMPDIR"):
        (folder / variable).mkdir()
        environment[variable] = str(folder / variable)

    def script(request):
        if rig.is_chore(request):
            return Reply("Title")
        moments.append(time.perf_counter())
        results[:] = [message.text for message in request.messages if message.role == "tool"]
        return rig.bash(f"echo call-{len(moments)}") if len(moments) <= CALLS else Reply("Done.")

    with ModelServer(script) as server:
        rig = rig_for(name, make_repo(folder / "repo"), environment, server)
        command = [SENTINEL, "run", "go", "--write=.", "--price=0.01,0.01", *["--no-sandbox"] * (way == "supervised")]
        command += [f"--{option.replace('_', '-')}={value}" for option, value in rig.options.items()]
        if way == "alone" and not (command := own_command(rig)):
            return []
        ran = subprocess.run(command, cwd=rig.repo, env=environment, input="", capture_output=True, text=True)
    if ran.returncode or not results or f"call-{CALLS}" not in results[-1]:
        sys.exit(f"{name} did not run its calls ({way}):\n{ran.stdout[-2000:]}{ran.stderr[-2000:]}")
    return [(after - before) * 1000 for before, after in itertools.pairwise(moments[WARM_UP:])]


def main():
    isolation.leave_network()
    if not isolation.isolated():
        sys.exit("Other makers' agents run only in a network namespace, and none can be made here.")
    from sentinel_tui.agents.catalog import AGENTS

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("agents", nargs="*", default=list(AGENTS), help="all of them unless named")
    print(f"{'ms a call':<12}{'alone':>8}{'supervised':>12}{'adds':>8}{'sandboxed':>12}{'adds':>8}")
    for name in parser.parse_args().agents:
        gaps = {way: [] for way in WAYS}
        for _, way in itertools.product(range(ROUNDS), WAYS):
            with TemporaryDirectory() as folder:
                gaps[way] += call_gaps(name, way, Path(folder).resolve())
        alone, *others = (median(gaps[way] or [0]) for way in WAYS)
        print(f"{name:<12}{alone:8.1f}" + "".join(f"{each:12.1f}{each - alone:8.1f}" for each in others), flush=True)


if __name__ == "__main__":
    main()
