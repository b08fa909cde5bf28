"""Imports Sentinel and the model libraries once, then forks a `sentinel` process for each request.

The imports are most of what a short `sentinel` process costs. `forked.py` starts this file, and is its client.
"""

import atexit
import gc
import json
import os
import socket
import sys
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from pkgutil import walk_packages

PRELOADED_PACKAGES = ("sentinel_tui.agents.builtin", "sentinel_tui.cli", "sentinel_tui.session", "sentinel_tui.ui")
PRELOADED = (
    "openai.resources.chat.chat",
    "psutil",
    "genai_prices.data",
)


def preload():
    gc.disable()
    for package in PRELOADED_PACKAGES:
        for module in walk_packages(import_module(package).__path__, f"{package}."):
            if not module.name.endswith(".gemini"):  # Google's library is slow to import, and seldom needed.
                import_module(module.name)
    for name in PRELOADED:
        import_module(name)
    if find_spec("claude_agent_sdk"):
        import_module("claude_agent_sdk")
    # Pydantic builds this schema at its first use.
    import_module("pydantic_ai.messages").ModelMessagesTypeAdapter.dump_json([])
    gc.freeze()
    gc.enable()


def reap():
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def serve(requests):
    """Returns only in a forked process, with the descriptors of its request."""
    while True:
        message, descriptors, _, _ = socket.recv_fds(requests, 1, 4)
        reap()
        if not message:
            os._exit(0)
        if os.fork() == 0:
            requests.close()
            return descriptors
        for descriptor in descriptors:
            os.close(descriptor)


def fork_and_report(channel, streams):
    """Returns only in the child. The parent sends the child's process id, and then its exit code."""
    child = os.fork()
    if child == 0:
        return
    try:
        for stream in streams:
            os.close(stream)
        channel.sendall(child.to_bytes(4))
        channel.sendall(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]).to_bytes(4, signed=True))
    finally:
        os._exit(0)


def become_command(descriptors):
    *streams, channel_descriptor = descriptors
    with socket.socket(fileno=channel_descriptor) as channel, channel.makefile() as lines:
        request = json.loads(lines.readline())
        fork_and_report(channel, streams)
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    if request["on_terminal"]:
        os.login_tty(0)
    sys.stdout.reconfigure(line_buffering=os.isatty(1))
    os.chdir(request["folder"])
    os.umask(request["umask"])
    os.environ.clear()
    os.environ.update(request["environment"])
    import_module("tempfile").tempdir = None
    sys.argv = request["command"]


def exit_early(returned):
    """Skips taking the preloaded modules apart, which costs more than most subcommands do."""
    if returned:
        gc.collect()
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(returned[0])


def main():
    returned = []
    atexit.register(exit_early, returned)  # First, so that it runs after every other exit handler.
    preload()
    print("ready", flush=True)
    become_command(serve(socket.socket(fileno=int(sys.argv[1]))))
    try:
        returned.append(import_module("sentinel_tui.cli.main").main())
    except SystemExit as leaving:
        if not isinstance(leaving.code, int):
            raise
        returned.append(leaving.code)


if __name__ == "__main__":
    main()
