"""A `sentinel` process that `fork_server.py` forks, with the parts of `subprocess.Popen` that tests use."""

import atexit
import json
import os
import re
import select
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path

LANGUAGE = "C.UTF-8"
READ_AT_START = re.compile(r"PYTHON|LC_|LD_|TZ$|TEXTUAL|ESCDELAY$")
"""Variables that a process reads as it starts, so that a forked one would miss them."""


def can_fork(environment):
    is_plain = environment.get("LANG") == LANGUAGE and not any(map(READ_AT_START.match, environment))
    return sys.platform == "linux" and is_plain


class Forked:
    def __init__(self, command, *, cwd, env, stdin=None, stdout=None, stderr=None, text=False, on_terminal=False):
        """With `on_terminal`, it leads a new session whose terminal is `stdin`."""
        self.returncode = None
        self._channel, far_end = socket.socketpair()
        with far_end, ExitStack() as sent:
            ends = [_ends(number, stream, text, sent) for number, stream in enumerate((stdin, stdout, stderr))]
            socket.send_fds(_server(), [b"."], [*(theirs for theirs, _ in ends), far_end.fileno()])
        self.stdin, self.stdout, self.stderr = (ours for _, ours in ends)
        request = {
            "command": command,
            "folder": os.path.abspath(cwd),
            "environment": dict(env),
            "umask": _umask(),
            "on_terminal": on_terminal,
        }
        self._channel.sendall(json.dumps(request, default=os.fspath).encode() + b"\n")
        self.pid = self._receive_number()

    def poll(self):
        with suppress(subprocess.TimeoutExpired):
            return self.wait(0)

    def wait(self, timeout=None):
        if self.returncode is None:
            reply = select.poll()
            reply.register(self._channel, select.POLLIN)
            if not reply.poll(None if timeout is None else timeout * 1000):
                raise subprocess.TimeoutExpired("sentinel", timeout)
            self.returncode = self._receive_number()
            self._channel.close()
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def communicate(self, input=None):
        with ThreadPoolExecutor() as pool:
            pool.submit(_write, self.stdin, input)
            output, errors = pool.submit(_read, self.stdout), pool.submit(_read, self.stderr)
            try:
                self.wait()
            except BaseException:  # The test has timed out, or was interrupted.
                self.kill()
                raise
            return output.result(), errors.result()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for stream in filter(None, (self.stdin, self.stdout, self.stderr)):
            stream.close()
        self.wait()

    def _receive_number(self):
        reply = self._channel.recv(4, socket.MSG_WAITALL)
        assert reply, "the fork server ended without a reply"
        return int.from_bytes(reply, signed=True)


def _ends(number, stream, text, sent):
    """The descriptor that the process gets as its stream `number`, and for a pipe, the file at our end."""
    if stream is None:
        return number, None
    if stream == subprocess.DEVNULL:
        theirs, ours = os.open(os.devnull, os.O_RDWR), None
    elif stream == subprocess.PIPE:
        reading, writing = os.pipe()
        theirs, kept, mode = (reading, writing, "w") if number == 0 else (writing, reading, "r")
        ours = os.fdopen(kept, mode if text else f"{mode}b")
    else:
        return stream if isinstance(stream, int) else stream.fileno(), None
    sent.callback(os.close, theirs)
    return theirs, ours


@cache
def _server():
    """The socket of this process's server, which ends when the socket is closed."""
    requests, far_end = socket.socketpair()
    script = Path(__file__).with_name("fork_server.py")
    with far_end:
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


def _write(stream, data):
    if stream:
        with suppress(BrokenPipeError), stream:
            if data:
                stream.write(data)


def _read(stream):
    if stream is None:
        return None
    with stream:
        return stream.read()
