"""A session's use of the shadow history: a checkpoint around each step, and undo between steps."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import TypeVar
from uuid import uuid4

from msgspec.structs import replace

from sentinel_tui.checkpoints.auto_checkpoint import follow
from sentinel_tui.checkpoints.conflict_file import ConflictFile
from sentinel_tui.checkpoints.git_changes import GitChange
from sentinel_tui.checkpoints.git_checkout import Checkout
from sentinel_tui.checkpoints.git_discard import Discard
from sentinel_tui.checkpoints.git_ownership import MAX_CHECKPOINTS, GitOwnership, files_at_risk, own_discards
from sentinel_tui.checkpoints.git_review import GitReview, reviews_of
from sentinel_tui.checkpoints.history import History
from sentinel_tui.checkpoints.leases import ANYWHERE, RETRY_SECONDS, StepLease, WriteSet
from sentinel_tui.checkpoints.records import (
    PERSONS_EDITS,
    Checkpoint,
    CheckpointMetadata,
    HistoryError,
    Kind,
    Plan,
    Prefer,
)
from sentinel_tui.journal.bus import EventBus
from sentinel_tui.policy.calls import MAIN
from sentinel_tui.session.checkpoint_router import CheckpointRouter, Suspect
from sentinel_tui.workspace.workspace import Workspace

Result = TypeVar("Result")
MAX_OPENING_SECONDS = 2.0
MAX_WAIT_FOR_OTHERS_SECONDS = 5.0
MAX_RECALLED = 500
"""How many of the latest checkpoints a resumed session searches for steps of its own that were cut off."""
UNASKED = "Changed without asking"
HISTORY_IS_FULL = (
    "The history is at its size limit. Your edits to large files now get a checkpoint only when needed. "
    "Space is freed once this session has ended."
)


class Timeline:
    """All work on the history runs on one thread of its own, in the order in which it was asked for."""

    def __init__(
        self,
        workspace: Workspace,
        bus: EventBus,
        *,
        guarded: Callable[[str, bool], bool] | None = None,
        turn_number: Callable[[], int] = lambda: 0,
        on_stray_change: Callable[[Checkpoint, Suspect], None] | None = None,
    ) -> None:
        """`guarded` picks the paths that are covered even in an ignored folder.

        `on_stray_change` hears of each checkpoint that no running step answers for, but this session may have caused.
        """
        self._root = workspace.root
        self._bus = bus
        self._history = History(
            workspace.root,
            workspace.history_folder,
            exclude=(workspace.state, workspace.config),
            progress=lambda count: self._on_files_read(count),
            guarded=guarded,
        )
        self.heartbeat = str(self._history.leases.stem)
        """For the reaper, which records until when a step that is cut off could write."""
        self._router = CheckpointRouter(bus, on_stray_change)
        self._worker = ThreadPoolExecutor(1, "history")
        self._running: dict[str, StepLease] = {}
        self._no_step_runs = asyncio.Event()
        self._no_step_runs.set()
        self._step_lock = asyncio.Lock()
        """Held while the tree must stay still: no step starts."""
        self._turn_number = turn_number
        self._changed_paths: set[str] = set()
        self._unasked = ""
        self.progress: list[Callable[[int | None], None]] = []
        """Each hears how many files the first checkpoint has read, and None when it is done."""
        self._on_files_read: Callable[[int], object] = lambda count: None
        self._watcher: asyncio.Task[None] | None = None
        self._latest: str | None = None
        self._has_said_full = False
        self._closing = False
        self._is_closed = False

    async def checkpoints(self) -> list[Checkpoint]:
        return await self._work(lambda: self._history.log())

    async def diff(self, checkpoint: str, until: str | None = None, paths: Sequence[str] | None = None) -> str:
        """What one checkpoint changed, or all from it to `until`, both included. `paths` are relative to the root."""
        return await self._work(lambda: self._history.diff(checkpoint, until, paths))

    async def texts(self, first: str, last: str, paths: Sequence[str]) -> list[tuple[str, str | None, str | None]]:
        return await self._work(lambda: self._history.texts(first, last, paths))

    async def at_risk(self, paths: Sequence[str], whole_tree: bool = False) -> list[str]:
        """What no checkpoint holds at or beneath these absolute paths, each like `data (ignored folder)`."""
        if not (paths or whole_tree):
            return []

        def look() -> list[str]:
            self._history.take(self._persons_edits())
            if not self._history.at_risk(paths, whole_tree):
                return []
            self._history.take(self._persons_edits(), whole=True)  # it may be only a running step's new file
            return self._history.at_risk(paths, whole_tree)

        return await self._change(look)

    async def own_discards(self, discards: Sequence[Discard]) -> frozenset[Discard]:
        """Those that would throw away only this session's work."""
        if not discards:
            return frozenset()

        def look() -> frozenset[Discard]:
            self._history.take(self._persons_edits(), scan=True)
            return own_discards(self._history, self._root, self._bus.session, discards)

        return await self._change(look)

    async def files_at_risk(self, discards: Sequence[Discard]) -> list[str]:
        """The files in which these would throw away someone else's work."""
        return await self._work(lambda: files_at_risk(self._history, self._root, self._bus.session, discards))

    async def own_files(self, paths: Sequence[str]) -> frozenset[str]:
        """Those of the absolute paths that hold only this session's work."""
        if not paths:
            return frozenset()

        def look() -> frozenset[str]:
            self._history.take(self._persons_edits(), scan=True)
            checkout = Checkout(self._history, self._root, self._root)
            ownership = GitOwnership(checkout, self._bus.session, self._history.log(MAX_CHECKPOINTS))
            own = ownership.own_files([os.path.relpath(path, self._root) for path in paths])
            return frozenset(str(self._root / path) for path in own)

        return await self._change(look)

    async def review_git(self, checkpoints: Sequence[Checkpoint], check: Callable[[list[GitReview]], Result]) -> Result:
        return await self._work(lambda: check(reviews_of(self._history, self._root, checkpoints)))

    def take_changed_paths(self) -> set[str]:
        """The paths that any checkpoint has changed since the last call, relative to the root."""
        paths, self._changed_paths = self._changed_paths, set()
        return paths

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

    async def conflict_files(self, plan: Plan) -> list[ConflictFile]:
        return await self._work(lambda: self._history.conflict_files(plan))

    async def plan_settled(self, note: CheckpointMetadata, files: Sequence[ConflictFile]) -> Plan:
        return await self._plan(lambda _: self._history.plan_settled(note, files))

    async def apply(self, plan: Plan) -> Checkpoint:
        async def apply_between_steps() -> Checkpoint:
            async with self._without_steps():
                return await self._change(lambda: self._history.apply(plan))

        # The person has said yes, whatever becomes of the screen that asked.
        return await asyncio.shield(apply_between_steps())

    async def take_back(self, ids: Sequence[str], paths: Sequence[str] | None, *, is_automatic: bool) -> None:
        """An undo of these files with no preview, and no wait for steps that are running."""
        history = self._history
        note = replace(self._note("undo", ""), is_automatic=is_automatic)
        await self._change(lambda: history.apply(history.plan_undo(ids, note, paths)))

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
                if self._latest is None:
                    past = await self._work(lambda: self._history.log(MAX_RECALLED if self._turn_number() else 1))
                    if past:
                        self._latest = past[-1].id
                    self._router.hear(self._router.missed(past))
                await self._change(lambda: self._history.take(self._note("start", "Session start"), scan=True))
            finally:
                self._on_files_read = lambda count: None
                self._tell_progress(None)
                under_way.set()

        self._on_files_read = on_files_read
        first = asyncio.create_task(take_first())
        with suppress(TimeoutError):
            await asyncio.wait_for(under_way.wait(), MAX_OPENING_SECONDS)
        if first.done():
            first.result()
        if self._watcher:
            self._watcher.cancel()
        self._watcher = asyncio.create_task(self._watch(first))

    async def take(self) -> Checkpoint | None:
        """Stores what has changed outside any step, as the person's."""
        checkpoint = await self._change(lambda: self._history.take(self._persons_edits()))
        if self._history.has_deferred_edits and not self._has_said_full:
            self._has_said_full = True
            self._bus.notice("warning", HISTORY_IS_FULL)
        return checkpoint

    async def space_left(self) -> int:
        """How many bytes a command may save before the history reaches its size limit."""
        return await self._work(self._history.space_left)

    async def expect_unasked(self) -> None:
        """Until `catch_up`, what changes between steps counts as the agent's work."""
        await self.catch_up()
        self._unasked = self._router.step_id(f"turn {self._turn_number()}")
        note = replace(self._note("step", UNASKED, MAIN), step=self._unasked, is_wide=True)
        await self._change(
            lambda: self._history.begin_step(StepLease(note, ANYWHERE, is_standing=True), self._persons_edits())
        )

    async def catch_up(self) -> None:
        """Stores whatever a watcher may have missed."""
        step, self._unasked = self._unasked, ""
        await self._end(step, self._note("person", "Changes outside any step"), scan=True)

    async def before_step(
        self,
        call: str,
        who: str = MAIN,
        label: str = "",
        lasting: tuple[str, ...] = (),
        reach: WriteSet = ANYWHERE,
        *,
        is_traced: bool = False,
        is_cloned: bool = False,
    ) -> Path | None:
        """Stores the person's edits first, so that undoing the step keeps them. If this raises, `abandon` follows.

        For a step that `is_traced` or `is_cloned`, it makes and returns the folder for the write log.
        """
        note = replace(self._note("step", label, who), lasting=lasting, step=self._router.step_id(call))
        if is_traced:
            lease = StepLease(note, reach, trace=uuid4().hex)
        else:
            trace = uuid4().hex if is_cloned else ""
            lease = StepLease(replace(note, is_wide=reach.is_anywhere), reach, trace=trace, is_log_partial=is_cloned)
        async with self._step_lock:
            self._running[call] = lease
            self._no_step_runs.clear()
            self._router.collect(call)
            self._running[call] = await self._change(lambda: self._history.begin_step(lease, self._persons_edits()))
        if lease.trace:
            return self._history.leases.trace_folder(lease)
        return None

    async def git_changes(self, checkpoints: Sequence[Checkpoint]) -> list[GitChange]:
        """What they did to git's state, in their order."""
        return await self._work(lambda: [change for each in checkpoints for change in self._history.git_changes(each)])

    async def after_step(self, call: str) -> list[Checkpoint]:
        """All that the step may have changed. That is several checkpoints where other steps ran beside it."""
        try:
            await self._end(self._router.step_id(call), self._persons_edits())
            return self._router.collected(call)
        finally:
            self.abandon(call, has_run=True)

    def abandon(self, call: str, *, has_run: bool = False) -> None:
        """What a step that `has_run` wrote goes into the next checkpoint, as a step that was cut off."""
        lease = self._running.pop(call, None)
        if lease:
            self._router.collected(call)
            if not self._is_closed:  # behind the job that takes the lease, which a cancellation does not stop
                self._worker.submit(self._history.leases.give_up, lease.note.step, is_stored=not has_run)
        if not self._running:
            self._no_step_runs.set()

    async def close(self) -> None:
        self._closing = True
        if self._watcher:
            self._watcher.cancel()
            await asyncio.wait([self._watcher])
        if not self._is_closed:
            with suppress(HistoryError):  # the next checkpoint of any process stores it instead
                if await self._work(lambda: self._history.leases.has_background):
                    await self.take()
            await self._work(self._history.close)
        self._is_closed = True
        self._worker.shutdown(wait=False)

    def _tell_progress(self, count: int | None) -> None:
        for listener in self.progress:
            listener(count)

    async def _end(self, step: str, note: CheckpointMetadata, *, scan: bool = False) -> None:
        def end() -> None:
            try:
                self._history.end_step(step, note, scan=scan)
            finally:
                self._history.leases.give_up(step, is_stored=False)

        await self._change(end)

    async def _plan(self, work_out: Callable[[CheckpointMetadata], Plan]) -> Plan:
        async with self._without_steps():
            return await self._change(lambda: work_out(self._note("undo", "")))

    def _note(self, kind: Kind, label: str, who: str = "") -> CheckpointMetadata:
        return CheckpointMetadata(kind, label, who, self._bus.session, self._turn_number())

    def _persons_edits(self) -> CheckpointMetadata:
        return self._note("person", PERSONS_EDITS.label)

    @asynccontextmanager
    async def _without_steps(self) -> AsyncIterator[None]:
        """Waits for this session's steps, and lets none start. Other sessions' get a moment, since they may go on."""
        async with self._step_lock:
            await self._no_step_runs.wait()
            deadline = time.monotonic() + MAX_WAIT_FOR_OTHERS_SECONDS
            while await self._change(self._history.running_steps) and time.monotonic() < deadline:
                await asyncio.sleep(RETRY_SECONDS)
            yield

    async def _watch(self, first: asyncio.Task[None]) -> None:
        async def take_between_steps() -> Checkpoint | None:
            await self._no_step_runs.wait()
            return await self.take()

        try:
            await first
            await self._work(self._history.prune)
        except HistoryError as error:
            self._bus.notice("error", str(error))
        await follow(self._root, lambda: self._work(self._history.watch), take_between_steps)

    async def _change(self, job: Callable[[], Result]) -> Result:
        """Does a job that may add checkpoints, then passes on all that are new, whoever made them."""
        loop = asyncio.get_running_loop()

        def do_and_tell() -> Result:
            result = job()
            new = self._history.log(after=self._latest)
            if new:
                self._latest = new[-1].id
                loop.call_soon_threadsafe(self._hear, new)
            return result

        return await asyncio.shield(self._work(do_and_tell))

    def _hear(self, checkpoints: list[Checkpoint]) -> None:
        if not self._is_closed:
            self._changed_paths.update(change.path for checkpoint in checkpoints for change in checkpoint.changes)
            self._router.hear(checkpoints)

    async def _work(self, job: Callable[[], Result]) -> Result:
        if self._is_closed:  # A screen may still be working out a preview as the app quits.
            raise HistoryError("The session has closed.")
        return await asyncio.get_running_loop().run_in_executor(self._worker, job)
