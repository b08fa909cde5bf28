"""Keeps the whole test run away from the network and from this machine's own agent settings."""

import os

import pytest

from tests.support import isolation

REASON = "another maker's program runs only in a network namespace, and none can be made here"


def pytest_configure(config):
    config.addinivalue_line("markers", "third_party: runs another maker's program, so it needs a network namespace")
    isolation.forget_providers()
    # Workers are started later, so they inherit the namespace.
    if not hasattr(config, "workerinput"):
        isolation.leave_network()


def pytest_runtest_setup(item):
    if item.get_closest_marker("third_party") and not isolation.isolated():
        if os.environ.get("CI") == "true":
            pytest.fail(REASON, pytrace=False)
        pytest.skip(REASON)
