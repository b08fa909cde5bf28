"""`sentinel doctor --report`: facts for a bug report, with nothing that tells of the person or their project."""

import errno
import os
import platform
import re
from collections.abc import Iterator, Mapping, Sequence
from importlib import metadata

from sentinel_tui import __version__
from sentinel_tui.agents.catalog import AGENTS
from sentinel_tui.cli.doctor_machine import Finding
from sentinel_tui.sandbox.advice import Machine

_PACKAGES = ("textual", "pydantic-ai-slim", "claude-agent-sdk", "openai-codex", "agent-client-protocol")
_PATH_OR_QUOTATION = re.compile(r"""(?<!\S)(\S*/|[(\[]?['"])""")


def report(
    of_machine: Sequence[Finding], of_settings: Sequence[Finding], machine: Machine, environment: Mapping[str, str]
) -> list[Finding]:
    """A finding of the person's settings may quote them, so only its level is told."""
    return [
        *(Finding("ok", subject, text) for subject, text in _versions(machine)),
        *(Finding(each.level, each.subject, _up_to_a_name(each.text)) for each in of_machine),
        *(Finding(level, subject, "") for level, subject in dict.fromkeys(each[:2] for each in of_settings)),
        *_agents(environment),
    ]


def _versions(machine: Machine) -> Iterator[tuple[str, str]]:
    yield "Sentinel", __version__
    yield "Python", f"{platform.python_implementation()} {platform.python_version()}"
    # A kernel's release can end in the name of whoever built it.
    kernel = f"{platform.system()} {platform.release().partition('-')[0]}"
    wsl = f"WSL {machine.wsl_version}" if machine.wsl_version else ""
    parts = (machine.distribution or platform.mac_ver()[0], kernel, platform.machine(), wsl, machine.container_engine)
    yield "System", ", ".join(filter(None, parts))
    found = (each for name in _PACKAGES for each in metadata.distributions(name=name))
    yield "Packages", ", ".join(f"{each.name} {each.version}" for each in found)


def _agents(environment: Mapping[str, str]) -> Iterator[Finding]:
    """Those that the person has added are left out, since they named them."""
    for kind in AGENTS.values():
        advice = kind.advice(environment)
        words = f"{kind.installed_version(environment)} {advice or 'found'}"
        yield Finding("note" if advice else "ok", kind.title, words.strip())


def _up_to_a_name(text: str) -> str:
    """Nothing shows where a path with spaces ends, so of what follows one only the system's own error is kept."""
    found = _PATH_OR_QUOTATION.search(text)
    if not found:
        return text
    errors = [each for each in map(os.strerror, errno.errorcode) if f": {each}" in text[found.start() :]]
    return ": ".join([f"{text[: found.start()]}[left out]", *errors[:1]])
