"""Starts one contained command, from Sentinel or from another program's shell.

It runs as a script, on the standard library alone: `start.py PLAN [from-a-shell]`.
"""

import json
import os
import signal
import sys


def leave_terminal() -> None:
    """A command that shares the person's terminal could type into it."""
    try:
        os.close(os.open("/dev/tty", os.O_RDONLY))
    except OSError:
        return
    # The leader of a process group cannot start a session.
    if os.getpgrp() == os.getpid() and (child := os.fork()):
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda number, _: os.killpg(child, number))
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        sys.exit(code if code >= 0 else 128 - code)
    os.setsid()


def main(plan_file: str, is_from_shell: bool) -> None:
    with open(plan_file, "rb") as file:
        plan = json.load(file)
    leave_terminal()
    with open(plan["pid_file"], "w") as record:
        record.write(str(os.getpid()))
    # Another program's shell has variables that Sentinel never saw, so only known names stay.
    environment = {name: os.environ[name] for name in plan["kept"] if name in os.environ} | plan["added"]
    environment[plan["script_variable"]] = plan["reporting_script" if is_from_shell else "script"]
    # Python ignores these, and a program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.chdir(plan["folder"])
    os.execve(plan["argv"][0], plan["argv"], environment)


if __name__ == "__main__":
    main(sys.argv[1], len(sys.argv) > 2)
