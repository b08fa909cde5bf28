"""What a sandbox changes about a verdict."""

import pytest

from sentinel_tui.policy.context import Context
from tests.support.grading import Grading, make_locations, write_files


@pytest.fixture
def contained(tmp_path):
    grading = Grading(make_locations(tmp_path))
    grading.context = Context(has_sandbox=True)
    return grading


def test_one_answer_covers_later_code_but_nothing_that_leaves_the_sandbox(contained):
    contained.always("python -c 1")
    for command in ("node -e 2", "make deploy", "$(cat README.md)", "grep -r KEY ."):
        assert contained.outcome(command) == "allow", command
    assert contained.verdict("node -e 2").profile.is_strict
    for command in (
        "curl example.com",
        "rm -rf src",
        "python -c 2 > migrations/0002.sql",
        "python -c 2 .env",
        "git commit -m x",
        "docker ps",
        "docker --version; python -c 2",
        "git config core.hooksPath src",
    ):
        assert contained.outcome(command) == "ask", command


def test_code_does_not_ride_on_the_opening_of_another_segment(contained):
    contained.always("pytest", "git push", "docker ps")
    assert contained.outcome("git push && pytest") == contained.outcome("docker ps; pytest") == "ask"
    assert not contained.verdict("pytest").profile.network


def test_a_shape_gets_only_the_credentials_that_its_data_names(contained):
    home = contained.locations.home
    assert f"{home}/.ssh" in contained.verdict("scp README.md example.com:").profile.revealed
    assert f"{home}/.ssh" in contained.verdict("ssh example.com ls").profile.revealed
    assert contained.verdict("git push").profile.revealed == set()
    assert (
        contained.verdict("curl example.com").profile.revealed == contained.verdict("git log").profile.revealed == set()
    )


def test_each_port_of_the_host_is_its_own_question(contained):
    contained.context = Context(has_sandbox=True, host_ports=frozenset({5000, 6000}))
    contained.always("curl localhost:3000/health", "curl localhost:5000")
    rooms = [contained.verdict(f"curl localhost:{port}").profile for port in (3001, 5000)]
    assert [(profile.network, profile.host_ports) for profile in rooms] == [(False, set()), (False, {5000})]
    assert [contained.outcome(f"curl localhost:{port}") for port in (3001, 5000, 6000)] == ["allow", "allow", "ask"]


@pytest.mark.parametrize("opener", ["gh pr view", "ssh example.com ls"])
def test_hooks_are_kept_from_a_credential(contained, opener):
    def is_asked(command):
        return any("credentials" in each.why for each in contained.verdict(command).requirements)

    contained.context = Context(has_sandbox=True, ask="irreversible", logs_writes=True, can_seal=True)
    home, commit, runner = contained.locations.home, f"git commit -m x && {opener}", f"pre-commit run; {opener}"
    assert not is_asked(runner)
    write_files(contained.locations, {f"{home}/.config/gh/hosts.yml": "dummy", f"{home}/.ssh/id_ed25519": "dummy"})
    assert is_asked(runner) and is_asked(f"npm version patch; {opener}") and not is_asked(commit)
    assert is_asked(f"git -c core.hooksPath=src push; {opener}")
    write_files(contained.locations, {".git/hooks/pre-commit": "make lint"})
    refused = contained.verdict(f"echo a > b.txt; {commit}")
    assert (refused.outcome, refused.writes) == ("refuse", ()) and "separate commands" in refused.reason
    assert contained.outcome(f"git own-alias; {opener}") == "refuse"
    for command in ("git commit -m x", f"git add -A; git pull; git push; {opener}", f"ssh a git commit; {opener}"):
        assert contained.outcome(command) != "refuse" and not is_asked(command), command
    write_files(contained.locations, {".git/hooks/pre-push": "make test", ".git/hooks/post-checkout": "make"})
    assert contained.outcome(f"{opener}; git push") == "refuse"
    assert is_asked("gh pr merge -d") and is_asked("gh pr checkout 1") and not is_asked(opener)
    assert contained.always("gh pr checkout 1").outcome("gh pr checkout 1") == "allow"


def test_without_the_tracer_only_a_hook_that_would_run_is_asked_about(contained):
    def asked(*commands):
        return [each for each in commands if any("hooks" in one.why for one in contained.verdict(each).requirements)]

    contained.context = Context(has_sandbox=True, ask="irreversible", can_seal=True)
    commands = ("git commit -m x", "git switch -c b", "git stash", "gh pr checkout 1")
    write_files(contained.locations, {".git/hooks/pre-commit": "make lint"})
    assert asked(*commands) == ["git commit -m x"]
    write_files(contained.locations, {".git/hooks/reference-transaction": "make"})
    assert asked(*commands) == list(commands)
