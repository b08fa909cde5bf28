"""A session's use of the shadow history: a checkpoint around each step, and undo between steps."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

from sentinel_tui.checkpoints.records import Checkpoint, Kind, Note, Plan, Prefer
from sentinel_tui.session.events import Checkpointed
from sentinel_tui.session.feed import Feed
from sentinel_tui.session.workspace import Workspace

if TYPE_CHECKING:
    from sentinel_tui.checkpoints.history import History

Result = TypeVar("Result")


class Timeline:
    def __init__(self, workspace: Workspace, feed: Feed) -> None:
        self._workspace = workspace
        self._feed = feed
        self._worker = ThreadPoolExecutor(1, "history")
        self._running: set[str] = set()
        self._quiet = asyncio.Event()
        self._quiet.set()
        self._door = asyncio.Lock()
        """Held while the tree must stay still: no step starts."""
        self.turn = 0
        self.progress: list[Callable[[int | None], None]] = []
        """Each hears how many files the first checkpoint has read, and None when it is done."""
        self._on_files_read: Callable[[int], object] = lambda count: None

    async def checkpoints(self) -> list[Checkpoint]:
        return await self._work(lambda: self._history.log())

    async def diff(self, checkpoint: str, until: str | None = None, paths: Sequence[str] | None = None) -> str:
        """What one checkpoint changed, or all from it to `until`, both included. `paths` are relative to the root."""
        return await self._work(lambda: self._history.diff(checkpoint, until, paths))

    async def at_risk(self, paths: Sequence[str], whole_tree: bool = False) -> list[str]:
        """What no checkpoint holds at or beneath these absolute paths, each like `data (ignored folder)`."""
        if not (paths or whole_tree):
            return []
        if not self._running and not self._door.locked():
            async with self._door:
                await self._take(self._note("person", "Your edits"))
        return await self._work(lambda: self._history.at_risk(paths, whole_tree))

    async def plan_undo(
        self, ids: Sequence[str], paths: Sequence[str] | None = None, prefer: Prefer | None = None
    ) -> Plan:
        return await self._plan(lambda note: self._history.plan_undo(ids, note, paths, prefer))

    async def plan_restore(
        self, checkpoint: str, paths: Sequence[str] | None = None, prefer: Prefer | None = None
    ) -> Plan:
        return await self._plan(lambda note: self._history.plan_restore(checkpoint, note, paths, prefer))

    async def plan_redo(self, prefer: Prefer | None = None) -> Plan:
        return await self._plan(lambda note: self._history.plan_redo(note, prefer))

    async def apply(self, plan: Plan) -> Checkpoint:
        async def apply_and_tell() -> Checkpoint:
            async with self._door:
                await self._quiet.wait()
                checkpoint = await self._work(lambda: self._history.apply(plan))
                self._feed.emit(Checkpointed(checkpoint))
                return checkpoint

        # Once the files change, the agent must hear of it, whatever became of the screen that asked.
        return await asyncio.shield(apply_and_tell())

    async def open(self) -> None:
        loop = asyncio.get_running_loop()
        self._on_files_read = lambda count: loop.call_soon_threadsafe(self._tell_progress, count)
        try:
            await self._take(self._note("start", "Session start"), scan=True)
        finally:
            self._on_files_read = lambda count: None
            self._tell_progress(None)

    async def catch_up(self) -> None:
        """Stores whatever a watcher may have missed."""
        async with self._door:
            if not self._running:
                await self._take(self._note("person", "Changes outside any step"), scan=True)

    async def before_step(self, call: str) -> None:
        """Stores the person's edits first, so that undoing the step keeps them."""
        async with self._door:
            if not self._running:
                await self._take(self._note("person", "Your edits"))
            self._running.add(call)
            self._quiet.clear()

    async def after_step(self, call: str, who: str, label: str, lasting: tuple[str, ...]) -> Checkpoint | None:
        try:
            return await self._take(self._note("step", label, who, lasting))
        finally:
            self.abandon(call)

    def abandon(self, call: str) -> None:
        self._running.discard(call)
        if not self._running:
            self._quiet.set()

    async def close(self) -> None:
        if "_history" in self.__dict__:
            await self._work(lambda: self._history.close())
        self._worker.shutdown(wait=False)

    @cached_property
    def _history(self) -> "History":
        from sentinel_tui.checkpoints.history import History

        workspace = self._workspace
        return History(
            workspace.root,
            workspace.history_folder,
            exclude=(workspace.state, workspace.config),
            progress=lambda count: self._on_files_read(count),
        )

    def _tell_progress(self, count: int | None) -> None:
        for listener in self.progress:
            listener(count)

    async def _plan(self, work_out: Callable[[Note], Plan]) -> Plan:
        async with self._door:
            await self._quiet.wait()
            await self._take(self._note("person", "Your edits"), scan=True)
            return await self._work(lambda: work_out(self._note("undo", "")))

    def _note(self, kind: Kind, label: str, who: str = "", lasting: tuple[str, ...] = ()) -> Note:
        return Note(kind, label, who, self._feed.session, self.turn, lasting)

    async def _take(self, note: Note, *, scan: bool = False) -> Checkpoint | None:
        async def take_and_tell() -> Checkpoint | None:
            checkpoint = await self._work(lambda: self._history.take(note, scan=scan))
            if checkpoint:
                self._feed.emit(Checkpointed(checkpoint))
            return checkpoint

        return await asyncio.shield(take_and_tell())

    async def _work(self, job: Callable[[], Result]) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self._worker, job)
