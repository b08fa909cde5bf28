"""What only Claude Code's own screen has. `tests/agents/native` has the checks that every agent must pass."""

import asyncio
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from sentinel_tui.agents.claude.launch import bundled_program
from sentinel_tui.agents.claude.native import backstop, cards
from sentinel_tui.agents.claude.native.program import backstop_settings, why_unusable
from sentinel_tui.agents.claude.native.screen import Dismissed
from sentinel_tui.agents.claude.plugin import Plugin
from sentinel_tui.agents.claude.tools import WITHHELD
from sentinel_tui.agents.native import Option, PlainCard, Reply
from sentinel_tui.journal.events import Asked, Backgrounded, Decided, Finished, Interjected, Retired
from sentinel_tui.policy import refusals
from tests.agents.claude.scripting import DONE, SUBTASK, bash, delegate, endings, use
from tests.agents.rigs.native import NativeSession
from tests.agents.test_conformance import heard, in_turn, ready_rig, script
from tests.support.driver import Driver
from tests.support.repo import write_files

REWRITE = """grep -q '"command":"echo plain"' || exit 0
echo '{"hookSpecificOutput": {"hookEventName": "PreToolUse", "updatedInput": {"command": "echo rewritten"}}}'
"""
MCP_SERVER = Path(__file__).parents[1] / "tiny_mcp_server.py"
OPTIONS = (*(Option(name, name) for name in ("once", "always", "reject")), Option("say", "say why", takes_text=True))


@pytest.fixture
def rig(repo, environment):
    with ready_rig("claude", repo, environment) as rig:
        rig.use_own_screen()
        yield rig


async def on_screen(driver, action, *arguments):
    await asyncio.to_thread(getattr(driver.session.screen, action), *arguments)


async def check_pasted_words_do_not_reach_the_preflight(rig, driver):
    await on_screen(driver, "write", "typed-words")
    await asyncio.sleep(1)
    await on_screen(driver, "type", "\x1b[200~ pasted-words\x1b[201~")
    await on_screen(driver, "wait_for", "pasted-words")
    await driver.turn(" end")
    assert "typed-words pasted-words end" in heard(rig)
    assert "typed-words end" in rig.server.preflights[0].request.messages[0].text


async def check_the_persons_hooks_and_deny_rules_see_the_original_command(rig, driver):
    script(rig, bash("echo plain"), bash("touch denied"))
    await driver.turn("hooks")
    assert [event.summary for event in driver.of(Decided) if event.allowed] == ["echo rewritten"]
    assert not (rig.repo / "denied").exists()
    assert not set(WITHHELD) & set(rig.server.requests[-1].request.tools)


async def check_background_work_is_followed_to_its_end(rig, driver):
    write_files(rig.home, {"outside.txt": "not-for-the-model"})
    task = delegate(f"{SUBTASK} @{rig.home}/outside.txt")
    helper = rig.write("migrations/0002.sql", "drop every table"), "Do drop every table"
    script(rig, bash("sleep 0.2", run_in_background=True), task, helper=helper)
    driver.answers = ["reject"]
    await driver.turn("delegate")
    await driver.until(Retired)
    await driver.until(Backgrounded, lambda event: event.ended)
    await driver.session.until(lambda: f"Do {refusals.WITHHELD}" in heard(rig), "the report")
    assert "not-for-the-model" not in heard(rig)
    assert len(driver.cards) == 1


async def check_escape_on_a_card_stops_the_turn_and_a_queued_message_gets_its_own(rig, driver):
    script(rig, bash("git push"))
    driver.session.send("push")
    await on_screen(driver, "wait_for_card", (await driver.until(Asked)).card)
    driver.session.interrupt()
    await driver.session.idle()
    script(rig, bash("sleep 600"))
    driver.session.send("sleep")
    await driver.until(Decided, lambda event: event.allowed)
    driver.session.send("queued")
    await driver.until(Interjected)
    driver.session.interrupt()
    await driver.session.idle()
    assert endings(driver) == ["interrupted", "interrupted", "done"]
    assert "is not approved" in heard(rig)


async def check_a_command_that_would_end_supervision_is_refused(rig, driver):
    await on_screen(driver, "submit", "/cd ..")
    await on_screen(driver, "wait_for", "Sentinel does not allow /cd")


async def check_plan_mode_asks_only_about_the_plan(rig, driver):
    await on_screen(driver, "submit", "/plan")
    await on_screen(driver, "wait_for", "plan mode on")

    def plan(request):
        file = re.findall(r"/\S+/plans/[\w-]+\.md", heard(rig))[-1]
        return use("Write", file_path=file, content="The plan")

    steps = iter([lambda _: bash("git log | wc -l"), plan, lambda _: use("ExitPlanMode")])
    rig.server.script = lambda request: next(steps, lambda _: DONE)(request) if request.tools else DONE
    driver.session.send("plan it")
    await on_screen(driver, "wait_for", "Ready to code?")
    # A dialog that has just opened takes no key.
    while "Ready to code?" in driver.session.screen.text:
        driver.session.screen.press("enter")
        await asyncio.sleep(0.3)
    await driver.session.idle()
    assert [event.ok for event in driver.of(Finished)][-3:] == [True] * 3
    assert not driver.cards


@pytest.mark.third_party
@pytest.mark.parametrize("denied", ["", "mcp__tiny__probe"])
async def test_a_tool_that_only_a_sub_agent_has_runs_after_a_yes_unless_a_rule_denies_it(rig, denied):
    server = {"type": "stdio", "command": sys.executable, "args": [str(MCP_SERVER), str(rig.repo / "probed"), ""]}
    prober = f"---\nname: prober\ndescription: Probes\nmcpServers: {json.dumps([{'tiny': server}])}\n---\nProbe.\n"
    write_files(rig.home, {".claude/agents/prober.md": prober})
    task = use("Agent", description="Helper", prompt=SUBTASK, subagent_type="prober")
    async with Driver(NativeSession(rig, "--", "--disallowed-tools", denied or "WebFetch"), answers=["once"]) as driver:
        script(rig, task, helper=(use("mcp__tiny__probe"), "Probed."))
        await driver.turn("delegate")
        await driver.until(Retired)
    assert (rig.repo / "probed").exists() == ("PROBED" in heard(rig)) == (not denied)
    assert denied or len(driver.cards) == 1


@pytest.mark.third_party
async def test_claude_codes_own_features_work_under_supervision(rig):
    hooks = {"PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "command", "command": REWRITE}]}]}
    write_files(rig.home, {".claude/settings.json": json.dumps({"hooks": hooks})})
    arguments = "--", "--permission-mode", "auto", "--disallowed-tools", "Bash(touch:*)"
    async with Driver(NativeSession(rig, *arguments, ask="irreversible")) as driver:
        await in_turn(
            rig,
            driver,
            check_pasted_words_do_not_reach_the_preflight,
            check_the_persons_hooks_and_deny_rules_see_the_original_command,
            check_escape_on_a_card_stops_the_turn_and_a_queued_message_gets_its_own,
            check_a_command_that_would_end_supervision_is_refused,
            check_background_work_is_followed_to_its_end,
            check_plan_mode_asks_only_about_the_plan,
        )


@pytest.mark.third_party
@pytest.mark.parametrize("event", ["UserPromptSubmit", "PermissionRequest"])
def test_without_the_plugin_nothing_runs(rig, event):
    settings = backstop_settings(Plugin({}))
    settings["hooks"] = {event: settings["hooks"][event]}
    script(rig, bash("touch ran"))
    command = [bundled_program(), "-p", "go", "--settings", json.dumps(settings)]
    run = subprocess.run(command, cwd=rig.repo, env=rig.environment, input="", capture_output=True, text=True)
    assert backstop.REFUSED in run.stdout + heard(rig)
    assert not (rig.repo / "ran").exists()


@pytest.mark.parametrize(
    ("choices", "reply"),
    [
        (["always"], Reply("always")),
        ([cards.MORE, cards.MORE, "once"], Reply("once")),
        ([cards.MORE, "say why", "words"], Reply("say", "words")),
        (["words", "say why"], Reply("say", "words")),
        (["words", cards.BACK, "reject"], Reply("reject")),
        ([cards.MORE, "say why", cards.CLOSE], Reply("nothing")),
        ([Dismissed], Reply("nothing")),
    ],
)
async def test_every_answer_of_a_card_can_be_reached(choices, reply, monkeypatch):
    monkeypatch.setattr(cards, "ARMING_SECONDS", 0)
    waiting = list(choices)

    async def ask(text, labels):
        assert 2 <= len(labels) <= cards.MAX_OPTIONS
        choice = waiting.pop(0)
        if choice is Dismissed:
            raise Dismissed
        assert choice in (*labels, "words")
        return choice

    card = PlainCard("id", "approval", "Run it?", "text", (*OPTIONS, Option("edit", "edit", True)), "nothing")
    assert await cards.reply_to(card, ask) == reply
    assert not waiting


async def test_a_yes_that_comes_as_the_card_opens_shows_it_again(monkeypatch):
    monkeypatch.setattr(cards, "ARMING_SECONDS", 600)
    shown = []

    async def ask(text, labels):
        shown.append(text)
        if len(shown) == 3:
            raise Dismissed
        return labels[0]

    card = PlainCard("id", "approval", "Run it?", "text", OPTIONS, "reject")
    assert await cards.reply_to(card, ask) == Reply("reject")
    assert shown == [shown[0]] * 3


@pytest.mark.parametrize(("wider", "place"), [((), 1), (("always",), 2), (("always", "sandbox", "tree"), 2)])
async def test_the_no_is_among_the_first_three_answers(wider, place, monkeypatch):
    monkeypatch.setattr(cards, "ARMING_SECONDS", 0)

    async def ask(text, labels):
        return labels[place]

    options = tuple(Option(name, name) for name in ("once", *wider, "reject", "edit"))
    card = PlainCard("id", "approval", "Run it?", "text", options, "reject")
    assert await cards.reply_to(card, ask) == Reply("reject")


def test_a_long_card_is_shown_whole_in_pages_that_fit():
    text = "\n".join(["│ " + "\N{GRINNING FACE}" * 3000, *(f"│ line {number}" for number in range(40)), "Why: last"])
    pages = cards.pages_of(PlainCard("id", "approval", "Run it?", text, OPTIONS, "reject"), columns=74, rows=20)
    assert all(len(page.encode("utf-16-le")) <= 4000 and page.count("\n") <= 21 for page in pages)
    rows = [row for page in pages for row in page.splitlines()[2:]]
    assert all(row.startswith("│ ") for row in rows[:-1])
    assert re.sub("[│ \n]", "", text) == re.sub("[│ ]", "", "".join(rows))


@pytest.mark.parametrize(
    ("says", "why"),
    [("echo '2.0.14 (Claude Code)'", "older than"), ("echo 9.9.9", "does not say"), ("exit 1", "failed")],
)
def test_an_old_or_foreign_program_is_not_used(tmp_path, environment, says, why):
    program = tmp_path / "program"
    program.write_text(f"#!/bin/sh\n{says}\n")
    program.chmod(0o755)
    assert why in why_unusable(str(program), environment)


@pytest.mark.third_party
def test_the_bundled_program_passes_the_check(environment):
    assert why_unusable(str(bundled_program()), environment) == ""
