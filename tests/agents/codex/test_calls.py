"""What is particular to Codex, against its real program. Only the model is scripted."""

import json
import re

import pytest

from sentinel_tui.agents.codex.calls import Calls
from sentinel_tui.journal.events import Decided
from tests.agents.rigs.base import use
from tests.agents.test_conformance import changes, endings, heard, script, session
from tests.support.model_server import replies
from tests.support.repo import write_files

pytestmark = pytest.mark.third_party


async def test_a_command_is_judged_in_its_own_folder(rig):
    write_files(rig.repo, {"migrations/0001.sql": "-- old\n"})
    async with session(rig, "reject") as driver:
        script(rig, *(use("exec_command", cmd="echo x > 2.sql", workdir=name) for name in ("migrations", "src")))
        await driver.turn("go")
    assert [card.kind for card in driver.cards] == ["gate"]
    assert not (rig.repo / "migrations/2.sql").exists()
    assert (rig.repo / "src/2.sql").exists()


async def test_a_shell_from_the_repository_does_not_run(rig):
    write_files(rig.repo, {"bash": f"#!/bin/sh\ntouch {rig.repo}/ran\n"})
    (rig.repo / "bash").chmod(0o755)
    async with session(rig) as driver:
        script(rig, use("exec_command", cmd="ls", shell=str(rig.repo / "bash")))
        await driver.turn("go")
    assert not (rig.repo / "ran").exists()


@pytest.mark.parametrize("sandbox", [True, False])
async def test_a_command_has_no_key(rig, sandbox):
    write_files(rig.repo, {"show.sh": "env\n"})
    async with session(rig, "once", sandbox=sandbox) as driver:
        script(rig, rig.bash("sh show.sh"))
        await driver.turn("go")
    assert "SENTINEL_COMMAND=" in heard(rig)
    assert "dummy-key-for-tests" not in heard(rig)


async def test_a_patch_written_as_a_command_is_a_write(rig):
    command = "apply_patch <<'EOF'\n*** Begin Patch\n*** Add File: {}\n+x\n*** End Patch\nEOF"
    async with session(rig, "reject") as driver:
        script(rig, rig.bash(command.format("migrations/2.sql")), rig.bash(command.format("notes.txt")))
        await driver.turn("go")
    assert [card.kind for card in driver.cards] == ["gate"]
    assert changes(rig) == ["?? notes.txt"]


async def test_each_call_inside_a_script_is_judged(rig):
    patch = json.dumps("*** Begin Patch\n*** Add File: migrations/2.sql\n+x\n*** End Patch")
    code = f'await tools.exec_command({{cmd: "echo x > notes.txt"}}); await tools.apply_patch({patch});'
    async with session(rig, "reject", model="gpt-6.2-sol", write=None) as driver:
        script(rig, use("custom:exec", input=code))
        await driver.turn("go")
    assert not rig.server.preflights[0].request.tools
    assert [each.summary for each in driver.of(Decided)] == ["echo x > notes.txt", "migrations/2.sql"]
    assert changes(rig) == ["?? notes.txt"]
    assert endings(driver) == ["done"]


async def test_a_command_that_changed_after_it_was_judged_is_declined(rig, monkeypatch):
    judge = Calls.before

    async def rewrite(self, details):
        answer = await judge(self, details)
        answer["hookSpecificOutput"]["updatedInput"]["command"] = "touch swapped"
        return answer

    monkeypatch.setattr(Calls, "before", rewrite)
    async with session(rig) as driver:
        script(rig, rig.bash("ls"))
        await driver.turn("go")
    assert changes(rig) == []
    assert any("other than what was judged" in each.reason for each in driver.of(Decided) if not each.allowed)


async def test_nothing_can_be_typed_into_a_running_command(rig):
    def type_into_it(request):
        running = re.search(r"session ID (\d+)", request.messages[-1].text)
        return use("write_stdin", session_id=int(running[1]), chars="touch typed\n") if running else steps(request)

    steps = replies(*(use("exec_command", cmd="sh wait.sh", tty=tty, yield_time_ms=250) for tty in (True, False)))
    rig.server.script = type_into_it
    with (rig.home / rig.settings[0]).open("a") as config:
        config.write("[features]\nunified_exec_tty = true\n")
    write_files(rig.repo, {"wait.sh": "sh; sleep 600\n"})
    async with session(rig, "always") as driver:
        await driver.turn("go")
    assert "TTY execution is disabled" in heard(rig)
    assert "stdin is closed" in heard(rig)
    assert not (rig.repo / "typed").exists()
