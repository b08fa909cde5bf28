"""What `sentinel watch` sends reaches an agent in its own screen. The model is scripted."""

from contextlib import closing

from sentinel_tui.journal.events import Answered, Asked, Checkpointed, TurnEnded
from sentinel_tui.overview.choice import record_to_watch
from sentinel_tui.overview.watched import WatchedSession
from sentinel_tui.workspace.workspace import Workspace
from tests.agents.test_conformance import heard, script, session


async def test_an_answer_comments_and_an_undo_from_another_process(rig):
    script(rig, rig.write("migrations/0001.sql", "DROP TABLE a;\n"), "Written.", "Noted.", "Going on.")
    migration, workspace = rig.repo / "migrations/0001.sql", Workspace.find(rig.repo, rig.environment)
    async with session(rig) as driver:
        own = driver.session
        with closing(WatchedSession(workspace, record_to_watch(workspace))) as watched:
            own.send("Add the migration.")
            asked = await driver.until(Asked)
            await own.until(lambda: asked.card.title in own.screen.text, "the agent's prompt")
            yes = asked.card.choices[0].value
            watched.answer(asked, yes)
            await own.idle()
            assert migration.exists()
            await own.until(lambda: "Written." in own.screen.text, "the reply")

            watched.comment("Keep the table, please.", "")
            await driver.until(TurnEnded, lambda event: event.turn == 2)
            assert "Keep the table, please." in heard(rig)
            await own.until(lambda: "Noted." in own.screen.text, "the reply to the comments")

            step = await driver.until(Checkpointed, lambda event: event.checkpoint.note.kind == "step")
            await watched.timeline.apply(await watched.timeline.plan_undo([step.checkpoint.id]))
            await watched.timeline.close()
            # This is typed, so it shows too that the agent's prompt has closed.
            own.send("Go on.")
            await driver.until(TurnEnded, lambda event: event.turn == 3)
    assert not migration.exists()
    assert "The user took back earlier changes" in heard(rig)
    assert [event.value for event in driver.of(Answered)] == [yes]
