"""Moves this process into a network namespace that has only loopback."""

import ctypes
import fcntl
import os
import re
import socket
import struct
import subprocess
import sys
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


def forget_providers():
    for name in list(filter(PROVIDER_VARIABLE.search, os.environ)):
        del os.environ[name]


def leave_network():
    """Does nothing where it cannot be done. Call it before any thread starts."""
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
