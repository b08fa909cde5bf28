"""The person's own git settings and programs, outside the sandbox."""

import asyncio
import os
import shutil
import signal
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from sentinel_tui.repo.git_config import path_in_setting
from sentinel_tui.sandbox.broker.messages import ENCODING, Refused, Reply

_KEPT_GIT_VARIABLES = ("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM", "GIT_ASKPASS")


class Host:
    """Runs programs for one command, with the settings as they were before that command began."""

    def __init__(
        self,
        *,
        root: str,
        home: str,
        environment: Mapping[str, str],
        settings: Sequence[tuple[str, str]],
        is_trusted: Callable[[str], bool],
    ) -> None:
        """`is_trusted` is false for a path that a contained command can write."""
        self.home = home
        self.environment = environment
        self.settings = settings
        self._root = root
        self._is_trusted = is_trusted

    def setting(self, *names: str) -> str:
        """The value that was given last under any of these names, or ''."""
        return next((value for name, value in reversed(self.settings) if name in names), "")

    def path(self, value: str) -> str:
        return path_in_setting(value, self._root, self.home)

    def program(self, name: str) -> str:
        """Its path. One that a contained command could have replaced is refused."""
        found = shutil.which(self.path(name) if "/" in name else name, path=self._search_path())
        if not found or not (self._is_trusted(found) and self._is_trusted(os.path.realpath(found))):
            raise Refused(f"{name} was not found outside the folders that commands can write.")
        return found

    async def run(self, argv: Sequence[str], data: str = "") -> Reply:
        """Gives it `data` as input, and collects what it prints."""
        pipe = asyncio.subprocess.PIPE
        return await self.run_on((pipe, pipe, pipe), argv, data)

    async def run_on(self, descriptors: Sequence[int], argv: Sequence[str], data: str = "") -> Reply:
        """Runs it with these as its input, output and errors, and no terminal. Cancelling ends it."""
        process = await asyncio.create_subprocess_exec(
            *argv,
            stdin=descriptors[0],
            stdout=descriptors[1],
            stderr=descriptors[2],
            cwd="/",
            env=self._variables(),
            start_new_session=True,
        )
        try:
            output, errors = await process.communicate(data.encode(ENCODING) if process.stdin else None)
        except asyncio.CancelledError:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.wait()
            raise
        return Reply(await process.wait(), (output or b"").decode(ENCODING), (errors or b"").decode(ENCODING))

    def _search_path(self) -> str:
        folders = filter(os.path.isabs, self.environment.get("PATH", os.defpath).split(os.pathsep))
        return os.pathsep.join(
            folder for folder in folders if self._is_trusted(folder) and self._is_trusted(os.path.realpath(folder))
        )

    def _variables(self) -> dict[str, str]:
        kept = {
            name: value
            for name, value in self.environment.items()
            if not name.startswith("GIT_") or name in _KEPT_GIT_VARIABLES
        }
        return kept | {"PATH": self._search_path(), "GIT_TERMINAL_PROMPT": "0"}
