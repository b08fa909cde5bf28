"""What an open review knows. All reading and writing happens in threads, so that keys never wait for it."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import cached_property
from threading import Thread
from typing import TypeVar

from sentinel_tui.checkpoints.hunk_review import Review
from sentinel_tui.checkpoints.hunks import LAST_TURN, ChangedFile, Choice, Hunk, Scope
from sentinel_tui.errors import SessionError
from sentinel_tui.journal.options import Options
from sentinel_tui.journal.store import Journal
from sentinel_tui.review.care import Examiner
from sentinel_tui.review.care_types import Care, Concern
from sentinel_tui.review.changes import Changes
from sentinel_tui.review.comments import Comment, Comments
from sentinel_tui.review.marks import Marks
from sentinel_tui.review.scopes import ScopeName, scope_named
from sentinel_tui.ui.review.document import FileDocument
from sentinel_tui.workspace.workspace import Workspace
from sentinel_tui.worktrees.records import worktree_at

Result = TypeVar("Result")


class ReviewState:
    """The methods that wait raise HistoryError or SessionError."""

    def __init__(self, workspace: Workspace, session: str) -> None:
        self.workspace, self.session = workspace, session
        self.scope: ScopeName = "session"
        self.turn, self.with_person = LAST_TURN, False
        self.review: Review | None = None
        self.files: Sequence[ChangedFile] = ()
        """In the order shown."""
        self.care = Care()
        self.unfolded: set[str] = set()
        self.reviewed: frozenset[str] = frozenset()
        self.comments: list[Comment] = []
        self.to_commit: dict[str, Hunk] = {}
        self.hunk_ids: dict[str, frozenset[str]] = {}
        """Of the files that have been read so far."""
        self.agents: dict[str, str] = {}
        self.is_stale = False
        self._marks, self._comments = Marks(workspace), Comments(workspace, session)
        self._is_closed = False
        self._worker = ThreadPoolExecutor(1, "review")
        self._background = ThreadPoolExecutor(1, "review-care")

    @cached_property
    def changes(self) -> Changes:
        return Changes(self.workspace, self.session)

    @cached_property
    def _examiner(self) -> Examiner:
        return Examiner(self.workspace, self._options_of(self.session).until)

    async def work(self, job: Callable[[], Result]) -> Result:
        """Jobs run in the order in which they were asked for."""
        if self._is_closed:
            raise SessionError("The review has closed.")
        return await asyncio.get_running_loop().run_in_executor(self._worker, job)

    async def open(self) -> Review:
        def read() -> tuple[Review, Care, frozenset[str], list[Comment], dict[str, Hunk]]:
            review = self.changes.review(self._chosen_scope())
            care = self._examiner.by_name(review)
            return review, care, self._marks.reviewed(), self._comments.unsent(), self._still_to_commit(review)

        review, self.care, self.reviewed, self.comments, self.to_commit = await self.work(read)
        self.review, self.files = review, self.care.ordered(review.files)
        self.hunk_ids, self.is_stale = {}, False
        return review

    def forget(self) -> None:
        self.review, self.files, self.is_stale = None, (), False

    def step_turn(self, by: int) -> bool:
        """Goes to the next turn that changed files, or from a wider scope to the last. False if there is none."""
        if self.review is None or not self.review.turns:
            return False
        turns, shown = self.review.turns, self.review.scope.turn
        index = len(turns) - 1
        if shown is not None and shown in turns:
            index = turns.index(shown) + by
        if not 0 <= index < len(turns):
            return False
        self.scope, self.turn = "turn", turns[index]
        return True

    async def find_care(self, review: Review) -> None:
        care = await asyncio.get_running_loop().run_in_executor(self._background, self._examiner.in_full, review)
        if review is self.review:
            self.care, self.files = care, care.ordered(review.files)

    async def hunks(self, review: Review, path: str) -> Sequence[Hunk]:
        hunks = await self.work(lambda: review.hunks(path))
        if review is self.review:
            self.hunk_ids[path] = frozenset(each.id for each in hunks)
        return hunks

    async def document(self, review: Review, path: str) -> FileDocument:
        hunks = await self.hunks(review, path)

        def build() -> FileDocument:
            for session in {each.author.session for each in hunks} - {"", *self.agents}:
                self.agents[session] = self._options_of(session).agent or ""
            return FileDocument(path, hunks, self._examiner.blanked)

        return await self.work(build)

    async def check_for_changes(self) -> None:
        if review := self.review:
            newer = await self.work(lambda: self.changes.history.log(after=review.checkpoint))
            self.is_stale = review is self.review and any(each.changes for each in newer)

    def concerns(self, path: str) -> Sequence[Concern]:
        return self.care.concerns.get(path, ())

    def why_folded(self, path: str) -> str:
        if path in self.unfolded:
            return ""
        return self.care.folded.get(path, "")

    def is_reviewed(self, path: str) -> bool:
        return bool(self.hunk_ids.get(path)) and self.hunk_ids[path] <= self.reviewed

    async def toggle_marks(self, hunks: Sequence[Hunk]) -> bool:
        """Marks them all, or unmarks them if all were marked. True if they are now marked."""
        ids = {each.id for each in hunks}
        if ids <= self.reviewed:
            await self.work(lambda: self._marks.unmark(ids))
            self.reviewed -= ids
            return False
        await self.work(lambda: self._marks.mark(ids))
        self.reviewed |= ids
        return True

    def toggle_to_commit(self, hunks: Sequence[Hunk]) -> None:
        if all(each.id in self.to_commit for each in hunks):
            for each in hunks:
                del self.to_commit[each.id]
        else:
            self.to_commit |= {each.id: each for each in hunks}

    async def revert(self, review: Review, choices: Sequence[Choice]) -> None:
        # The person has said yes, whatever becomes of the screen that asked.
        job = self._worker.submit(self.changes.revert, review, choices)
        await asyncio.shield(asyncio.wrap_future(job))

    async def save_comment(self, comment: Comment) -> None:
        await self.work(lambda: self._comments.save(comment))
        self.comments = await self.work(self._comments.unsent)

    async def remove_comments(self, comments: Sequence[Comment]) -> None:
        await self.work(lambda: self._comments.remove(comments))
        self.comments = await self.work(self._comments.unsent)

    async def finish(self) -> None:
        """What comes after this is new in the next review. A look at one turn says nothing of the others."""
        if (review := self.review) and self.scope != "turn":
            await self.work(lambda: self._marks.finish_review(self.session, review.checkpoint))

    def close(self) -> None:
        """Returns at once. A revert that is under way still ends."""

        def wait_and_close() -> None:
            for worker in (self._worker, self._background):
                worker.shutdown()
            if "changes" in vars(self):
                self.changes.close()

        self._is_closed = True
        Thread(target=wait_and_close, name="review-close").start()

    def _chosen_scope(self) -> Scope:
        origin_branch = ""
        if self.scope == "branch" and (worktree := worktree_at(self.workspace, self.workspace.root)):
            origin_branch = worktree.origin_branch
        return scope_named(
            self.scope,
            self.workspace,
            self.session,
            turn=self.turn,
            with_person=self.with_person,
            origin_branch=origin_branch,
        )

    def _still_to_commit(self, review: Review) -> dict[str, Hunk]:
        paths = {each.path for each in self.to_commit.values()} & {each.path for each in review.files}
        return {each.id: each for path in paths for each in review.hunks(path) if each.id in self.to_commit}

    def _options_of(self, session: str) -> Options:
        with closing(Journal(self.workspace.journal_file)) as journal:
            return next((each.options for each in journal.sessions(None, 1, session)), Options())
