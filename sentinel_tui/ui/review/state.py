"""What an open review knows. All reading and writing happens in threads, so that keys never wait for it."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import cached_property
from threading import Thread
from typing import TypeVar

from sentinel_tui.checkpoints.hunk_review import Review
from sentinel_tui.checkpoints.hunks import LAST_TURN, ChangedFile, Hunk
from sentinel_tui.journal.store import Journal
from sentinel_tui.review.changes import Changes
from sentinel_tui.review.comments import Comment, Comments
from sentinel_tui.review.marks import Marks
from sentinel_tui.review.scopes import ScopeName, scope_named
from sentinel_tui.ui.review.document import FileDocument
from sentinel_tui.workspace.workspace import Workspace

Result = TypeVar("Result")


class ReviewState:
    """The methods that wait raise HistoryError or SessionError."""

    def __init__(self, workspace: Workspace, session: str, scope: ScopeName) -> None:
        self.workspace, self.session = workspace, session
        self.scope, self.turn, self.with_person = scope, LAST_TURN, False
        self.review: Review | None = None
        self.files: Sequence[ChangedFile] = ()
        """In the order shown."""
        self.care: Care | None = None
        """None until it has been worked out."""
        self.unfolded: set[str] = set()
        self.reviewed: frozenset[str] = frozenset()
        self.comments: list[Comment] = []
        self.to_commit: dict[str, Hunk] = {}
        self.hunk_ids: dict[str, frozenset[str]] = {}
        """Of the files that have been read so far."""
        self.agents: dict[str, str] = {}
        self.is_stale = False
        self._marks, self._comments = Marks(workspace), Comments(workspace, session)
        self._worker = ThreadPoolExecutor(1, "review")
        self._background = ThreadPoolExecutor(1, "review-care")

    @cached_property
    def changes(self) -> Changes:
        return Changes(self.workspace, self.session)

    async def work(self, job: Callable[[], Result]) -> Result:
        """Jobs run in the order in which they were asked for."""
        return await asyncio.get_running_loop().run_in_executor(self._worker, job)

    async def open(self) -> None:
        def read() -> tuple[Review, frozenset[str], list[Comment]]:
            scope = scope_named(self.scope, self.workspace, self.session, turn=self.turn, with_person=self.with_person)
            review = self.changes.review(scope)
            return review, self._marks.reviewed(), self._comments.unsent()

        self.review, self.reviewed, self.comments = await self.work(read)
        self.files, self.care, self.hunk_ids, self.is_stale = self.review.files, None, {}, False
        self.to_commit = await self.work(self._still_to_commit)

    def forget(self) -> None:
        self.review, self.files, self.care = None, (), None

    async def find_care(self, review: Review) -> None:
        care = await asyncio.get_running_loop().run_in_executor(self._background, assess, self.workspace, review)
        if review is self.review:
            self.care, self.files = care, care.files

    async def hunks(self, review: Review, path: str) -> Sequence[Hunk]:
        hunks = await self.work(lambda: review.hunks(path))
        if review is self.review:
            self.hunk_ids[path] = frozenset(each.id for each in hunks)
        return hunks

    async def document(self, review: Review, path: str) -> FileDocument:
        hunks = await self.hunks(review, path)

        def build() -> FileDocument:
            self._name_agents({each.author.session for each in hunks})
            return FileDocument(path, hunks)

        return await self.work(build)

    async def check_for_changes(self) -> None:
        if review := self.review:
            newer = await self.work(lambda: self.changes.history.log(after=review.checkpoint))
            self.is_stale = review is self.review and any(each.changes for each in newer)

    def concerns(self, path: str) -> Sequence[Concern]:
        if self.care is None:
            return ()
        return self.care.concerns.get(path, ())

    def why_folded(self, path: str) -> str:
        if self.care is None or path in self.unfolded:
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

        Thread(target=wait_and_close, name="review-close").start()

    def _still_to_commit(self) -> dict[str, Hunk]:
        if self.review is None:
            return {}
        paths = {each.path for each in self.to_commit.values()} & {each.path for each in self.review.files}
        return {each.id: each for path in paths for each in self.review.hunks(path) if each.id in self.to_commit}

    def _name_agents(self, sessions: set[str]) -> None:
        if unknown := sessions - {"", *self.agents}:
            with closing(Journal(self.workspace.journal_file)) as journal:
                for session in unknown:
                    records = journal.sessions(None, 1, session)
                    self.agents[session] = next((each.options.agent or "" for each in records), "")
