"""Keeps the whole test run away from the network and from this machine's own agents and their settings."""

import gc
import os

import pytest

from sentinel_tui.repo.garbage import collect_around_imports
from tests.support import isolation

REASON = "another maker's program runs only in a network namespace, and none can be made here"


def pytest_configure(config):
    config.addinivalue_line("markers", "third_party: runs another maker's program, so it needs a network namespace")
    # By default the collector takes a sixth of a worker's time.
    collect_around_imports()
    gc.set_threshold(20_000)
    isolation.forget_providers()
    isolation.hide_installed_agents()
    # Workers are started later, so they inherit the namespace.
    if not hasattr(config, "workerinput"):
        isolation.leave_network()


def pytest_runtest_setup(item):
    if item.get_closest_marker("third_party") and not isolation.isolated():
        if os.environ.get("CI") == "true":
            pytest.fail(REASON, pytrace=False)
        pytest.skip(REASON)
