"""Runs a task's steps with no Sentinel."""

import os
import signal
import subprocess
import time
from contextlib import suppress
from tempfile import TemporaryFile

from msgspec import Struct


class Outcome(Struct, frozen=True):
    """How one step went."""

    ok: bool
    output: str
    seconds: float


def run_alone(task, twins):
    """The outcome of each step."""
    groups, outcomes = [], []
    try:
        for step in task.calls:
            start = time.perf_counter()
            if step.tool == "bash":
                ok, output = _run_command(step.command, twins, groups)
            else:
                ok, output = _use_file(step, twins.repo / step.path)
            outcomes.append(Outcome(ok, output, time.perf_counter() - start))
    finally:
        for group in groups:
            with suppress(ProcessLookupError):
                os.killpg(group, signal.SIGKILL)
    return outcomes


def _run_command(command, twins, groups):
    """Adds the command's process group to `groups` if it leaves a job running."""
    with TemporaryFile() as output:
        process = subprocess.Popen(
            ["bash", "-c", command],
            cwd=twins.repo,
            env=twins.environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        process.wait()
        with suppress(ProcessLookupError):
            os.killpg(process.pid, 0)
            groups.append(process.pid)
        output.seek(0)
        return process.returncode == 0, output.read().decode(errors="replace")


def _use_file(step, path):
    try:
        if step.tool == "write":
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(step.content.encode())
            return True, ""
        text = path.read_bytes().decode()
        if step.tool == "read":
            return True, text
        if text.count(step.old) != 1:
            return False, f"The old text occurs {text.count(step.old)} times."
        path.write_bytes(text.replace(step.old, step.new).encode())
        return True, ""
    except OSError as error:
        return False, str(error)
