"""A call that an adapter cannot supervise is journalled as refused. Only the model is scripted."""

import pytest

from sentinel_tui.journal.events import Decided
from tests.agents.rigs.base import use
from tests.agents.test_conformance import changes, heard, rig, script, session  # noqa: F401

pytestmark = pytest.mark.third_party

TASK = {"description": "Help", "prompt": "Help"}


@pytest.mark.parametrize(
    ("rig", "reply", "reason"),
    [
        ("builtin", use("teleport", path="README.md"), "no tool named"),
        ("pi", use("bash", command="touch a\0b"), "not valid"),
        ("claude", use("Agent", **TASK, isolation="worktree"), "without `isolation`"),
        ("codex", use("exec_command", cmd="apply_patch <<'EOF'\n*** Rename: a\nEOF"), "unknown header"),
        ("opencode", use("task", **TASK, subagent_type="general", task_id="ses_other"), "leave out"),
    ],
    indirect=["rig"],
)
async def test_the_journal_and_the_model_get_the_same_reason(rig, reply, reason):  # noqa: F811
    async with session(rig) as driver:
        script(rig, reply)
        await driver.turn("go")
    [decided] = driver.of(Decided)
    assert not decided.allowed
    assert reason in decided.reason
    assert reason in heard(rig)
    assert changes(rig) == []
