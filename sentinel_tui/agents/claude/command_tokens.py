"""The last check before a command runs, made by Claude Code's own shell.

A hook of the user's can answer Claude Code before Sentinel has swapped a command for its contained form. So the
contained form carries a token, and the shell runs no command without one.
"""

import asyncio
import shlex
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

from sentinel_tui.repo.files import write_atomically

START_SECONDS = 10
"""A background call ends before its shell has started."""
_ANY = "*"
_REFUSE = "echo 'Not run: a hook took this command out of the sandbox.' >&2; exit 126"


class CommandTokens:
    """Keeps the shell script that lists the tokens of the commands now allowed."""

    def __init__(self) -> None:
        self._patterns: dict[str, str] = {}
        self._file: Path | None = None
        """In Claude Code's own screen there is none: the plugin checks each command as it starts."""

    def keep_in(self, folder: Path) -> str:
        """Returns the line that the shell must run before each command."""
        self._file = folder / "tokens.sh"
        self._write()
        return f". {shlex.quote(str(self._file))} || exit 126\n"

    def issue(self, call_id: str, contained: str | None) -> str | None:
        """The contained form with its token. While an uncontained command is open, it has none and any may run."""
        token = uuid4().hex
        self._patterns[call_id] = f"*{token}*" if contained else _ANY
        self._write()
        return contained and f"{contained} # {token}"

    def withdraw(self, call_id: str, *, is_background: bool) -> None:
        if is_background:
            asyncio.get_running_loop().call_later(START_SECONDS, lambda: self.withdraw(call_id, is_background=False))
        elif self._patterns.pop(call_id, None):
            # The folder goes with the process.
            with suppress(OSError):
                self._write()

    def _write(self) -> None:
        if self._file is None:
            return
        # The text is empty under a shell prefix of the user's that runs commands from a script.
        patterns = "|".join(["''", *self._patterns.values()])
        text = '"${BASH_EXECUTION_STRING-}${ZSH_EXECUTION_STRING-}"'
        script = f"case {text} in {patterns}) ;; *) {_REFUSE};; esac\n"
        write_atomically(self._file, script.encode(), durable=False)
