from functools import partial

import pytest

from tests.support.command import run_sentinel


@pytest.fixture
def sentinel(repo, environment):
    return partial(run_sentinel, repo, environment)
