"""Keeps the whole test run away from the network and from this machine's own agents and their settings."""

import gc
import os
import sys

import pytest

from sentinel_tui.repo.garbage import collect_around_imports
from sentinel_tui.sandbox.backend_names import BACKENDS
from tests.support import isolation
from tests.support.backends import INSTALLED, skip_without

REASON = "another maker's program runs only in a network namespace, and none can be made here"


def pytest_addoption(parser):
    parser.addoption("--sandbox-backend", choices=BACKENDS, help="the back end for each test that does not name one")


def pytest_configure(config):
    config.addinivalue_line("markers", "needs(*features): is skipped on a sandbox back end that lacks one of these")
    os.environ["PATH"] += os.pathsep + str(INSTALLED)
    config.addinivalue_line("markers", "linux(what): is skipped elsewhere, since it uses something of Linux's")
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
    if (marker := item.get_closest_marker("linux")) and sys.platform != "linux":
        pytest.skip(f"needs Linux's {marker.args[0]}")
    for marker in item.iter_markers("needs"):
        skip_without(item, *marker.args)
    if item.get_closest_marker("third_party") and not isolation.isolated():
        if os.environ.get("CI") == "true":
            pytest.fail(REASON, pytrace=False)
        pytest.skip(REASON)
