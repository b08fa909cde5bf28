from tests.support.command import run_sentinel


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
