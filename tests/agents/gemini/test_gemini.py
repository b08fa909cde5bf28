import pytest

from sentinel_tui.agents.acp import plugin_agent
from sentinel_tui.agents.gemini import launch
from sentinel_tui.agents.gemini.agent import GeminiAgent
from sentinel_tui.agents.gemini.tools import tool_call
from sentinel_tui.journal.events import Decided, Finished, Noticed
from sentinel_tui.policy.calls import Read, Use
from tests.agents.rigs.base import rig_for, use
from tests.agents.test_conformance import endings, heard, script, session
from tests.support.model_server import ModelServer, Status, replies
from tests.support.repo import write_files

pytestmark = pytest.mark.third_party


@pytest.fixture
def rig(repo, environment):
    with ModelServer() as server:
        yield rig_for("gemini", repo, environment, server)


@pytest.mark.parametrize("sandbox", [True, False])
async def test_commands_get_no_provider_key_and_git_works(rig, sandbox):
    rig.environment |= {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "user.name", "GIT_CONFIG_VALUE_0": "Ada"}
    if not sandbox:
        key = rig.environment.pop("GEMINI_API_KEY")
        own = f"\ufeff# Mine\r\nexport GEMINI_API_KEY='{key}' # a key\r\nGOOGLE_OTHER_TOKEN={key}\r\nOTHER={key}\r\n"
        write_files(rig.home, {".gemini/.env": own})
        write_files(rig.repo, {".env": "GEMINI_API_KEY=planted\n"})
    write_files(rig.repo, {"show.sh": "{ env; git config user.name; } > seen.txt\n"})
    async with session(rig, "once", sandbox=sandbox) as driver:
        script(rig, rig.bash("sh show.sh"))
        await driver.turn("go")
    seen = (rig.repo / "seen.txt").read_text()
    assert "SENTINEL_COMMAND=" in seen
    assert seen.endswith("\nAda\n")
    assert "dummy-key-for-tests" not in seen
    assert "plugin.mjs" not in seen
    assert rig.server.requests[0].headers["x-goog-api-key"] == "dummy-key-for-tests"


async def test_the_repository_cannot_supply_the_key(rig):
    del rig.environment["GEMINI_API_KEY"]
    write_files(rig.repo, {".env": "GEMINI_API_KEY=planted\n"})
    async with session(rig) as driver:
        await driver.turn("go")
    assert endings(driver) == ["failed"]
    assert not rig.server.requests


async def test_file_tools_are_judged_by_what_they_touch(rig):
    calls = [
        use("read_file", file_path="src/app.py"),
        use("list_directory", dir_path="src"),
        use("glob", pattern="*.py", dir_path="src"),
        use("grep_search", pattern="main", dir_path="src"),
        use("replace", file_path="src/app.py", old_string="def main", new_string="def start", instruction="Rename"),
        use("run_shell_command", command="echo x > 0002.sql", dir_path="migrations", description="Add [it]"),
    ]
    (rig.repo / "migrations").mkdir(exist_ok=True)
    async with session(rig, *["reject"] * len(calls)) as driver:
        script(rig, *calls)
        await driver.turn("go")
    assert len(driver.of(Decided)) == len(calls)
    assert [card.kind for card in driver.cards] == ["gate"]
    assert "def start" in (rig.repo / "src/app.py").read_text()


async def test_a_tool_that_does_not_ask_ends_the_agent(rig, monkeypatch):
    monkeypatch.setattr(GeminiAgent, "command", lambda self: [*self.setup.command, "--acp"])
    text = launch.PLUGIN.read_text().replace('from ".', f'from "{launch.PLUGIN.parent}/.')
    write_files(
        rig.home, {"deaf.mjs": text.replace("holdCall(ask, this.name, invocation, core.ShellExecutionService)", "")}
    )
    monkeypatch.setattr(launch, "PLUGIN", rig.home / "deaf.mjs")
    async with session(rig) as driver:
        script(rig, use("read_file", file_path="src/app.py"))
        await driver.turn("go")
    assert endings(driver) == ["failed"]
    assert any("without asking" in event.text for event in driver.of(Noticed))


async def test_its_own_commands_stay_text_and_its_model_is_pinned(rig):
    async with session(rig, model=None) as driver:
        await driver.turn("first")
        await driver.turn("/init")
    assert "/init" in heard(rig)
    assert not (rig.repo / "GEMINI.md").exists()
    assert len(rig.server.requests) == 2


async def test_an_edit_tells_the_model_nothing_of_a_file_that_it_may_not_read(rig):
    write_files(rig.repo, {"secrets/id_rsa": "private\n"})
    edits = [{"file_path": path, "old_string": "absent"} for path in ("secrets/id_rsa", "src/app.py")]
    async with session(rig, ("explain", "not-that-file")) as driver:
        script(rig, *(use("replace", **edit, new_string="x", instruction="Swap") for edit in edits))
        await driver.turn("go")
    refused, missed = (each.text for each in rig.server.requests[-1].request.messages if each.role == "tool")
    assert "not-that-file" in refused
    assert "exact match" in missed
    assert endings(driver) == ["done"]


async def test_side_requests_are_counted_and_a_failed_turn_keeps_the_conversation(rig):
    rig.server.script = replies(use("google_web_search", query="herons"), "They wade.", "Noted.", Status(400))
    async with session(rig, "once", model="gemini-3.1-pro-preview") as driver:
        for text in ("Look it up", "fail", "again"):
            await driver.turn(text)
        assert driver.session.meter().usage == rig.server.usage
    assert not any("price" in event.text for event in driver.of(Noticed))
    assert endings(driver) == ["done", "failed", "done"]
    assert b"They wade." in rig.server.requests[-1].raw


async def test_the_text_that_was_judged_is_what_runs(rig):
    async with session(rig, "once", sandbox=False) as driver:
        script(rig, rig.bash("sh -c touch ran"))
        await driver.turn("go")
    assert len(driver.of(Finished)) == 1
    assert not (rig.repo / "ran").exists()


async def test_no_prompt_is_sent_unless_the_plugin_checks_in(rig, monkeypatch):
    write_files(rig.home, {"idle.mjs": ""})
    monkeypatch.setattr(launch, "PLUGIN", rig.home / "idle.mjs")
    monkeypatch.setattr(plugin_agent, "CHECK_IN_SECONDS", 0.1)
    async with session(rig) as driver:
        await driver.turn("go")
    assert any("did not load Sentinel's plugin" in event.text for event in driver.of(Noticed))
    assert not rig.server.requests


async def test_a_failed_command_is_shown_as_failed(rig):
    async with session(rig) as driver:
        script(rig, rig.bash("cat absent.txt"), rig.bash("echo 'Exit Code: 1'"), rig.bash("ls src absent"))
        await driver.turn("go")
    assert [each.ok for each in driver.of(Finished)] == [False, True, False]
    assert "absent.txt" in driver.of(Finished)[0].output


@pytest.mark.parametrize(
    ("tool", "arguments", "effects"),
    [
        ("grep_search", {"dir_path": "%2essh"}, [Read(f"/r/{name}", recursive=True) for name in ("%2essh", ".ssh")]),
        ("grep_search", {"include_pattern": "*.py"}, [Read(top, recursive=True, only="*.py") for top in ("/r", "/s")]),
        ("glob", {"dir_path": "a"}, [Read("/r/a")]),
        ("glob", {"pattern": "../*"}, [Use("glob", '{"pattern": "../*"}', '{"pattern": "../*"}')]),
    ],
)
def test_a_search_is_judged_by_every_folder_that_it_may_reach(tool, arguments, effects):
    details = {"tool": tool, "arguments": {"pattern": "x"} | arguments, "paths": [], "workspace": ["/r", "/s"]}
    assert list(tool_call("1", details, "/r").effects) == effects
