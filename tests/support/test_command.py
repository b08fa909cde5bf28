"""A forked `sentinel` cannot be told from the executable by what it prints and returns."""

import pytest

from tests.support.command import run_installed, run_sentinel


@pytest.mark.parametrize(
    ("words", "code"), [(["--version"], 0), (["grade", "rm -r café"], 0), (["inbox"], 1), (["log", "--unknown"], 2)]
)
def test_a_forked_command_answers_as_the_executable_does(repo, environment, words, code):
    installed, forked = (run(repo, environment, *words) for run in (run_installed, run_sentinel))
    assert (forked.returncode, forked.stdout, forked.stderr) == (code, installed.stdout, installed.stderr)
    assert installed.returncode == code
