"""Runs `sentinel` as a process."""

import subprocess
import sys
from pathlib import Path

from tests.support.forked import Forked, can_fork

SENTINEL = str(Path(sys.executable).with_name("sentinel"))


def as_arguments(options):
    """The command line's words for fields of `Options`, and for `resume`."""
    words = []
    for name, value in options.items():
        flag = name.replace("_", "-")
        if isinstance(value, bool):
            words.append(f"--{flag}" if value else f"--no-{flag}")
        elif name == "price":
            words.append(f"--price={','.join(map(str, value))}")
        elif isinstance(value, tuple | list):
            words += [f"--{flag}={each}" for each in value]
        elif value is not None:
            words.append(f"--{flag}={value}")
    return words


def run_installed(folder, environment, *words, stdin=""):
    """Starts the executable. Use it to test start-up, imports, or what /proc shows of the process."""
    command = [SENTINEL, *map(str, words)]
    return subprocess.run(command, cwd=folder, env=environment, input=stdin, capture_output=True, text=True)


def run_sentinel(folder, environment, *words, stdin=""):
    """Like `run_installed`, through `start_sentinel`."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    process = start_sentinel(folder, environment, *words, text=True, **pipes)
    output, errors = process.communicate(stdin)
    return subprocess.CompletedProcess(words, process.returncode, output, errors)


def start_sentinel(folder, environment, *words, **streams):
    """Like `subprocess.Popen`, but where it can, the process is forked from one that has done the imports."""
    start = Forked if can_fork(environment) else subprocess.Popen
    return start([SENTINEL, *map(str, words)], cwd=folder, env=environment, **streams)
