"""Runs the installed `sentinel` without a terminal."""

import subprocess
import sys
from pathlib import Path

SENTINEL = str(Path(sys.executable).with_name("sentinel"))


def run_sentinel(folder, environment, *words, stdin=""):
    command = [SENTINEL, *map(str, words)]
    return subprocess.run(command, cwd=folder, env=environment, input=stdin, capture_output=True, text=True)
