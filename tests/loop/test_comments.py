"""A review's comments and reverts reach a loop through the journal and the history. Only the model is scripted."""

from decimal import Decimal

import pytest
from msgspec.structs import replace

from sentinel_tui.errors import SessionError
from sentinel_tui.journal.events import Checked, Prompted
from sentinel_tui.journal.options import Options
from sentinel_tui.loop.comments import send_to_loop
from sentinel_tui.loop.feedback import EARLIER
from sentinel_tui.loop.runner import Loop
from sentinel_tui.repo.environment import COMMAND_MARK
from sentinel_tui.session.session import Session
from tests.support.command import run_sentinel
from tests.support.driver import write
from tests.support.model_server import replies


async def run(workspace, *steps, resume=None, comment=None):
    """Gives the loop's id, its prompts and what reached the preflight. It is sent `comment` after its first round."""
    options = Options(loop=True, until="true", write=(".",), price=(Decimal(1),) * 2)
    session = Session(workspace, options, script=replies(*steps), attended=False, resume=resume)
    prompts, typed = [], []

    def hear(event):
        if isinstance(event, Prompted):
            prompts.append(event.text)
        elif isinstance(event, Checked) and comment and len(prompts) == 1:
            assert "next round" in send_to_loop(workspace, session.id, *comment)

    session.subscribe(hear)
    session.minter.start_preflight = lambda words, _: typed.append(words)
    assert (await Loop(session, None if resume else "Go").run()).outcome == "done"
    return session.id, prompts, typed


async def test_comments_and_reverts_reach_a_running_loop_and_an_ended_one(workspace, repo, environment):
    steps = write("a.py"), "Done.", write("b.py"), "Done."
    loop, prompts, typed = await run(workspace, *steps, comment=("QUOTED then rename it", "rename it"))
    assert ["QUOTED" in each for each in prompts] == [False, True]
    assert typed == ["Go", "rename it"]
    assert (await run(workspace, resume=loop))[1] == []

    assert run_sentinel(repo, environment, "checkpoint", "undo", "--turn", "2", "--yes").returncode == 0
    assert not (repo / "b.py").exists()
    assert f"--resume {loop}" in send_to_loop(workspace, loop, "SECOND thought", "thought")
    _, prompts, typed = await run(workspace, "Done.", "Done.", resume=loop, comment=("THIRD", ""))
    first, second = prompts
    assert first.index(EARLIER) < first.index("QUOTED") < first.index("SECOND") and second.endswith("THIRD")
    assert all(each.count("The user took back") == 1 and "'b.py'" in each for each in prompts)
    assert typed == ["thought", ""]


def test_an_agents_command_cannot_comment(workspace):
    with pytest.raises(SessionError, match="Only a person"):
        send_to_loop(replace(workspace, environment={COMMAND_MARK: "1"}), "loop", "text", "text")
