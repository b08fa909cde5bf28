"""The npm command that installs a program for the user, without sudo."""

import os
import shutil
from pathlib import Path


def npm_install(package: str) -> str:
    """npm installs beside Node, which is root's folder where Node came with the system."""
    node = shutil.which("node")
    is_own = node and os.access(Path(os.path.realpath(node)).parents[1], os.W_OK)
    return f"npm install -g {'' if is_own else '--prefix ~/.local '}{package}"
