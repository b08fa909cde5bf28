"""What a command writes after Claude Code has put it in the background. Only the model is scripted."""

import asyncio
import shutil

import pytest

from sentinel_tui.journal.events import Finished
from tests.agents.claude.scripting import DONE, bash
from tests.support.model_server import replies
from tests.support.repo import write_files
from tests.support.waiting import wait_until

pytestmark = pytest.mark.third_party


async def test_later_writes_in_an_unattended_run_are_the_agents_and_are_undone(claude, server, repo):
    script = "until [ -e go ]; do sleep 0.02; done; echo late >> README.md; echo late > src/made.py"
    shutil.rmtree(repo / ".github")
    write_files(repo, {"t.sh": script})
    server.script = replies(bash("sh t.sh", run_in_background=True), then=DONE)
    async with claude(attended=False, write=(".",), exec=("sh t.sh",)) as driver:
        if not driver.session.commands.sandbox.is_tracing:
            pytest.skip("Writes are not traced here")
        await driver.turn("Go")
        assert [event.ok for event in driver.of(Finished)] == [True]
        write_files(repo, {"go": "the person's"})
        await asyncio.to_thread(
            wait_until, lambda: "task-notification>" in server.requests[-1].request.messages[-1].text
        )
        await driver.session.idle()
        assert (repo / "src/made.py").exists() and not (repo / ".github").exists()
        timeline = driver.session.timeline
        await driver.turn("Again")
        steps = [each.id for each in await timeline.checkpoints() if each.note.kind == "step"]
        plan = await timeline.plan_undo(steps)
        assert ([change.path for change in plan.changes], plan.doubts) == (["README.md", "src/made.py"], ())
        await timeline.apply(plan)
    assert (repo / "README.md").read_text() == "# Project\n"
    assert (repo / "go").exists() and not (repo / "src/made.py").exists()


async def test_it_starts_beside_a_hidden_env_file_and_is_offered_that(claude, server, repo):
    write_files(repo, {".env": "MODE=debug\n", "serve.py": "open('seen', 'w').write(open('.env').read())"})
    server.script = replies(bash("python3 serve.py", run_in_background=True), then=DONE)
    async with claude("once", ask="irreversible", write=(".",)) as driver:
        if not driver.session.commands.sandbox.is_tracing:
            pytest.skip("Writes are not traced here")
        await driver.turn("Go")
        await asyncio.to_thread(wait_until, lambda: (repo / "seen").exists() and (repo / "seen").read_text())
    assert (repo / "seen").read_text() == "MODE=debug\n"
