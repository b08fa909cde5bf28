"""pnpm refuses a node_modules that records another store than its own, and a stand-in home has another."""

import os
import re
from contextlib import ExitStack, suppress

from sentinel_tui.sandbox.portable.home import STAND_IN_PATTERN

_STORE = re.compile(rf"""(storeDir"?: ["']?)(?:/.*{STAND_IN_PATTERN})?(?=/)""".encode())


def record_store(modules: str, top: str = "") -> None:
    """Has this node_modules name its store's stand-in under `top`, or with no `top` the real one. Follows no link."""
    with suppress(OSError), ExitStack() as stack:
        folder = os.open(modules, os.O_DIRECTORY | os.O_NOFOLLOW)
        stack.callback(os.close, folder)
        if os.path.realpath(modules) != modules:
            return
        descriptor = os.open(".modules.yaml", os.O_RDWR | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
        stack.callback(os.close, descriptor)
        with open(descriptor, "r+b", closefd=False) as file:
            old = file.read()
            new = _STORE.sub(lambda found: found[1] + os.fsencode(top), old)
            if new != old:
                file.seek(0)
                file.write(new)
                file.truncate()
