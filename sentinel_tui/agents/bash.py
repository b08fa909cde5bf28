"""Finds bash, and the script that resets it. Commands are graded as a bash without start-up files reads them."""

import shutil
from collections.abc import Mapping
from pathlib import Path

RESET = Path(__file__).with_name("reset.sh")
"""A script that takes out of a running bash what the user's start-up files put in."""


def find_bash(environment: Mapping[str, str]) -> str:
    return shutil.which("bash", path=environment.get("PATH")) or "/bin/bash"
