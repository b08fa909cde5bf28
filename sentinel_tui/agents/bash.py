"""Commands are graded as bash reads them with no start-up files, so that is how an agent must run them."""

import shutil
from collections.abc import Mapping
from pathlib import Path

RESET = Path(__file__).with_name("reset.sh")
"""A script that takes out of a running bash what the user's start-up files put in."""


def find_bash(environment: Mapping[str, str]) -> str:
    return shutil.which("bash", path=environment.get("PATH")) or "/bin/bash"
