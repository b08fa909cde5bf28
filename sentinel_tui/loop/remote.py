"""Lets a viewer see and steer a loop, whichever process runs it.

All goes through the journal: the viewer reads the loop's events, and appends its orders and answers as events, which
the loop picks up at its next poll (controls.py).
"""

import asyncio
import subprocess
import sys
from collections.abc import Callable
from contextlib import closing
from threading import Thread

import msgspec

from sentinel_tui.errors import SessionError, UsageError
from sentinel_tui.journal.cards import ONCE, ONE_CALL
from sentinel_tui.journal.events import Event, LoopEnded, LoopStarted, Order, Parked, Steered, Unparked
from sentinel_tui.journal.options import Options
from sentinel_tui.journal.store import SessionRecord
from sentinel_tui.loop.event_tail import POLL_SECONDS, EventTail, LivenessLocks, hold, is_held
from sentinel_tui.loop.follower import Follower
from sentinel_tui.spend.wording import as_options
from sentinel_tui.workspace.export import search
from sentinel_tui.workspace.person import require_person
from sentinel_tui.workspace.workspace import Workspace


class Remote(Follower):
    """A viewer's handle on one loop."""

    def __init__(self, workspace: Workspace, id_prefix: str | None = None) -> None:
        """With no prefix, the latest loop in this tree, or else in another of the repository."""
        event_tail = EventTail(workspace)
        if id_prefix:
            record = event_tail.find(workspace.root, id_prefix)
        else:
            loops = _loops(workspace)
            if not loops:
                raise SessionError(f"There is no loop in {workspace.root} yet. `sentinel run` starts one.")
            record = loops[0]
        if not record.options.loop:
            raise SessionError(f"Session {record.id} is no loop. Open it with `sentinel --resume {record.id}`.")
        super().__init__(event_tail, record)
        self._workspace = workspace
        self._liveness = LivenessLocks(workspace, self.id)

    def waiting(self) -> list[Parked]:
        """The inbox: the questions with no answer yet."""
        return _waiting(self._event_tail, self.id)

    def task(self) -> str:
        events, _ = self._event_tail.after(self.id, 0, LoopStarted)
        return next((event.task for event in events if isinstance(event, LoopStarted)), "")

    def is_running(self) -> bool:
        return is_held(self._liveness.running)

    def is_done(self) -> bool:
        events, _ = self._event_tail.after(self.id, 0, LoopStarted, LoopEnded)
        return any(isinstance(last, LoopEnded) and last.outcome == "done" for last in events[-1:])

    def resume_command(self) -> str:
        """The command that goes on with the loop, with higher limits if it ended at one."""
        events, _ = self._event_tail.after(self.id, 0, LoopStarted, LoopEnded)
        command = f"sentinel run --resume {self.id}"
        if events and isinstance(events[-1], LoopEnded):
            command += as_options(events[-1].limits_to_go_on)
        return command

    async def follow(self, listener: Callable[[Event], None]) -> None:
        """While anyone follows, a run pauses at a limit."""
        with hold(self._liveness.watched, shared=True):
            await super().follow(listener)

    def pause(self) -> None:
        self._order("pause")

    def resume(self) -> None:
        self._order("resume")

    def stop(self) -> None:
        self._order("stop")

    def raise_limits(self, shown: str = "") -> None:
        """`shown` is the `next_raise` that the person said yes to."""
        if shown and shown != self.next_raise():
            raise SessionError("What a raise would set has changed since you were asked, so nothing was raised.")
        self._order("raise")

    def raise_for_next_run(self) -> None:
        """Has the next run start with the `higher_limits` that the last one ended with."""
        self._require_person()
        self._event_tail.append(self.id, Steered("raise"))

    def next_raise(self) -> str:
        """What a raise would set the limits to, or '' where the run has not said."""
        try:
            return self._liveness.offer.read_text()
        except OSError:
            return ""

    def answer(self, parked_id: str, value: str, text: str = "") -> tuple[str, ...]:
        """Answers a parked question, and returns the rules that this stored."""
        self._require_person()
        parked = next((each for each in self.waiting() if each.id == parked_id), None)
        if parked is None:
            raise SessionError(f"No question {parked_id!r} waits in loop {self.id}. `sentinel inbox` lists them.")
        offered = [choice.value for choice in parked.card.choices]
        if value not in offered and not (value == ONE_CALL and ONCE.value in offered):
            answers = ", ".join(f"{choice.key} ({choice.label})" for choice in parked.card.choices)
            raise UsageError(f"{value!r} is no answer to that question. Choose one of: {answers}.")
        from sentinel_tui.session.minting import store_rules
        from sentinel_tui.workspace.policy_loader import monitor_for
        from sentinel_tui.workspace.rules.approvals import ApprovalStore

        workspace = Workspace.find(self.root, self._workspace.environment)
        approvals = ApprovalStore(workspace, monitor_for(workspace))
        stored = store_rules(approvals, parked.card.principal, parked.claim.requirements, value, parked.card.subject)
        self._event_tail.append(self.id, Unparked(parked_id, value, text))
        return tuple(rule.describe() for rule in stored)

    async def release(self) -> None:
        """Stops the run at a checkpoint, and returns once the session can be resumed here."""
        if self.is_running():
            self.stop()
        while self.is_running():
            await asyncio.sleep(POLL_SECONDS)

    def _order(self, order: Order) -> None:
        self._require_person()
        if not self.is_running():
            raise SessionError(f"Loop {self.id} is not running. `{self.resume_command()}` goes on with it.")
        self._event_tail.append(self.id, Steered(order))

    def _require_person(self) -> None:
        require_person(self._workspace, "answer or steer a loop")


def inboxes(workspace: Workspace) -> dict[str, list[Parked]]:
    """The waiting questions of each loop of the repository that has any, in the order of `_loops`."""
    with closing(EventTail(workspace)) as event_tail:
        by_loop = {loop.id: _waiting(event_tail, loop.id) for loop in _loops(workspace)}
    return {loop: waiting for loop, waiting in by_loop.items() if waiting}


def _loops(workspace: Workspace) -> list[SessionRecord]:
    """This tree's loops, newest first, and then those of the repository's other trees."""
    loops = [record for record in search(workspace) if record.options.loop]
    return sorted(loops, key=lambda record: record.root != workspace.root)


def _waiting(event_tail: EventTail, loop: str) -> list[Parked]:
    events, _ = event_tail.after(loop, 0, Parked, Unparked)
    answered = {event.id for event in events if isinstance(event, Unparked)}
    return [event for event in events if isinstance(event, Parked) and event.id not in answered]


def start_detached(workspace: Workspace, options: Options, task: str | None, resume: str | None = None) -> str:
    """Starts a run in a process that outlives the terminal, and returns its id. Takes a second: use a thread."""
    child = subprocess.Popen(
        [sys.executable, "-P", "-m", "sentinel_tui.loop"],
        cwd=workspace.cwd,
        env=workspace.environment,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    Thread(target=child.wait, daemon=True).start()
    assert child.stdin and child.stdout
    with child.stdin, child.stdout:
        child.stdin.write(msgspec.json.encode((options, task, resume)) + b"\n")
        child.stdin.flush()
        started, _, words = child.stdout.read().decode(errors="replace").partition(" ")
    if started != "started":
        raise SessionError(words or "The loop's process ended before it started. Try `sentinel run` in a terminal.")
    return words
