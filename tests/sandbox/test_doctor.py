import asyncio
import json
import os
import re
import sys
from argparse import Namespace
from pathlib import Path

import pytest
from msgspec.structs import replace

from sentinel_tui.cli import doctor
from sentinel_tui.cli.doctor_machine import check_sandbox, check_sqlite
from sentinel_tui.sandbox.advice import Machine, why_bubblewrap_failed
from sentinel_tui.sandbox.backend_names import BACKEND_VARIABLE
from sentinel_tui.sandbox.namespaces import Namespaces, NoSandbox
from sentinel_tui.sandbox.sandbox import Sandbox
from sentinel_tui.sandbox.walls import WALL_NAMES
from tests.agents.rigs.base import lacking
from tests.support.backends import INSTALLED, on_both
from tests.support.command import run_sentinel
from tests.support.repo import make_repo, write_files


def test_doctor_names_each_part_and_what_an_agent_needs(repo, environment):
    ran = run_sentinel(repo, environment, "doctor")
    assert ran.returncode == 0, ran.stderr
    for part in ("State folder", "Sandbox", "git", "0 rules", "--agent builtin: set ANTHROPIC_API_KEY"):
        assert part in ran.stdout


@on_both
def test_doctor_names_the_back_end_each_wall_and_the_level(repo, environment, backend):
    variables = environment | {"SENTINEL_ASK": "", BACKEND_VARIABLE: ""}
    said = run_sentinel(repo, variables, "doctor", "--sandbox-backend", backend).stdout
    if "None, so more is asked" in said:
        lacking(said)
    assert f"the {backend} back end ran" in said
    walls = re.findall(r"(?m)^(\w+) +Wall ", said)
    assert len(walls) == len(WALL_NAMES)
    assert ("irreversible: " in said) == ("note" not in walls)


def test_the_fix_for_bubblewrap_is_given_where_the_portable_back_end_stands_in(workspace, monkeypatch, capsys):
    def too_old(*_):
        raise NoSandbox(why_bubblewrap_failed("bwrap: Unknown option --disable-userns"))

    if sys.platform != "linux" or not (INSTALLED / "srt").exists():
        pytest.skip("needs Linux and scripts/install-agents")
    monkeypatch.setattr(
        doctor, "here", lambda: replace(workspace, environment=workspace.environment | {BACKEND_VARIABLE: ""})
    )
    monkeypatch.setattr(Namespaces, "__init__", too_old)
    doctor.run(Namespace(report=False, sandbox_backend=None))
    said = capsys.readouterr().out
    assert "the portable back end ran" in said and "sudo install build/bwrap" in said


def test_a_broken_ledger_is_a_fault(repo, environment, workspace):
    workspace.user_ledger_file.write_text("[[rule")
    ran = run_sentinel(repo, environment, "doctor")
    assert ran.returncode == 1
    assert any(line.startswith("fault") and "ledger.toml" in line for line in ran.stdout.splitlines())


def test_a_state_folder_that_cannot_be_made_is_a_fault(repo, environment):
    ran = run_sentinel(repo, {**environment, "SENTINEL_HOME": str(repo / "README.md/state")}, "doctor")
    assert (ran.returncode, ran.stderr) == (1, "")
    assert "Cannot use the state folder" in ran.stdout


def test_doctor_says_which_sandbox_holds_each_agent(workspace, environment, monkeypatch, capsys):
    def agent_lines():
        doctor.run(Namespace(report=False, sandbox_backend=None))
        lines = capsys.readouterr().out.splitlines()
        return {line.split("--agent ")[1].split(":")[0]: line for line in lines if "--agent " in line}

    async def no_sandbox(*_):
        return "Not on this system."

    monkeypatch.setattr(doctor, "here", lambda: workspace)
    has_sandbox = asyncio.run(check_sandbox(workspace, Machine()))[0].level == "ok"
    assert ["; Sentinel's sandbox;" in line for line in agent_lines().values()] == [has_sandbox] * 6

    monkeypatch.setattr(Sandbox, "open", no_sandbox)
    lines = agent_lines()
    assert "; Codex's own sandbox (workspace-write);" in lines.pop("codex")
    assert ["; no sandbox;" in line for line in lines.values()] == [True] * 5

    chosen = {
        ".claude/settings.json": '{"sandbox": {"enabled": true}}',
        ".gemini/settings.json": '// Mine\n{"tools": {"sandbox": "docker"}}',
        ".codex/config.toml": 'sandbox_mode = "danger-full-access"',
    }
    write_files(Path(environment["HOME"]), chosen)
    lines = agent_lines()
    assert "; Claude Code's own sandbox;" in lines["claude"]
    assert "; Gemini CLI's own sandbox;" in lines["gemini"]
    assert "; no sandbox;" in lines["codex"]


def test_an_untested_version_of_an_agent_is_noted_without_running_it(repo, environment, tmp_path):
    package = tmp_path / "lib/node_modules/opencode-ai"
    write_files(package, {"package.json": json.dumps({"name": "opencode-ai", "version": "9.1.0"}), "bin/opencode": ""})
    (package / "bin/opencode").chmod(0o755)
    variables = {"PATH": f"{package}/bin{os.pathsep}{environment['PATH']}", "OPENCODE_API_KEY": "dummy"}
    assert "OpenCode 9.1.0 is newer than" in run_sentinel(repo, environment | variables, "doctor").stdout


@pytest.mark.parametrize(
    ("version", "level"),
    [((3, 22, 0), "fault"), ((3, 34, 1), "note"), ((3, 44, 6), "ok"), ((3, 51, 2), "note"), ((3, 53, 0), "ok")],
)
def test_sqlites_version_is_checked(version, level):
    assert check_sqlite(version).level == level


def test_the_report_tells_nothing_of_the_person_or_the_project(environment, tmp_path):
    repo = make_repo(tmp_path / "my hush project")
    state = tmp_path / "hush state"
    write_files(state, {"config.toml": '[agents.hush]\ncommand = ["hush"]\n', "ledger.toml": "hush = hush"})
    write_files(repo, {".claude/settings.json": '{"permissions": {"deny": ["Hush(hush)"]}}'})
    variables = environment | {"SENTINEL_HOME": str(state), "ANTHROPIC_API_KEY": "hush", "USER": "hush"}
    assert run_sentinel(repo, variables, "doctor").stdout.count("hush") > 4

    ran = run_sentinel(repo, variables, "doctor", "--report")
    assert "hush" not in ran.stdout.lower() and tmp_path.name not in ran.stdout
    rows = [line.split() for line in ran.stdout.splitlines()]
    assert ["fault", "User", "ledger"] in rows and ran.returncode == 1
    assert {"Sentinel", "Python", "System", "git", "Sandbox", "Codex"} <= {row[1] for row in rows}


def test_the_report_keeps_the_cause_of_a_failure_but_not_its_path(workspace, monkeypatch, capsys):
    async def no_sandbox(*_):
        return "bubblewrap cannot start here (bwrap: Can't find source path /srv/a hush: hush: Permission denied)."

    monkeypatch.setattr(doctor, "here", lambda: workspace)
    monkeypatch.setattr(Sandbox, "open", no_sandbox)
    doctor.run(Namespace(report=True, sandbox_backend=None))
    assert "(bwrap: Can't find source path [left out]: Permission denied\n" in capsys.readouterr().out
