"""Runs tests on either of the sandbox's back ends."""

import sys
from pathlib import Path

import pytest

from sentinel_tui.sandbox.backend_names import BACKENDS
from sentinel_tui.sandbox.sandbox import backend_class

INSTALLED = Path(__file__).parents[1] / "sandbox/node/node_modules/.bin"
on_both = pytest.mark.parametrize("backend", BACKENDS if sys.platform == "linux" else ["portable"])
"""For the core that runs on each back end, whatever `--sandbox-backend` says."""


def usual_backend():
    return "bubblewrap" if sys.platform == "linux" else "portable"


def backend_of(item):
    """The one that the test or the command line names, or None."""
    named = getattr(item, "callspec", None) and item.callspec.params.get("backend")
    return named or item.config.getoption("--sandbox-backend")


def skip_without(item, *features):
    backend = backend_class(backend_of(item) or usual_backend())
    offered = {*backend.features, *backend.walls, *["covers_files"] * backend.covers_files}
    if lacking := set(features) - offered:
        pytest.skip(f"the {backend.name} back end has no {', '.join(sorted(lacking))}")
