from pathlib import Path

from sentinel_tui.cli import doctor
from sentinel_tui.sandbox.sandbox import Sandbox
from tests.support.command import run_sentinel
from tests.support.repo import write_files


def test_doctor_names_each_part_and_what_an_agent_needs(repo, environment):
    ran = run_sentinel(repo, environment, "doctor")
    assert ran.returncode == 0, ran.stderr
    for part in ("State folder", "Sandbox", "git", "0 rules", "--agent builtin: set ANTHROPIC_API_KEY"):
        assert part in ran.stdout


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
        doctor.run(None)
        lines = capsys.readouterr().out.splitlines()
        return {line.split("--agent ")[1].split(":")[0]: line for line in lines if "--agent " in line}

    async def no_sandbox(*_):
        return "Not on this system."

    monkeypatch.setattr(doctor, "here", lambda: workspace)
    assert ["; Sentinel's sandbox;" in line for line in agent_lines().values()] == [True] * 6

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
