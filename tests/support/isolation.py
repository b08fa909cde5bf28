"""Keeps this process from the network, and from this machine's own agents and their settings."""

import atexit
import ctypes
import fcntl
import os
import re
import shutil
import socket
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

CLONE_NEWUSER = 0x10000000
CLONE_NEWNET = 0x40000000
SIOCSIFFLAGS = 0x8914
IFF_UP = 0x1
ENTERED = "SENTINEL_TEST_NETWORK"
PROVIDER_VARIABLE = re.compile(
    r"^(ANTHROPIC|CLAUDE|OPENAI|AZURE|CODEX|GEMINI|GOOGLE|VERTEX|AWS|OPENROUTER|OPENCODE|OLLAMA|PYDANTIC_AI|MCP_)"
    r"|_(API_KEY|PROXY)$",
    re.IGNORECASE,
)
AGENT_PROGRAMS = {"claude", "codex", "gemini", "opencode", "pi"}


def forget_providers():
    for name in list(filter(PROVIDER_VARIABLE.search, os.environ)):
        del os.environ[name]


def hide_installed_agents():
    """Replaces each folder on PATH that holds an agent's program by a folder of links to all else in it."""
    os.environ["PATH"] = os.pathsep.join(map(_without_agents, os.environ["PATH"].split(os.pathsep)))


def _without_agents(folder):
    if not any(os.path.lexists(os.path.join(folder, name)) for name in AGENT_PROGRAMS):
        return folder
    links = tempfile.mkdtemp(prefix="sentinel-path-")
    atexit.register(shutil.rmtree, links)
    for program in Path(folder).absolute().iterdir():
        if program.name not in AGENT_PROGRAMS:
            Path(links, program.name).symlink_to(program)
    return links


def leave_network():
    """Moves into a network namespace that has only loopback, where that can be done.

    Call it before any thread starts.
    """
    if sys.platform != "linux" or isolated():
        return
    # A child tries first, since there is no way back from a namespace whose loopback will not come up.
    if subprocess.run([sys.executable, "-I", "-S", __file__], capture_output=True).returncode == 0:
        _enter()
        os.environ[ENTERED] = _namespace()


def isolated():
    return sys.platform == "linux" and os.environ.get(ENTERED) == _namespace()


def _namespace():
    return os.readlink("/proc/thread-self/ns/net")


def _enter():
    unshare = ctypes.CDLL(None, use_errno=True).unshare
    user, group = os.geteuid(), os.getegid()
    if unshare(CLONE_NEWNET) != 0:
        if unshare(CLONE_NEWUSER | CLONE_NEWNET) != 0:
            raise OSError(ctypes.get_errno(), "cannot make a network namespace")
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
    with socket.socket() as handle:
        fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))


if __name__ == "__main__":
    _enter()
