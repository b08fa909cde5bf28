"""A deny rule outranks a loop's check."""

import pytest

from sentinel_tui.agents.script import Reply
from tests.support.command import run_sentinel
from tests.support.model_server import ModelServer
from tests.support.repo import write_files


@pytest.fixture
def sentinel(repo, environment):
    write_files(repo, {"ship.sh": "#!/bin/sh\necho ran >> shipped.txt\nexit 1\n"})
    (repo / "ship.sh").chmod(0o755)
    return lambda *words: run_sentinel(repo, environment, *words)


@pytest.mark.parametrize("more", [("./ship.sh",), ("true > a.txt && ./ship.sh", "--team")])
def test_a_denied_check_is_refused_at_the_start(sentinel, repo, more):
    sentinel("ledger", "add", "--deny", "./ship.sh")
    with ModelServer() as server:
        ran = sentinel("run", "Go", "--base-url", server.openai_url, "--write", ".", "--turns", "1", "--until", *more)
    assert ran.returncode == 1 and "The check may not run. A deny rule forbids" in ran.stdout
    assert not server.requests and not (repo / "shipped.txt").exists()
    assert "The check may not run. A deny rule forbids" in sentinel("log").stdout


def test_a_deny_rule_that_is_added_during_the_run_ends_it(sentinel, repo):
    def model(request):
        sentinel("ledger", "add", "--deny", "./ship.sh")
        return Reply("Done.")

    with ModelServer(model) as server:
        ran = sentinel(
            "run", "Go", "--base-url", server.openai_url, "--write", ".", "--turns", "1", "--until", "./ship.sh"
        )
    assert ran.returncode == 1 and "A deny rule forbids" in ran.stdout
    assert (repo / "shipped.txt").read_text() == "ran\n"
