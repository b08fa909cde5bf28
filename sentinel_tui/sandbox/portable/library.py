"""Finds the library, and keeps one Node process that turns its settings into command lines."""

import json
import os
import shlex
import subprocess
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from sentinel_tui.repo.paths import within
from sentinel_tui.repo.system_programs import SYSTEM_PATH
from sentinel_tui.sandbox.advice import how_to_install
from sentinel_tui.sandbox.mount_table import Option
from sentinel_tui.sandbox.namespaces import NoSandbox

PACKAGE = "@anthropic-ai/sandbox-runtime"
VERSION = "0.0.78"
"""The functions that take settings for one command are not in its public index, so no other version will do."""
INSTALL = f"npm install -g {PACKAGE}@{VERSION}"
SEATBELT = "/usr/bin/sandbox-exec"
_OPERANDS = {"--bind": 2, "--ro-bind": 2, "--setenv": 2, "--tmpfs": 1}


class Library:
    """Used on one thread at a time."""

    def __init__(self, find: Callable[[str], str | None], platform: str) -> None:
        node, program = find("node"), find("srt")
        if not node:
            raise NoSandbox(f"The portable sandbox needs Node 20.11. Install it: {_how_to_get_node(platform)}")
        folder = Path(os.path.realpath(program)).parents[1] if program else None
        if _version_in(folder) != VERSION:
            raise NoSandbox(f"The portable sandbox needs {PACKAGE} {VERSION}. Install it: {INSTALL}")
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
            said = self._process.stderr.read().decode(errors="replace").splitlines()
            raise OSError(f"{PACKAGE} stopped: {next((each for each in said if 'Error' in each), 'it gave no reason')}")
        reply = json.loads(line)
        if "error" in reply:
            raise OSError(f"{PACKAGE} refused the settings: {reply['error']}")
        words = shlex.split(reply["command"])
        if self._platform == "darwin":
            return [
                Option(words[words.index(SEATBELT) :])
            ]  # Its own variables come before that. Sentinel sets its own.
        return _for_a_session(words)

    def close(self) -> None:
        with suppress(BrokenPipeError), self._process:
            self._process.kill()

    def _start(self) -> "subprocess.Popen[bytes]":
        pipe = subprocess.PIPE
        return subprocess.Popen(
            self._argv, stdin=pipe, stdout=pipe, stderr=pipe, cwd="/", env={"PATH": SYSTEM_PATH}, start_new_session=True
        )


def _how_to_get_node(platform: str) -> str:
    return f"{'brew install node' if platform == 'darwin' else how_to_install('nodejs npm')} && {INSTALL}"


def _version_in(folder: Path | None) -> str:
    with suppress(OSError, ValueError, AttributeError):
        if folder and (manifest := json.loads((folder / "package.json").read_bytes())).get("name") == PACKAGE:
            return str(manifest.get("version"))
    return ""


def _for_a_session(words: list[str]) -> list[Option]:
    """Makes bubblewrap act as Seatbelt does.

    Jobs outlive their command, a write to a hidden folder fails, and a path that has gone is passed over.
    """
    if words[1] == "-c":
        raise OSError("the tree has too many secret and protected files for the portable sandbox")
    options = [Option(words[:1])]
    hidden: dict[str, Option] = {}
    at = 1
    while words[at] != "--dev":
        option = words[at : at + 1 + _OPERANDS.get(words[at], 0)]
        at += len(option)
        if option[0] in ("--bind", "--ro-bind", "--tmpfs") and os.path.isabs(path := option[-1]):
            options.append(Option(option, while_exists=path))
            hidden = {each: late for each, late in hidden.items() if not within(each, path)}
            if option[0] == "--tmpfs":
                hidden[path] = Option(["--remount-ro", path], while_exists=path)
        elif option[0] not in ("--die-with-parent", "--new-session", "--setenv", "--bind"):
            options.append(Option(option))
    return [*options, *hidden.values(), Option(words[at:])]
