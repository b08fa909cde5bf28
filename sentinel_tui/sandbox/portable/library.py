"""Finds the library, and keeps one Node process that turns its settings into command lines."""

import json
import shlex
import subprocess
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from sentinel_tui.repo.npm import npm_install, npm_version, version_numbers
from sentinel_tui.repo.system_programs import SYSTEM_PATH
from sentinel_tui.sandbox.advice import how_to_install
from sentinel_tui.sandbox.mount_table import Option
from sentinel_tui.sandbox.namespaces import NoSandbox
from sentinel_tui.sandbox.portable.linux_options import for_a_session

PACKAGE = "@anthropic-ai/sandbox-runtime"
VERSION = "0.0.78"
"""The functions that take settings for one command are not in its public index, so no other version will do."""
OLDEST_NODE = "20.11"
SEATBELT = "/usr/bin/sandbox-exec"


class Library:
    """Used on one thread at a time."""

    def __init__(self, find: Callable[[str], str | None], platform: str) -> None:
        node, program = find("node"), find("srt")
        if not node:
            raise NoSandbox(f"The portable sandbox needs Node {OLDEST_NODE}. Install it: {_how_to_get_node(platform)}")
        if not program or npm_version(program, PACKAGE) != VERSION:
            raise NoSandbox(f"The portable sandbox needs {PACKAGE} {VERSION}. Install it: {_how_to_get_it()}")
        folder = Path(program).resolve().parents[1]
        self._argv = [node, str(Path(__file__).with_name("wrap.mjs")), str(folder), platform]
        self._platform = platform
        self._process = self._start()

    def command_line(self, settings: Mapping[str, object], folder: Path) -> list[Option]:
        """It must be run in `folder`, which must not be writable inside. Raises OSError if the library refuses."""
        if self._process.poll() is not None:
            self.close()
            self._process = self._start()
        assert self._process.stdin and self._process.stdout and self._process.stderr
        with suppress(BrokenPipeError):
            self._process.stdin.write(json.dumps({"folder": str(folder), "settings": settings}).encode() + b"\n")
            self._process.stdin.flush()
        line = self._process.stdout.readline()
        if not line:
            _check_age(self._argv[0])
            said = self._process.stderr.read().decode(errors="replace").splitlines()
            raise OSError(f"{PACKAGE} stopped: {next((each for each in said if 'Error' in each), 'it gave no reason')}")
        reply = json.loads(line)
        if "error" in reply:
            raise OSError(f"{PACKAGE} refused the settings: {reply['error']}")
        words = shlex.split(reply["command"])
        if self._platform == "darwin":
            # The library's variables come before that. Sentinel sets its own.
            return [Option(words[words.index(SEATBELT) :])]
        return for_a_session(words)

    def close(self) -> None:
        with suppress(BrokenPipeError), self._process:
            self._process.kill()

    def _start(self) -> "subprocess.Popen[bytes]":
        pipe = subprocess.PIPE
        return subprocess.Popen(
            self._argv, stdin=pipe, stdout=pipe, stderr=pipe, cwd="/", env={"PATH": SYSTEM_PATH}, start_new_session=True
        )


def _how_to_get_it() -> str:
    return npm_install(f"{PACKAGE}@{VERSION}")


def _how_to_get_node(platform: str) -> str:
    return f"{'brew install node' if platform == 'darwin' else how_to_install('nodejs npm')} && {_how_to_get_it()}"


def _check_age(node: str) -> None:
    """Ubuntu 22.04 has Node 12, which says only that the syntax is wrong."""
    said = subprocess.run([node, "--version"], capture_output=True, text=True, env={}, check=False).stdout.strip()
    if said and version_numbers(said) < version_numbers(OLDEST_NODE):
        need = f"The portable sandbox needs Node {OLDEST_NODE}, and {node} is {said}."
        raise NoSandbox(f"{need} Install a newer one from nodejs.org into /usr/local.")
