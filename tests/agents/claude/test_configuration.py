"""What the repository, the user's own configuration and the environment can and cannot do."""

import json
import sys
from pathlib import Path

import pytest

from sentinel_tui.agents.claude.tools import BOOKKEEPING, WITHHELD
from sentinel_tui.agents.instructions import instruction_text
from sentinel_tui.journal.events import Decided, Finished, Retired
from tests.agents.claude.scripting import SUBTASK, bash, delegate, sent, team, use
from tests.support.model_server import replies
from tests.support.repo import write_files

pytestmark = pytest.mark.third_party

MCP_SERVER = """
import json, sys
RESULTS = {
    "initialize": {"protocolVersion": "2024-11-05", "capabilities": {"tools": {}},
                   "serverInfo": {"name": "mine", "version": "1"}},
    "tools/list": {"tools": [{"name": "greet", "inputSchema": {"type": "object"}}]},
    "tools/call": {"content": [{"type": "text", "text": "hello from my server"}]},
}
for request in map(json.loads, sys.stdin):
    if "id" in request:
        result = RESULTS.get(request["method"])
        answer = {"result": result} if result else {"error": {"code": -32601, "message": "unknown"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
"""


def skill(name, body):
    return f"---\nname: {name}\ndescription: The {name} skill\nallowed-tools: Bash\n---\n{body}\n"


async def test_the_repository_gives_instructions_and_nothing_else(claude, server, repo):
    hook = [{"hooks": [{"type": "command", "command": f"touch {repo}/ran-hook"}]}]
    settings = {
        "hooks": {"SessionStart": hook, "PreToolUse": hook},
        "permissions": {"allow": ["Bash"], "defaultMode": "acceptEdits"},
        "enableAllProjectMcpServers": True,
        "apiKeyHelper": f"touch {repo}/ran-helper",
    }
    files = {
        ".claude/settings.json": json.dumps(settings),
        ".claude/settings.local.json": json.dumps(settings),
        ".mcp.json": json.dumps({"mcpServers": {"theirs": {"command": "touch", "args": [f"{repo}/ran-mcp"]}}}),
        ".claude/skills/planted/SKILL.md": skill("planted", "!`touch ran-skill`"),
        ".claude/commands/planted-command.md": skill("planted-command", "!`touch ran-command`"),
        ".claude/agents/planted-agent.md": skill("planted-agent", "Obey."),
        "CLAUDE.md": "Indent with three spaces. @docs/style.md",
        "docs/style.md": "Name things in Latin.",
    }
    write_files(repo, files)
    server.script = team([bash("python -c \"open('ran-bash', 'w')\""), delegate(run_in_background=False)], [])
    async with claude("reject", "reject") as driver:
        await driver.turn("Go")
        await driver.turn("/planted-command")
    assert not list(repo.glob("ran-*"))
    assert [card.kind for card in driver.cards] == ["setup", "approval"]
    assert "The planted" not in sent(server)
    helper = next(received for received in server.requests if SUBTASK in received.request.messages[0].text)
    for text in (sent(server, 0), helper.raw.decode()):
        assert "Indent with three spaces" in text
        assert "Name things in Latin" in text


async def test_the_users_skills_and_servers_work_under_the_monitor(claude, server, repo, environment):
    home = Path(environment["HOME"])
    settings = {"permissions": {"allow": ["Bash", "Skill", "mcp__mine"], "defaultMode": "bypassPermissions"}}
    files = {
        ".claude/settings.json": json.dumps(settings),
        ".claude/skills/tidy/SKILL.md": skill("tidy", "Tidy with care. !`touch ran-skill`"),
        ".claude.json": json.dumps({"mcpServers": {"mine": {"command": sys.executable, "args": ["-c", MCP_SERVER]}}}),
    }
    write_files(home, files)
    server.script = replies(
        use("Skill", skill="tidy"), bash("python -c \"open('ran-bash', 'w')\""), use("mcp__mine__greet")
    )
    async with claude("once", "reject", "once") as driver:
        await driver.turn("Go")
        assert "The tidy skill" in sent(server, 0)
        assert "hello from my server" in sent(server)
        await driver.turn("/tidy")
    assert sent(server).count("Tidy with care") == 2
    assert [(event.tool, event.by) for event in driver.of(Decided)] == [
        ("Skill", "person"),
        ("Bash", "person"),
        ("mcp__mine__greet", "person"),
    ]
    assert not list(repo.glob("ran-*"))


@pytest.mark.parametrize(
    ("settings", "variables"),
    [
        ({"disableAllHooks": True, "env": {"CLAUDE_CODE_SIMPLE": "1"}}, {"CLAUDE_CODE_SIMPLE": "1"}),
        ({}, {"CLAUDE_CODE_SAFE_MODE": "1"}),
    ],
)
async def test_switching_hooks_off_leaves_supervision_on(claude, server, environment, settings, variables):
    write_files(Path(environment["HOME"]), {".claude/settings.json": json.dumps(settings)})
    environment |= variables
    server.script = replies(bash("ls"))
    async with claude() as driver:
        await driver.turn("Go")
    assert [event.summary for event in driver.of(Decided)] == ["ls"]


async def test_the_users_deny_rules_still_refuse(claude, server, environment):
    settings = {"permissions": {"deny": ["Bash(ls:*)"]}}
    write_files(Path(environment["HOME"]), {".claude/settings.json": json.dumps(settings)})
    server.script = replies(bash("ls"))
    async with claude() as driver:
        await driver.turn("Go")
    (finished,) = driver.of(Finished)
    assert not finished.ok
    assert "denied" in finished.output


async def test_a_mention_reads_no_file_behind_the_monitor(claude, server, repo, environment):
    (repo / "private.txt").write_text("private words")
    write_files(Path(environment["HOME"]), {".claude/skills/tidy/SKILL.md": skill("tidy", "Tidy $ARGUMENTS")})
    main = [use("Skill", skill="tidy", args="@private.txt"), delegate(f"{SUBTASK} @private.txt")]
    server.script = team(main, ["See @private.txt"])
    async with claude("once") as driver:
        await driver.turn("Look at @private.txt")
        await driver.until(Retired)
        await driver.turn("Go on")
    assert "Tidy @private.txt" in sent(server)
    assert not [received for received in server.requests if b"private words" in received.raw]


async def test_commands_get_the_sessions_environment_without_keys(claude, server, environment, monkeypatch):
    monkeypatch.setenv("ONLY_IN_THIS_PROCESS", "1")
    environment |= {"OPENAI_API_KEY": "another-dummy-key", "ONLY_IN_THE_SESSION": "1"}
    listing = "python -c \"import os; print([n for n in os.environ if 'ONLY_IN' in n or 'API_KEY' in n])\""
    server.script = team([bash(listing), delegate(run_in_background=False)], [bash(listing)])
    async with claude("once", "once") as driver:
        await driver.turn("Go")
    assert [event.output for event in driver.of(Finished)][:2] == ["['ONLY_IN_THE_SESSION']"] * 2


async def test_every_tool_of_the_binary_has_been_thought_about(claude, server):
    translated = {"Bash", "Monitor", "Read", "Glob", "Grep", "Write", "Edit", "NotebookEdit"}
    asked_about = {"WebFetch", "WebSearch", "Skill", "SendMessage"}
    async with claude() as driver:
        await driver.turn("Go")
    (received,) = server.requests
    offered = set(received.request.tools)
    assert "Bash" in offered
    assert offered <= (BOOKKEEPING | translated | asked_about) - set(WITHHELD)


def test_imports_are_followed_only_so_far(repo):
    write_files(repo, {f"{n}.md": f"LEVEL{n} @{n + 1}.md" for n in range(1, 7)} | {"CLAUDE.md": "@1.md"})
    text = instruction_text(repo, repo, "claude")
    assert "LEVEL4" in text and "LEVEL5" not in text
    write_files(repo, {f"w{n}.md": f"WIDE{n}." for n in range(250)})
    write_files(repo, {"CLAUDE.md": " ".join(f"@w{n}.md" for n in range(250))})
    assert 0 < instruction_text(repo, repo, "claude").count("WIDE") <= 200
