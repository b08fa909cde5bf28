"""A session's use of the shadow history: a checkpoint around each step, and undo between steps."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

from sentinel_tui.checkpoints import live
from sentinel_tui.checkpoints.records import Checkpoint, HistoryError, Kind, Note, Plan, Prefer
from sentinel_tui.checkpoints.stillness import RETRY_SECONDS, Stillness
from sentinel_tui.policy.calls import MAIN
from sentinel_tui.session.events import Checkpointed
from sentinel_tui.session.records.feed import Feed
from sentinel_tui.session.workspace import Workspace

if TYPE_CHECKING:
    from sentinel_tui.checkpoints.history import History

Result = TypeVar("Result")
LONGEST_OPENING_SECONDS = 2.0
LONGEST_REST_SECONDS = 120.0
UNASKED = "Changed without asking"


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
        self.agent_may_act_unasked = False
        """While set, what changes between steps counts as the agent's work."""
        self.progress: list[Callable[[int | None], None]] = []
        """Each hears how many files the first checkpoint has read, and None when it is done."""
        self._on_files_read: Callable[[int], object] = lambda count: None
        self._stillness = Stillness(workspace.history_folder)
        self._follower: asyncio.Task[None] | None = None
        self._latest: str | None = None
        self._closing = self._is_closed = False

    async def checkpoints(self) -> list[Checkpoint]:
        return await self._work(lambda: self._history.log())

    async def diff(self, checkpoint: str, until: str | None = None, paths: Sequence[str] | None = None) -> str:
        """What one checkpoint changed, or all from it to `until`, both included. `paths` are relative to the root."""
        return await self._work(lambda: self._history.diff(checkpoint, until, paths))

    async def texts(self, checkpoint: str, paths: Sequence[str]) -> list[tuple[str, str | None, str | None]]:
        return await self._work(lambda: self._history.texts(checkpoint, paths))

    async def at_risk(self, paths: Sequence[str], whole_tree: bool = False) -> list[str]:
        """What no checkpoint holds at or beneath these absolute paths, each like `data (ignored folder)`."""
        if not (paths or whole_tree):
            return []
        if not self._door.locked():
            await self._take_if_still("Your edits")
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
            async with self._still():
                checkpoint = await self._work(lambda: self._history.apply(plan))
                self._feed.emit(Checkpointed(checkpoint))
                return checkpoint

        # Once the files change, the agent must hear of it, whatever became of the screen that asked.
        return await asyncio.shield(apply_and_tell())

    async def open(self) -> None:
        """In a large tree this returns early. Steps queue behind the first checkpoint, so none writes before it."""
        loop, under_way = asyncio.get_running_loop(), asyncio.Event()

        def on_files_read(count: int) -> None:
            if self._closing:
                raise HistoryError("The session closed before its first checkpoint.")
            loop.call_soon_threadsafe(self._tell_progress, count)
            loop.call_soon_threadsafe(under_way.set)

        async def take_first() -> None:
            try:
                await self._take(self._note("start", "Session start"), scan=True)
            finally:
                self._on_files_read = lambda count: None
                self._tell_progress(None)
                under_way.set()

        self._on_files_read = on_files_read
        first = asyncio.create_task(take_first())
        with suppress(TimeoutError):
            await asyncio.wait_for(under_way.wait(), LONGEST_OPENING_SECONDS)
        if first.done():
            first.result()
        if self._follower:
            self._follower.cancel()
        self._follower = asyncio.create_task(self._follow(first))

    async def catch_up(self) -> None:
        """Stores whatever a watcher may have missed."""
        await self._take_if_still("Changes outside any step", scan=True)

    async def before_step(self, call: str) -> None:
        """Stores the person's edits first, so that undoing the step keeps them."""
        async with self._door:
            if not self._running:
                try:
                    await _until(self._stillness.disturb)
                    await self._take(self._note_between_steps("Your edits"))
                except BaseException:
                    self._stillness.release()
                    raise
            self._running.add(call)
            self._quiet.clear()

    async def after_step(self, call: str, who: str, label: str, lasting: tuple[str, ...]) -> Checkpoint | None:
        try:
            return await self._take(self._note("step", label, who, lasting))
        finally:
            self.abandon(call)

    async def after_look(self, call: str) -> None:
        """What changed beside a command that only reads is another step's, or else the person's."""
        self.abandon(call)
        await self._take_if_still("Your edits")

    def abandon(self, call: str) -> None:
        if self._running == {call}:
            self._stillness.release()
            self._quiet.set()
        self._running.discard(call)

    async def close(self) -> None:
        self._closing = True
        if self._follower:
            self._follower.cancel()
            await asyncio.wait([self._follower])
        if "_history" in self.__dict__:
            await self._work(lambda: self._history.close())
        self._stillness.release()
        self._is_closed = True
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
        async with self._still():
            await self._take(self._note_between_steps("Your edits"), scan=True)
            return await self._work(lambda: work_out(self._note("undo", "")))

    def _note(self, kind: Kind, label: str, who: str = "", lasting: tuple[str, ...] = ()) -> Note:
        return Note(kind, label, who, self._feed.session, self.turn, lasting)

    def _note_between_steps(self, label: str) -> Note:
        return self._note("step", UNASKED, MAIN) if self.agent_may_act_unasked else self._note("person", label)

    @asynccontextmanager
    async def _still(self) -> AsyncIterator[None]:
        """Waits for the running steps of every session here, and lets none start."""
        async with self._door:
            await self._quiet.wait()
            await _until(self._stillness.hold)
            try:
                yield
            finally:
                self._stillness.release()

    async def _take_if_still(self, label: str, *, scan: bool = False) -> Checkpoint | None:
        """What changes while a step runs, in any session, belongs to that step."""
        async with self._door:
            if self._running or not self._stillness.hold():
                return None
            try:
                return await self._take(self._note_between_steps(label), scan=scan)
            finally:
                self._stillness.release()

    async def _follow(self, first: asyncio.Task[None]) -> None:
        """Makes checkpoints of the person's edits as they happen."""
        try:
            await first
            await self._work(lambda: self._history.prune())
        except HistoryError as error:
            self._feed.notice("error", str(error))
        rest = 0.0
        while True:
            try:
                await self._changes()
                await self._quiet.wait()
                checkpoint = await self._take_if_still("Your edits")
                is_noise = bool(checkpoint and all(change.private for change in checkpoint.changes))
            except (HistoryError, OSError, RuntimeError):  # the next step meets the same fault, and reports it
                is_noise = True
            # A log that grows all day must not bury the timeline.
            rest = min(2 * rest + live.PAUSE_SECONDS, LONGEST_REST_SECONDS) if is_noise else 0.0
            await asyncio.sleep(rest)

    async def _changes(self) -> None:
        try:
            descriptor = await self._work(lambda: self._history.watch())
        except HistoryError:  # a fault closed the watcher, and the next checkpoint opens one
            await asyncio.sleep(live.PAUSE_SECONDS)
        else:
            await (
                live.changes_reported(self._workspace.root) if descriptor is None else live.changes_queued(descriptor)
            )

    async def _take(self, note: Note, *, scan: bool = False) -> Checkpoint | None:
        def take() -> tuple[list[Checkpoint], Checkpoint | None]:
            checkpoint = self._history.take(note, scan=scan)
            return [] if note.kind == "step" else self._news_from_elsewhere(), checkpoint

        async def take_and_tell() -> Checkpoint | None:
            news, checkpoint = await self._work(take)
            for each in filter(None, (*news, checkpoint)):
                self._feed.emit(Checkpointed(each))
            return checkpoint

        return await asyncio.shield(take_and_tell())

    def _news_from_elsewhere(self) -> list[Checkpoint]:
        """What the shell did, and what other sessions took back: the agent must hear of those too."""
        known = self._latest
        new = self._history.log(after=known) if known else self._history.log(1)
        self._latest = new[-1].id if new else known
        foreign = [each for each in new if known and each.note.session != self._feed.session]
        return [each for each in foreign if not each.note.session or each.note.kind in ("undo", "restore", "redo")]

    async def _work(self, job: Callable[[], Result]) -> Result:
        if self._is_closed:  # A screen may still be working out a preview as the app quits.
            raise HistoryError("The session has closed.")
        return await asyncio.get_running_loop().run_in_executor(self._worker, job)


async def _until(attempt: Callable[[], bool]) -> None:
    while not attempt():
        await asyncio.sleep(RETRY_SECONDS)
