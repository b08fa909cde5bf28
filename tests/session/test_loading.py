"""Hooks and commands of a trusted set-up, in a real session. The model is scripted."""

import json

import pytest

from sentinel_tui.agent_setup.trusted import AgentSetup, Item
from sentinel_tui.agents.protocol import Setup
from sentinel_tui.agents.script import Reply
from sentinel_tui.agents.toolbox.prompts import workspace_text
from sentinel_tui.journal.events import Answered, Asked, Called, Decided, Finished, Noticed, TurnEnded
from sentinel_tui.session.loading.commands import trusted_commands
from sentinel_tui.session.loading.definitions import Definitions
from tests.support.command import run_sentinel
from tests.support.driver import bash
from tests.support.repo import write_files

SETTINGS = ".claude/settings.json"


def setup_with(folder, settings):
    write_files(folder, {SETTINGS: "\ufeff" + json.dumps(settings, indent=1).replace("\n", "\r\n")})
    return AgentSetup(folder, (Item("hook", "", SETTINGS), Item("MCP server", "", SETTINGS)))


async def load(driver, folder, settings):
    session = driver.session
    if not session.commands.sandbox.is_tracing:
        pytest.skip("Writes are not traced here")
    root = session.workspace.root
    environment = {"SERVICE_TOKEN": "q7Lw2Zr9Xk4Tb8Vn3Hs6"}
    return await session.loader.load(Setup(root, root, environment, agent_setup=setup_with(folder, settings)))


def hooks(**commands):
    return {"hooks": {event: [{"hooks": [{"command": command}]}] for event, command in commands.items()}}


async def test_a_hook_can_ask_and_is_held_to_gates_and_plan_mode(drive, repo, tmp_path):
    asks = """echo '{"hookSpecificOutput": {"permissionDecision": "ask", "permissionDecisionReason": "Sure?"}}'"""
    writes = "touch .github/workflows/new.yml by-hook"
    steps = bash("touch first"), bash("touch second"), Reply("Done."), bash("ls"), Reply("")
    async with drive(*steps, answers=["reject", "once", "reject"], write=(".",), ask="irreversible") as driver:
        await load(driver, tmp_path / "trusted", hooks(PreToolUse=asks, PostToolUse=writes))
        await driver.turn("Go")
        assert [card.why for card in driver.cards[:2]] == [("Sure?",)] * 2
        assert not (repo / "first").exists() and (repo / "second").exists()
        assert (repo / "by-hook").exists() and not (repo / ".github/workflows/new.yml").exists()

        await load(driver, tmp_path / "other", hooks(PreToolUse="touch while-planning"))
        driver.session.monitor.authority.is_planning = True
        await driver.turn("Look")
        assert driver.of(Called)[-2].summary == "touch while-planning" and not (repo / "while-planning").exists()


async def test_a_message_closes_a_hooks_card_and_a_null_does_not_hide_its_refusal(drive, repo, tmp_path):
    asks = """echo '{"hookSpecificOutput": {"permissionDecision": "ask"}}'"""
    blocks = """echo '{"decision": "block", "continue": null, "hookSpecificOutput": null}'"""
    async with drive(bash("touch ran"), Reply("Done."), bash("touch ran"), write=(".",)) as driver:
        await load(driver, tmp_path / "a", hooks(PreToolUse=asks))
        driver.session.send("Go")
        await driver.until(Asked)
        driver.session.send("Leave it", steers=True)
        assert (await driver.until(Answered)).value == "withdrawn"
        await driver.session.idle()

        await load(driver, tmp_path / "b", hooks(PreToolUse=blocks))
        await driver.turn("Go")
    assert [each.allowed for each in driver.of(Decided) if each.tool == "bash"] == [False, False]
    assert not (repo / "ran").exists()


async def test_a_hook_that_runs_out_of_time_refuses_the_call(drive, repo, tmp_path):
    slow = {"hooks": {"PreToolUse": [{"hooks": [{"command": "sleep 600", "timeout": 1}]}]}}
    async with drive(bash("touch ran"), Reply("Done."), write=(".",)) as driver:
        await load(driver, tmp_path / "a", slow)
        await driver.turn("Go")
    assert [each.allowed for each in driver.of(Decided) if each.tool == "bash"] == [False]
    assert not (repo / "ran").exists()


async def test_a_hook_holds_a_prompt_back_ends_on_esc_and_cannot_keep_a_turn_going(drive, tmp_path):
    async with drive(bash("ls"), write=(".",)) as driver:
        await load(driver, tmp_path / "a", hooks(UserPromptSubmit="echo Not that >&2; exit 2"))
        await driver.turn("Go")
        assert "Not that" in driver.of(Noticed)[-1].text and len(driver.of(Called)) == 1

        await load(driver, tmp_path / "b", hooks(PostToolUse="sleep 600"))
        driver.session.send("Go")
        await driver.until(Decided, lambda event: event.summary == "sleep 600")
        driver.session.interrupt()
        await driver.session.idle()
        assert not driver.session.tool_calls.running

        await load(driver, tmp_path / "c", hooks(Stop="exit 2"))
        await driver.turn("Go")
    assert [event.ending for event in driver.of(TurnEnded)] == ["halted", "interrupted", "done"]
    assert "8 times" in driver.of(Noticed)[-1].text and not driver.of(Finished)[-1].ok


async def test_instructions_are_no_way_around_a_deny_rule(drive, repo, environment):
    write_files(repo, {"private/notes.md": "DENIED", "open/AGENTS.md": "NESTED", "api/a.py": ""})
    for link in ("AGENTS.md", "api/AGENTS.md"):
        (repo / link).symlink_to(repo / "private/notes.md")
    assert run_sentinel(repo, environment, "ledger", "add", "--deny", "--read", "private").returncode == 0
    async with drive(bash("cat api/a.py; ls open")) as driver:
        await driver.turn("Go")
        await driver.session.bus.flush()
        conversation = driver.session.journal.conversation(driver.session.id)
        setup = await driver.session.loader.load(Setup(repo, repo, {}))
    assert b"NESTED" in conversation and b"DENIED" not in conversation and "DENIED" not in workspace_text(setup)


async def test_a_server_at_an_address_gets_a_secret_only_after_a_card(drive, tmp_path):
    server = {"url": "http://127.0.0.1:9/mcp", "headers": {"Key": "${SERVICE_TOKEN}"}, "headersHelper": "touch ran"}
    async with drive(answers=["reject", "once"]) as driver:
        driver.session.loader._agent = "claude"
        refused = await load(driver, tmp_path / "a", {"mcpServers": {"far": server}})
        allowed = await load(driver, tmp_path / "b", {"mcpServers": {"far": server}})
    assert not refused.mcp_servers and allowed.mcp_servers["far"].headers == {"Key": "q7Lw2Zr9Xk4Tb8Vn3Hs6"}
    assert "127.0.0.1:9 with $SERVICE_TOKEN" in repr(driver.cards[0])


def test_what_cannot_be_read_is_left_out_and_a_servers_words_stay_words(tmp_path):
    settings = {
        "hooks": {"Stop": [{"matcher": "(", "hooks": []}], "PreToolUse": [{"hooks": [{"type": "http"}]}]},
        "mcpServers": {"odd": {"args": 1}, "plain": {"command": "run", "args": ["$(id) ${A:-`b`}", ""]}},
    }
    found = Definitions(setup_with(tmp_path, settings), {})
    assert not found.hooks and len(found.left_out) == 3
    assert [server.command for server in found.servers] == ["run '$(id) ''`b`' ''"]


def test_a_command_becomes_plain_text(tmp_path):
    files = {
        ".claude/commands/fix.md": "---\nargument-hint: [a] [b]\n---\nFix $1 in $0: !`git log $ARGUMENTS[0]`",
        ".gemini/commands/see.toml": 'prompt = "See !{grep {{args}}} now"',
        ".gemini/commands/broken.toml": "prompt = ",
        "opencode.json": '{"command": {"say": {"template": "Say $1"}}} // why not',
    }
    write_files(tmp_path, files)
    names = ("fix", "see", "broken", "say")
    items = tuple(Item("command", name, path) for name, path in zip(names, files, strict=True))
    templates, left_out = trusted_commands(AgentSetup(tmp_path, items), tmp_path)
    assert [each.with_arguments("a 'b c'").splitlines()[-1] for each in templates.values()] == [
        "Fix b c in a: (run `git log a` to see this)",
        "See (run `grep a 'b c'` to see this) now",
        "Say a b c",
    ]
    assert len(left_out) == 1 and "/broken" in left_out[0]
