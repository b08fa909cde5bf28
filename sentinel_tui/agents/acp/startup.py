"""Keeps provider keys, aliases and functions from an unknown agent's commands, through bash's start-up file."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from sentinel_tui.agents.bash import RESET, find_bash
from sentinel_tui.repo.environment import key_names


class Startup:
    """A temporary bash start-up file, and the environment that points to it."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self._folder = TemporaryDirectory(prefix="sentinel-")
        self._switch = Path(self._folder.name, "hide")
        names = " ".join(filter(str.isidentifier, key_names(environment)))
        lines = []
        if own := environment.get("BASH_ENV"):
            lines = [f". {shlex.quote(own)}"]
        lines.append(
            f"if [ -e {shlex.quote(str(self._switch))} ]; then . {shlex.quote(str(RESET))}; unset {names}; fi\n"
        )
        script = self._switch.with_name("startup.sh")
        script.write_text("\n".join(lines))
        self.environment = {**environment, "BASH_ENV": str(script), "SHELL": find_bash(environment)}

    def hide_keys(self, hide: bool) -> None:
        """Only while an allowed call is open: the agent itself, which needs its key, may start through bash."""
        if hide:
            self._switch.touch()
        else:
            self._switch.unlink(missing_ok=True)

    def close(self) -> None:
        self._folder.cleanup()
