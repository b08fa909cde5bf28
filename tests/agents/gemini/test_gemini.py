import pytest

from sentinel_tui.agents.gemini import launch
from sentinel_tui.agents.gemini.agent import GeminiAgent
from sentinel_tui.session.events import Decided, Finished, Noticed
from tests.agents.rigs.base import rig_for, use
from tests.agents.test_conformance import endings, heard, script, session
from tests.support.model_server import ModelServer
from tests.support.repo import write_files

pytestmark = pytest.mark.third_party


@pytest.fixture
def rig(repo, environment):
    with ModelServer() as server:
        yield rig_for("gemini", repo, environment, server)


async def test_commands_get_no_provider_key(rig):
    write_files(rig.repo, {"show.sh": "env > seen.txt\n"})
    async with session(rig, "once") as driver:
        script(rig, rig.bash("sh show.sh"))
        await driver.turn("go")
    seen = (rig.repo / "seen.txt").read_text()
    assert "PATH=" in seen
    assert "dummy-key-for-tests" not in seen
    assert "NODE_OPTIONS" not in seen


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
    text = launch.PLUGIN.read_text().replace("../channel.mjs", str(launch.PLUGIN.parents[1] / "channel.mjs"))
    write_files(rig.home, {"deaf.mjs": text.replace("holdCall(ask, this.name, invocation)", "")})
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


async def test_an_edit_that_does_not_match_changes_nothing_and_the_turn_goes_on(rig):
    before = (rig.repo / "src/app.py").read_text()
    async with session(rig) as driver:
        script(rig, use("replace", file_path="src/app.py", old_string="absent", new_string="x", instruction="Swap"))
        await driver.turn("go")
    assert endings(driver) == ["done"]
    assert (rig.repo / "src/app.py").read_text() == before


async def test_a_failed_command_is_shown_as_failed(rig):
    async with session(rig) as driver:
        script(rig, rig.bash("cat absent.txt"), rig.bash("echo 'Exit Code: 1'"), rig.bash("ls src absent"))
        await driver.turn("go")
    assert [each.ok for each in driver.of(Finished)] == [False, True, False]
