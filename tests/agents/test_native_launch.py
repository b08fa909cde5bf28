"""Which arguments and which program an agent's own screen is started with."""

import os

import pytest

from sentinel_tui.agents.catalog import AGENTS
from sentinel_tui.agents.native_launch import check_arguments, choose_program, native_adapter
from sentinel_tui.errors import SessionError, UsageError

REFUSED = {"--bare": "it skips hooks", "-p": "it has no screen", "exec": "it has no screen"}


@pytest.mark.parametrize(
    ("word", "name"),
    [("--bare", "--bare"), ("--bare=1", "--bare"), ("-p", "-p"), ("-pgo", "-p"), ("-vp", "-p"), ("exec", "exec")],
)
def test_an_argument_is_refused_by_name_in_each_spelling(word, name):
    with pytest.raises(UsageError, match=f"Agent cannot be supervised with {name}: {REFUSED[name]}"):
        check_arguments("Agent", ["--verbose", word], REFUSED)


def test_other_arguments_pass():
    check_arguments("Agent", ["--barely", "--plain", "-v", "-v=p", "executor", "--name=exec", ""], REFUSED)


def install(folder, name, version):
    """A program that gives this version, and counts its runs in a file beside it."""
    folder.mkdir(exist_ok=True)
    program = folder / name
    program.write_text(f"#!/bin/sh\necho run >> '{folder}/runs'\necho {version}\n")
    program.chmod(0o755)
    return str(program)


@pytest.fixture
def choose(repo, environment, tmp_path):
    def choose(agent, *folders):
        kind, path = AGENTS[agent], os.pathsep.join(map(str, folders))
        return choose_program(kind, native_adapter(kind), environment | {"PATH": path}, [repo], tmp_path / "passed")

    return choose


def test_an_installed_program_is_checked_once_until_it_changes(choose, tmp_path):
    folder = tmp_path / "bin"
    program = install(folder, "pi", "99.0.0")
    assert choose("pi", folder) == choose("pi", folder) == (program, "")
    assert (folder / "runs").read_text() == "run\n"
    install(folder, "pi", "0.1")
    with pytest.raises(SessionError, match=r"cannot supervise .*pi: it is older than"):
        choose("pi", folder)


def test_the_bundled_program_stands_in_for_one_that_fails_the_check(choose, tmp_path):
    installed = install(tmp_path / "bin", "codex", "0.1.0")
    program, notice = choose("codex", tmp_path / "bin")
    assert program == native_adapter(AGENTS["codex"]).bundled_program()
    assert f"not {installed}: " in notice


def test_a_program_in_the_repository_never_runs(choose, repo, tmp_path):
    program = install(repo / "bin", "pi", "99.0.0")
    (tmp_path / "links").mkdir()
    (tmp_path / "links/pi").symlink_to(program)
    with pytest.raises(SessionError, match="not on PATH outside the repository"):
        choose("pi", repo / "bin", tmp_path / "links")
    assert not (repo / "bin/runs").exists()
