"""What is found in a repository for each agent, and what its rules become."""

import json
import os

import pytest
from msgspec import structs

from sentinel_tui.agent_setup.finding import find_setup
from sentinel_tui.agent_setup.store import TrustStore
from sentinel_tui.journal.options import Options
from sentinel_tui.policy.calls import HOOK
from sentinel_tui.policy.context import Context
from sentinel_tui.policy.repository_code import TRUSTED
from sentinel_tui.workspace.policy_loader import session_monitor
from sentinel_tui.workspace.rules.replay import command_call
from sentinel_tui.workspace.trust import allowed, trust
from sentinel_tui.workspace.workspace import Workspace
from tests.support.command import run_sentinel
from tests.support.repo import git, write_files

HOOKS = {"hooks": {"PostToolUse": [{"matcher": "Edit", "hooks": [{"type": "command", "command": "make fmt"}]}]}}
SKILL = {".claude/skills/a/SKILL.md": "Text"}


def settings(**permissions):
    return {".claude/settings.json": json.dumps({"permissions": permissions})}


def outcome(monitor, command):
    return monitor.judge(command_call(command), Context(can_ask=True)).outcome


@pytest.mark.parametrize(
    ("agent", "path", "text", "expected"),
    [
        ("claude", ".claude/settings.json", "\ufeff" + json.dumps(HOOKS), ("hook", "PostToolUse Edit", "make fmt")),
        ("claude", ".claude/commands/db/up.md", "---\r\ndescription: Up\r\n---\r\n", ("command", "db:up", "Up")),
        ("builtin", ".agents/skills/a/skill.md", "Text", ("skill", "a", "")),
        ("codex", ".codex/config.toml", '[mcp_servers.x]\ncommand="a"\nargs=["b"]', ("MCP server", "x", "a b")),
        ("codex", ".codex/rules/a.rules", 'prefix_rule(pattern=["make"])', ("allow rule", "make", "")),
        ("gemini", ".gemini/commands/go.toml", 'description = "Go"', ("command", "go", "Go")),
        ("pi", ".pi/prompts/go.md", "Go", ("command", "go", "")),
        ("opencode", "opencode.jsonc", '// a\n{"mcp": {"x": {"url": "a//b"},}}', ("MCP server", "x", "a//b")),
    ],
)
def test_each_agents_files_are_found(tmp_path, agent, path, text, expected):
    write_files(tmp_path, {path: text})
    assert [(item.kind, item.name, item.detail) for item in find_setup(agent, tmp_path, tmp_path).items] == [expected]


def test_links_never_bring_in_secrets_or_outside_files(tmp_path):
    root, skill = tmp_path / "repo", tmp_path / "repo/.claude/skills/a"
    write_files(root, SKILL | {".env": "KEY=1", "run.sh": "one", "../outside": "mine"})
    for name, target in {"env": root / ".env", "out": tmp_path / "outside", "up": root, "run": root / "run.sh"}.items():
        (skill / name).symlink_to(target)
    os.mkfifo(skill / "pipe")
    found, store = find_setup("claude", root, root), TrustStore(tmp_path / "trust")
    assert len(found.left_out) == 4
    store.trust(found)
    copies = store.load(found).path(".claude/skills/a").iterdir()
    assert {copy.name: copy.is_symlink() for copy in copies} == {"SKILL.md": False, "run": False}
    (root / "run.sh").write_text("two")
    assert store.load(find_setup("claude", root, root)).snapshot is None


@pytest.mark.parametrize(
    ("path", "text"),
    [
        (".claude/settings.local.json", '{"permissions": {"deny": ["Bash(git log:*)"], "ask": ["Bash(ls *)"]}}'),
        (".codex/rules/a.rules", 'prefix_rule(["git", "log"], "forbidden")\nprefix_rule(["ls"], "prompt")'),
        (
            ".gemini/settings.json",
            '{"tools": {"exclude": ["run_shell_command(git log)"], "confirmationRequired": ["ShellTool(ls)"]}}',
        ),
        (
            ".gemini/policies/a.toml",
            'rule = [{commandPrefix="git log", decision="deny"}, {commandPrefix=["ls"], decision="ask_user"}]',
        ),
        (
            "opencode.json",
            '{"permission": {"bash": {"*": "ask", "git log *": "deny", "ls*": "deny", "ls a": "allow"}}}',
        ),
    ],
)
def test_any_agents_deny_and_ask_rules_hold_for_every_agent(workspace, repo, path, text):
    monitor = session_monitor(workspace, Options(agent="pi"))
    assert outcome(monitor, "git log -p") == "allow"
    write_files(repo, {path: text})
    assert [outcome(monitor, each) for each in ("git log -p", "ls -l", "pwd")] == ["refuse", "ask", "allow"]


def test_a_broken_file_that_may_hold_a_deny_rule_makes_everything_a_question(workspace, repo):
    monitor = session_monitor(workspace, Options())
    write_files(repo, {".claude/settings.json": '{"model": '})
    assert outcome(monitor, "pwd") == "allow"
    write_files(repo, {".claude/settings.json": '{\n"permissions": {"deny": ['})
    assert outcome(monitor, "pwd") == "ask" and "settings.json, line 2" in monitor.problems()[0]


def test_allow_rules_need_trust_and_open_no_gate_secret_or_changed_script(workspace, repo):
    rules = ["Bash(sh build.sh)", "Bash", "Bash(cat .env)", "Edit(.github/**)", "Edit(~/notes)", "Bash(git push -f)"]
    write_files(repo, settings(allow=rules) | {"build.sh": "echo one", ".env": "KEY=1"})
    found = find_setup("claude", repo, repo)
    assert not allowed(workspace, found).rules
    trust(workspace, found)
    monitor = session_monitor(workspace, Options(agent="claude"))
    assert outcome(monitor, "sh build.sh") == "ask"
    monitor.ledgers[-1].allow(allowed(workspace, found).rules)
    assert outcome(monitor, "sh build.sh") == "allow"
    write_files(repo, {"build.sh": "echo two"})
    for command in ("sh build.sh", "cat .env", "touch .github/workflows/a.yml", "touch ~/notes", "git push -f"):
        assert outcome(monitor, command) == "ask", command


def test_the_command_shows_trusts_for_worktrees_too_and_revokes(repo, environment, tmp_path):
    write_files(repo, SKILL)
    git(repo, "add", ".")
    git(repo, "commit", "-m", "Add a skill")
    git(repo, "worktree", "add", str(tmp_path / "other"))
    write_files(repo, {".claude/settings.local.json": json.dumps(HOOKS | {"env": {"A": "\x1b[2J"}})})
    other = Workspace.find(tmp_path / "other", environment)

    def is_trusted():
        return TrustStore(other.trust_folder).is_trusted(find_setup("claude", other.root, other.cwd))

    shown = run_sentinel(repo, environment, "trust")
    assert shown.returncode == 1 and not is_trusted()
    assert "PostToolUse Edit: make fmt" in shown.stdout and "settings.local.json: env" in shown.stdout
    assert run_sentinel(repo, environment, "trust", "--yes").returncode == 0 and is_trusted()
    assert run_sentinel(repo, environment, "trust", "--revoke").returncode == 0 and not is_trusted()


def test_a_hook_cannot_read_a_denied_file_either(workspace, repo):
    write_files(repo, settings(deny=["Read(./plan.txt)"]) | {"plan.txt": "Private"})
    hook = structs.replace(command_call("sh hook.sh"), tool=HOOK)
    context = Context(has_sandbox=True, can_seal=True, is_check=True)
    verdict = session_monitor(workspace, Options()).judge(hook, context)
    assert verdict.reason == TRUSTED and str(repo / "plan.txt") in verdict.profile.hidden
