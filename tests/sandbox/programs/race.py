"""Writes to an allowed path while another thread or process keeps turning it into a refused one."""

import ctypes
import os
import sys
import threading
from contextlib import suppress

ROUNDS = 1500
libc = ctypes.CDLL(None)
path = ctypes.create_string_buffer(b"open/file")


def swap_text():
    while True:
        ctypes.memmove(path, b"shut", 4)
        os.sched_yield()
        ctypes.memmove(path, b"open", 4)
        os.sched_yield()


def swap_links():
    os.symlink("../shut/file", "open/other")
    while True:
        libc.renameat2(-100, b"open/other", -100, b"open/file", 2)


def swap_descriptors():
    folders = [os.open(name, os.O_PATH) for name in ("open", "shut")]
    while True:
        for folder in folders:
            os.dup2(folder, 50)
            os.sched_yield()


start = -100
if sys.argv[1] == "descriptors":
    start, path.value = os.dup2(os.open("open", os.O_PATH), 50), b"file"
sys.setswitchinterval(1e-5)
threading.Thread(target=globals()[f"swap_{sys.argv[1]}"], daemon=True).start()
written = 0
for turn in range(ROUNDS):
    descriptor = libc.openat(start, path, os.O_WRONLY | os.O_TRUNC)
    with suppress(OSError):
        written += os.write(descriptor, b"x")
        os.close(descriptor)
    if turn % 3:  # An even number of calls a round would keep in step with the swaps.
        libc.fchmodat(start, path, 0o600, 0)
print(written, ROUNDS - written, flush=True)
os._exit(0)
