"""What is particular to OpenCode, against its real program. Only the model is scripted."""

import asyncio
import json

import pytest

from sentinel_tui.agents.acp import plugin_agent
from sentinel_tui.agents.opencode import launch
from sentinel_tui.journal.events import Asked, Decided, Noticed
from tests.agents.rigs.base import SUBTASK, rig_for, use
from tests.agents.test_conformance import changes, endings, heard, script, session
from tests.support.model_server import ModelServer, Status, replies
from tests.support.repo import write_files

pytestmark = pytest.mark.third_party


@pytest.fixture
def rig(repo, environment):
    with ModelServer() as server:
        yield rig_for("opencode", repo, environment, server)


def errors(driver):
    return " ".join(event.text for event in driver.of(Noticed) if event.level == "error")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (".opencode/plugins/x.js", ""),
        (".opencode/plugin/.x.ts", ""),
        pytest.param("opencode.json", "{}".ljust(1_000_001), id="too-long-to-check"),
        ("opencode.jsonc", '// ours\n{"plugin": ["./x.js"]}'),
        (".opencode/opencode.json", '{"\\u0070lugins": ["./x.js"]}'),
    ],
)
async def test_it_is_not_started_where_it_would_load_the_repositorys_code(rig, name, text):
    write_files(rig.repo, {name: text})
    async with session(rig) as driver:
        await driver.turn("go")
    assert name in errors(driver)
    assert not rig.server.requests


async def test_no_prompt_is_sent_unless_the_plugin_checks_in(rig, tmp_path, monkeypatch):
    write_files(tmp_path, {"broken.js": "throw new Error('broken')"})
    monkeypatch.setattr(launch, "PLUGIN", tmp_path / "broken.js")
    monkeypatch.setattr(plugin_agent, "CHECK_IN_SECONDS", 0.1)
    async with session(rig) as driver:
        await driver.turn("go")
    assert "did not load Sentinel's plugin" in errors(driver)
    assert not rig.server.requests


@pytest.mark.parametrize("is_command", [True, False])
async def test_a_tool_that_does_not_ask_ends_it_and_no_such_command_runs(rig, tmp_path, monkeypatch, is_command):
    text = launch.PLUGIN.read_text().replace('from ".', f'from "{launch.PLUGIN.parent}/.')
    write_files(tmp_path, {"deaf.js": text.replace("tool.execute.before", "unused")})
    monkeypatch.setattr(launch, "PLUGIN", tmp_path / "deaf.js")
    async with session(rig) as driver:
        script(rig, rig.bash("touch ran") if is_command else use("read", filePath="src/app.py"))
        await driver.turn("go")
    assert "without asking" in errors(driver)
    assert changes(rig) == []


async def test_file_tools_are_judged_and_secrets_stay_from_the_model(rig):
    key = "\\n".join(f"{number:02}-secret-{'q7Lw2Zr9' * 6}" for number in range(40))
    files = {".env": f'TOKEN=file-secret\nSIGNING_KEY="{key}"\n', "notes.txt": "one\n", "logs/a.txt": f"signed {key}\n"}
    write_files(rig.repo, files)
    rig.environment["OTHER_API_KEY"] = "key-secret"
    async with session(rig, *["reject"] * 2) as driver:
        script(
            rig,
            use("edit", filePath="notes.txt", oldString="absent", newString="two"),
            use("edit", filePath="notes.txt", oldString="one", newString="two"),
            use("read", filePath=".env"),
            use("grep", pattern="signed", path="logs"),
            use("task", description="Helper", prompt=f"{SUBTASK} @.env", subagent_type="general"),
        )
        await driver.turn("go")
        write_files(rig.repo, {"show.sh": 'echo "[$OTHER_API_KEY$OPENCODE_SERVER_PASSWORD]"\n'})
        driver.answers[:] = ["once"]
        script(rig, rig.bash("sh show.sh"))
        await driver.turn("/compact")
    assert (rig.repo / "notes.txt").read_text() == "two\n"
    assert len(driver.of(Decided)) >= 5
    assert "-secret" not in heard(rig)
    assert "signed [secret]" in heard(rig)
    assert "[]" in heard(rig)
    assert "/compact" in heard(rig)
    assert not any(b"from-a-shell" in each.raw for each in rig.server.requests)
    assert endings(driver) == ["done", "done"]


async def test_a_patch_is_judged_by_its_files(rig):
    settings = rig.home / rig.settings[0]
    settings.write_text(settings.read_text().replace("claude-sonnet-4-6", "gpt-5"))
    patch = "*** Begin Patch\n*** Add File: migrations/0002.sql\n+-- new\n*** End Patch"
    async with session(rig, "reject", model="scripted/gpt-5") as driver:
        script(rig, use("apply_patch", patchText=patch))
        await driver.turn("go")
    assert [card.kind for card in driver.cards] == ["gate"]
    assert changes(rig) == []


async def test_a_commands_time_limit_holds_but_not_while_its_card_waits(rig):
    write_files(rig.repo, {".env": "TOKEN=dummy-value-1234\n", "held.sh": "grep -c TOKEN .env > count.txt"})
    async with session(rig, ask="irreversible") as driver:
        script(rig, use("bash", command="sh held.sh", timeout=5000), use("bash", command="sleep 600", timeout=100))
        driver.session.send("go")
        card = (await driver.until(Asked)).card
        await asyncio.sleep(5.5)
        driver.session.answer(card.id, "once")
        await driver.session.idle()
    assert (rig.repo / "count.txt").read_text() == "1\n"
    assert "timed out after 0.1 seconds" in heard(rig)
    assert not any(b"2000000000" in each.raw for each in rig.server.requests)


async def test_the_users_own_refusals_stay(rig):
    settings = rig.home / rig.settings[0]
    settings.write_text(json.dumps(json.loads(settings.read_text()) | {"permission": {"*": "deny", "read": "ask"}}))
    async with session(rig) as driver:
        script(rig, use("read", filePath="src/app.py"), rig.write("src/new.py", "pass\n"))
        await driver.turn("go")
        await check_a_failed_compaction_does_not_take_the_next_prompt(rig, driver)
    assert "def main" in heard(rig)
    assert changes(rig) == []


async def check_a_failed_compaction_does_not_take_the_next_prompt(rig, driver):
    rig.server.script = replies(Status(400))
    driver.session.compact()
    await driver.turn("next")
    assert "scripted failure" in errors(driver)
    assert rig.server.requests[-1].request.messages[-1].text == "next"


@pytest.mark.parametrize(
    "rules", [{"bash": {"*": "deny", "touch *": "allow"}}, {"*": "deny", "bash": {"touch *": "allow"}}]
)
async def test_a_list_of_the_only_allowed_commands_holds_in_the_sandbox(rig, rules):
    settings = rig.home / rig.settings[0]
    settings.write_text(json.dumps(json.loads(settings.read_text()) | {"permission": rules}))
    async with session(rig) as driver:
        script(rig, *map(rig.bash, ("touch ok.txt 2>&1", "touch a.txt & cp README.md b.txt")))
        await driver.turn("go")
    assert changes(rig) == ["?? ok.txt"]


async def test_the_users_deny_rule_holds_in_the_sandbox_and_their_ask_rule_leaves_no_sub_agent_waiting(rig):
    settings = rig.home / rig.settings[0]
    rules = {"bash": {"*": "ask", "touch *": "deny", "touch ok.*": "allow"}}
    settings.write_text(json.dumps(json.loads(settings.read_text()) | {"permission": rules}))
    async with session(rig) as driver:
        script(rig, *map(rig.bash, ("touch a.txt", "ls && if true; then touch b.txt; fi", "touch ok.txt")))
        await driver.turn("go")
        script(rig, rig.delegate(), "Back.", helper=[rig.bash("cat src/app.py"), "Reported."])
        await driver.turn("delegate")
    assert "def main" in heard(rig)
    assert changes(rig) == ["?? ok.txt"]
    assert 'deny commands that match "touch *"' in heard(rig)
