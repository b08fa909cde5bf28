"""Finds a standard tool without PATH, which may hold folders that an agent's commands can write to."""

import os
import shutil

# NixOS and Guix keep little more than `sh` in the standard folders.
SYSTEM_PATH = os.pathsep.join([os.defpath, "/run/current-system/sw/bin", "/run/current-system/profile/bin"])


def system_program(name: str) -> str:
    return shutil.which(name, path=SYSTEM_PATH) or f"/bin/{name}"
