"""The command that adds one of Sentinel's extras to the environment that it is running in."""

import shlex
import sys
from importlib.util import find_spec


def how_to_add(extra: str) -> str:
    """Names the extra's own packages, since the wheel or clone that Sentinel came from may be gone."""
    from importlib.metadata import requires  # Slow to import, and seldom needed.

    entries = (entry.partition(";") for entry in requires("sentinel-tui") or ())
    packages = [package.strip() for package, _, marker in entries if marker.strip() == f'extra == "{extra}"']
    return shlex.join([*_installer(), *packages])


def _installer() -> list[str]:
    """An environment that uv made has no pip."""
    if find_spec("pip"):
        return [sys.executable, "-m", "pip", "install"]
    return ["uv", "pip", "install", "--python", sys.executable]
