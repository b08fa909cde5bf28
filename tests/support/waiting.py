"""Waits on conditions, with room for a loaded machine."""

import re
import time
from contextlib import suppress
from pathlib import Path

import psutil

TIMEOUT = 60


def wait_until(condition, seconds=TIMEOUT):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return result


def children_with(word, parent=None, recursive=False):
    """Those whose command line holds it, oldest first. One that ends meanwhile is left out."""
    found = []
    with suppress(psutil.NoSuchProcess):
        for child in psutil.Process(parent).children(recursive):
            with suppress(psutil.Error):
                if word in " ".join(child.cmdline()):
                    found.append((child.create_time(), child.pid, child))
    return [child for *_, child in sorted(found)]


def has_terminal(process):
    psutil._psposix.get_terminal_map.cache_clear()  # psutil lists the terminals only once, and misses later ones.
    return bool(process.terminal())


def outer_pid(pid, folder):
    """This machine's id for a live process in `folder` that knows itself as `pid`, in the sandbox or not."""
    for status in Path("/proc").glob("[0-9]*/status"):
        with suppress(OSError):
            if status.with_name("cwd").readlink() == folder and re.search(rf"NSpid:.*\t{pid}\n", status.read_text()):
                return int(status.parent.name)
    assert not Path("/proc/self").exists(), f"no process {pid} in {folder}"
    return pid


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
