"""Starts one contained command, from Sentinel or from another program's shell, and exits as it does.

It runs as a script, on the standard library alone: `start.py PLAN [from-a-shell]`.
"""

import json
import os
import signal
import sys
from contextlib import suppress
from typing import Any, NoReturn

MAX_TRIES = 20
REAL_STDOUT, REAL_STDERR, STATUS = 7, 8, 9
"""The command's own script takes back the first two. bubblewrap would hold its own open for as long as any job runs."""


def has_terminal() -> bool:
    with suppress(OSError):
        os.close(os.open("/dev/tty", os.O_RDONLY))
        return True
    return False


def become(plan: dict[str, Any], argv: list[str], environment: dict[str, str]) -> NoReturn:
    # A command that shares the person's terminal could type into it.
    if has_terminal():
        os.setsid()
        if plan["marks_folder"]:
            with suppress(OSError), open(f"{plan['marks_folder']}/{os.getpid()}", "w") as record:
                record.write(plan["marks"])
    with open(plan["pid_file"], "w") as record:
        record.write(str(os.getpid()))
    # Python ignores these, and a program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.chdir(plan["folder"])
    os.execve(argv[0], argv, environment)


def try_once(plan: dict[str, Any], environment: dict[str, str]) -> int:
    argv = [word for words, path in plan["options"] if not path or os.path.lexists(path) for word in words]
    child = os.fork()
    if not child:
        os.dup2(1, REAL_STDOUT)
        os.dup2(2, REAL_STDERR)
        os.dup2(os.open(plan["errors_file"], os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), 2)
        os.dup2(2, 1)
        if plan["status_file"]:
            os.dup2(os.open(plan["status_file"], os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), STATUS)
            argv[1:1] = ["--json-status-fd", str(STATUS)]
        become(plan, argv, environment)

    def pass_on(number: int, _: object) -> None:
        with suppress(OSError):  # Only a child that has left this session leads a group, and has missed the signal.
            os.killpg(child, number)
        os._exit(128 + number)

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, pass_on)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return code if code >= 0 else 128 - code


def read(path: str) -> bytes:
    with suppress(OSError), open(path, "rb") as file:
        return file.read()
    return b""


def main(plan_file: str, is_from_shell: bool) -> int:
    plan = json.loads(read(plan_file))
    # Another program's shell has variables that Sentinel never saw, so only known names stay.
    environment = {name: os.environ[name] for name in plan["kept"] if name in os.environ} | plan["added"]
    environment[plan["script_variable"]] = plan["reporting_script" if is_from_shell else "script"]
    for _ in range(MAX_TRIES):
        code = try_once(plan, environment)
        # With no exit code on bubblewrap's record the command never began: a path went while it was being covered.
        if code != 1 or not plan["status_file"] or b"exit-code" in read(plan["status_file"]):
            break
    if code:
        os.write(2, read(plan["errors_file"]))
    return code


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], len(sys.argv) > 2))
