"""The entry point. Keeps its imports light, so that a quick subcommand starts quickly."""

import gc
import os
import sys
from importlib import import_module
from io import TextIOWrapper

from sentinel_tui import __version__
from sentinel_tui.errors import SessionError
from sentinel_tui.repo.garbage import collect_around_imports

SUBCOMMANDS = {
    "checkpoint": "take, list, show, undo, restore and redo checkpoints of the files here",
    "completion": "print a script that completes commands in bash, zsh or fish",
    "demo": "try Sentinel on a throwaway repository, with a scripted model",
    "diff": "print the agents' changes that still stand, each hunk with its turn and command",
    "doctor": "check what works on this machine: agents, the sandbox, git and Sentinel's own files",
    "eval": "run the prompt-injection experiment, and compare it with the CapScope paper",
    "grade": "explain what Sentinel would say to a command, without running it",
    "inbox": "list and answer the questions that a loop has parked",
    "ledger": "list, add, remove and import the rules that answer for you",
    "log": "print every decision of a session, with its reason",
    "merge": "land a session's worktree in the tree that it came from, or open a pull request",
    "moved": "bring this repository's rules, checkpoints and sessions over from its old path",
    "run": "work on a task unattended, in rounds, until a check passes or a limit is reached",
    "sessions": "list, search or export sessions, or show where each stands",
    "spend": "show what your sessions cost, by day, repository, session or model",
    "trust": "show this repository's skills, commands, hooks and other agent set-up, and trust that exact content",
    "watch": "see and steer a session or a loop from another terminal",
    "worktrees": "list the worktrees of sessions with their size, and clean them up",
}
"""Each is a module of this package with `run(arguments)` and, if it takes any, `configure(parser)`."""


def main() -> int:
    words = sys.argv[1:]
    if words == ["--version"]:
        print(f"sentinel {__version__}")
        return 0
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        status = _dispatch(words)
        print(end="", flush=True)
        return status
    except SessionError as error:
        _complain(str(error))
        return error.exit_code
    except KeyboardInterrupt:
        return 130
    except OSError as error:
        # What is left of the output goes, or Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        if isinstance(error, BrokenPipeError):  # The reader has gone, as `| head` does.
            return 0
        if error.filename:
            _complain(f"{error.filename}: {error.strerror}.")
        else:
            _complain(f"{error.strerror or error}.")
        return 1


def _complain(message: str) -> None:
    from sentinel_tui.printable import printable

    print(f"sentinel: {printable(message)}", file=sys.stderr)


def _dispatch(words: list[str]) -> int:
    from argparse import ArgumentParser, RawDescriptionHelpFormatter

    if words and words[0] in SUBCOMMANDS:
        name, *words = words
        parser = ArgumentParser(f"sentinel {name}", description=SUBCOMMANDS[name], allow_abbrev=False)
    else:
        name = "tui"
        parser = ArgumentParser(
            "sentinel",
            description="Supervise a coding agent in this repository.",
            epilog="subcommands:\n" + "\n".join(f"  {each:<12}{about}" for each, about in SUBCOMMANDS.items()),
            formatter_class=RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        parser.add_argument("--version", action="version", version=f"sentinel {__version__}")
        words, for_agent = _split_off_agents_arguments(words)
        parser.set_defaults(for_agent=for_agent)
    gc.disable()  # Imports make many objects and no garbage.
    module = import_module(f"sentinel_tui.cli.{name}")
    if hasattr(module, "configure"):
        module.configure(parser)
    gc.freeze()  # Nor need they be searched later, or at exit.
    collect_around_imports()
    status: int = module.run(parser.parse_args(words))
    return status


def _split_off_agents_arguments(words: list[str]) -> tuple[list[str], list[str]]:
    """Without --native, what follows `--` is the prompt."""
    if "--" not in words:
        return words, []
    end = words.index("--")
    if "--native" not in words[:end]:
        return words, []
    return words[:end], words[end + 1 :]
