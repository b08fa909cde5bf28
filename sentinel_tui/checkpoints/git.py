"""Runs git for the few things that it alone does well, deaf to inherited variables and starting no other program."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from sentinel_tui.checkpoints.records import HistoryError

if TYPE_CHECKING:
    from subprocess import CompletedProcess

TIMEOUT_SECONDS = 120


def run_git(
    git_dir: Path | str, *arguments: str, user_config: bool = False, holding: tuple[int, ...] = ()
) -> "CompletedProcess[bytes]":
    import subprocess  # Reading a history seldom needs it, and starts sooner without.

    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    environment |= {"GIT_CONFIG_NOSYSTEM": "1", "GIT_OPTIONAL_LOCKS": "0", "GIT_ALLOW_PROTOCOL": "", "LC_ALL": "C"}
    if not user_config:
        environment["GIT_CONFIG_GLOBAL"] = os.devnull
    command = ["git", f"--git-dir={git_dir}", "-c", "core.fsmonitor=", "-c", f"core.hooksPath={os.devnull}", *arguments]
    try:
        return subprocess.run(
            command,
            cwd="/",
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=TIMEOUT_SECONDS,
            pass_fds=holding,
        )
    except FileNotFoundError as error:
        raise HistoryError("Checkpoints need git, which is not on PATH. Install it.") from error
    except subprocess.TimeoutExpired as error:
        raise HistoryError(f"git did not answer within {TIMEOUT_SECONDS} seconds for {git_dir}.") from error
