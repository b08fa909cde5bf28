"""Runs `sentinel` without a terminal."""

import atexit
import json
import os
import re
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path

SENTINEL = str(Path(sys.executable).with_name("sentinel"))
LANGUAGE = "C.UTF-8"
READ_AT_START = re.compile(r"PYTHON|LC_|LD_|TZ$")
"""Variables that a process reads as it starts, so that a forked one would miss them."""


def as_arguments(options):
    """The command line's words for fields of `Options`, and for `resume`."""
    words = []
    for name, value in options.items():
        flag = name.replace("_", "-")
        if isinstance(value, bool):
            words.append(f"--{flag}" if value else f"--no-{flag}")
        elif name == "price":
            words.append(f"--price={','.join(map(str, value))}")
        elif isinstance(value, tuple | list):
            words += [f"--{flag}={each}" for each in value]
        elif value is not None:
            words.append(f"--{flag}={value}")
    return words


def run_installed(folder, environment, *words, stdin=""):
    """Starts the executable. Use it to test start-up, imports, or what /proc shows of the process."""
    command = [SENTINEL, *map(str, words)]
    return subprocess.run(command, cwd=folder, env=environment, input=stdin, capture_output=True, text=True)


def run_sentinel(folder, environment, *words, stdin=""):
    """Like `run_installed`, but where it can, the process is forked from one that has done the imports."""
    if sys.platform != "linux" or environment.get("LANG") != LANGUAGE or any(map(READ_AT_START.match, environment)):
        return run_installed(folder, environment, *words, stdin=stdin)
    command = [SENTINEL, *map(str, words)]
    request = {"command": command, "folder": os.path.abspath(folder), "environment": environment, "umask": _umask()}
    (input_read, input_write), (output_read, output_write), (error_read, error_write) = os.pipe(), os.pipe(), os.pipe()
    channel, far_end = socket.socketpair()
    descriptors = [input_read, output_write, error_write, far_end.detach()]
    socket.send_fds(_fork_server(), [b"."], descriptors)
    for descriptor in descriptors:
        os.close(descriptor)
    with channel, channel.makefile() as replies, ThreadPoolExecutor() as pool:
        channel.sendall(json.dumps(request, default=os.fspath).encode() + b"\n")
        pid = int(replies.readline())
        pool.submit(_write, input_write, stdin)
        output, errors = pool.submit(_read, output_read), pool.submit(_read, error_read)
        try:
            code = int(replies.readline())
        except BaseException:  # The test has timed out, or was interrupted.
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
            raise
        return subprocess.CompletedProcess(command, code, output.result(), errors.result())


@cache
def _fork_server():
    """The socket of this process's server, which ends when the socket is closed."""
    requests, far_end = socket.socketpair()
    script = Path(__file__).with_name("fork_server.py")
    with far_end:
        # Python sets up its streams for what they are at the start: pipes, as each command's will be.
        server = subprocess.Popen(
            [sys.executable, "-P", script, str(far_end.fileno())],
            env={"LANG": LANGUAGE, "HOME": os.devnull},
            pass_fds=[far_end.fileno()],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
    assert server.stdout.readline(), server.stderr.read().decode()
    # These run last first.
    atexit.register(server.wait)
    atexit.register(requests.shutdown, socket.SHUT_WR)
    return requests


def _umask():
    return int(re.search(r"Umask:\s*(\d+)", Path("/proc/self/status").read_text())[1], 8)


def _write(descriptor, text):
    with suppress(BrokenPipeError), open(descriptor, "w") as stream:
        stream.write(text)


def _read(descriptor):
    with open(descriptor) as stream:
        return stream.read()
