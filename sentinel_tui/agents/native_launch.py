"""What is settled before an agent starts in its own screen: its adapter, its arguments and which program runs."""

import os
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from hashlib import sha256
from importlib import import_module
from pathlib import Path

from msgspec import Struct

from sentinel_tui import __version__
from sentinel_tui.agents.catalog import AgentKind
from sentinel_tui.agents.native import NativeAgent
from sentinel_tui.errors import SessionError, UsageError


class NativeLaunch(Struct, frozen=True):
    """A session that is given one runs its agent in the agent's own screen."""

    adapter: type[NativeAgent]
    program: str
    arguments: tuple[str, ...]
    first_prompt: str
    hand_over: Callable[[], None]
    """Called just before the program gets the terminal."""


def native_adapter(kind: AgentKind) -> type[NativeAgent]:
    kind.check_native()
    module, _, name = kind.native.partition(":")
    adapter: type[NativeAgent] = getattr(import_module(module), name)
    return adapter


def check_arguments(title: str, arguments: Iterable[str], refused: Mapping[str, str]) -> None:
    """Raises UsageError for the first one that would end supervision."""
    for word in arguments:
        for name in _names_in(word):
            if name in refused:
                raise UsageError(f"{title} cannot be supervised with {name}: {refused[name]}. Leave it out.")


def _names_in(word: str) -> list[str]:
    """`-abc` may be three options, or `-a` with a value."""
    names = [word]
    if word.startswith("-"):
        names.append(word.partition("=")[0])
    if word.startswith("-") and not word.startswith("--"):
        names += [f"-{letter}" for letter in word[1:].partition("=")[0]]
    return names


def choose_program(
    kind: AgentKind, adapter: type[NativeAgent], environment: Mapping[str, str], trees: Sequence[Path], passed: Path
) -> tuple[str, str]:
    """The person's own copy if it passes the check, or else the bundled one. And a notice if theirs was passed over.

    A copy inside `trees` is never used. `passed` is a folder for the results.
    """
    installed = installed_program(adapter.program_name, environment, trees)
    objection = installed and _objection(adapter, installed, environment, passed)
    if installed and not objection:
        return installed, ""
    bundled = None
    if not kind.missing(environment):
        bundled = adapter.bundled_program()
    if bundled and installed:
        return bundled, f"Using the {kind.title} that came with Sentinel, and not {installed}: {objection}."
    if bundled:
        return bundled, ""
    if installed:
        raise SessionError(f"Sentinel cannot supervise {installed}: {objection}.")
    missing = kind.missing(environment) or f"{adapter.program_name} is not on PATH outside the repository"
    raise SessionError(f"{kind.title} is not ready: {missing}.")


def installed_program(name: str, environment: Mapping[str, str], trees: Sequence[Path]) -> str | None:
    """The first on PATH outside `trees`, where an agent could have written it."""
    for folder in filter(os.path.isabs, environment.get("PATH", "").split(os.pathsep)):
        program = shutil.which(name, path=folder)
        if program:
            places = (Path(folder).resolve(), Path(program).resolve())
            if not any(place.is_relative_to(tree) for place in places for tree in trees):
                return program
    return None


def _objection(adapter: type[NativeAgent], program: str, environment: Mapping[str, str], passed: Path) -> str:
    status = os.stat(program)
    identity = (__version__, adapter.program_name, os.path.realpath(program), status.st_mtime_ns, status.st_size)
    record = passed / sha256(ascii(identity).encode()).hexdigest()
    if record.exists():
        return ""
    objection = adapter.check_program(program, environment)
    if not objection:
        with suppress(OSError):  # It is then checked again next time.
            passed.mkdir(parents=True, exist_ok=True)
            record.touch()
    return objection
