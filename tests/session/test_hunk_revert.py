from contextlib import closing

from sentinel_tui.agents.script import Reply
from sentinel_tui.checkpoints.hunks import Choice, Scope
from sentinel_tui.journal.events import Checkpointed
from sentinel_tui.journal.store import Journal
from sentinel_tui.review.changes import Changes
from tests.support.driver import bash


async def test_a_live_session_hears_of_a_revert_and_journals_it(drive, repo):
    async with drive(bash("echo made > made.txt"), Reply("Done."), answers=["once"], write=(".",)) as driver:
        await driver.turn("Go on.")
        session = driver.session
        with closing(Changes(session.workspace, session.id)) as changes:
            review = changes.review(Scope(session.id))
            [hunk] = review.hunks("made.txt")
            assert (hunk.author.turn, hunk.author.label) == (1, "bash echo made > made.txt")
            undo = changes.revert(review, [Choice(hunk)])
        await session.timeline.take()
        assert not (repo / "made.txt").exists()
        assert "Undo the hunk at made.txt:1" in "".join(session.notes.take())
    with closing(Journal(session.workspace.journal_file)) as journal:
        stored = [event.checkpoint for event in journal.events(session.id) if isinstance(event, Checkpointed)]
    assert undo in stored
