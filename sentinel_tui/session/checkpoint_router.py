"""Sorts each new checkpoint, whichever process took it, by what it means to this session."""

from collections.abc import Callable, Iterable
from typing import Literal

from sentinel_tui.checkpoints.records import UNDO_KINDS, Checkpoint
from sentinel_tui.journal.bus import EventBus
from sentinel_tui.journal.events import Checkpointed

Suspect = Literal["agent", "background"]
"""Who in this session may have made a change that no running step answers for: the agent, unasked or in a step that
was cut off, or else only a command that still runs in the background."""


class CheckpointRouter:
    """Keeps a running step's checkpoints until it ends, announces the others, and reports stray changes."""

    def __init__(self, bus: EventBus, on_stray_change: Callable[[Checkpoint, Suspect], None] | None) -> None:
        self._bus = bus
        self._on_stray_change = on_stray_change
        self._by_step: dict[str, list[Checkpoint]] = {}
        self._unannounced: set[str] = set()

    def step_id(self, call: str) -> str:
        return f"{self._bus.session}/{call}"

    def collect(self, call: str) -> None:
        """Keeps back the checkpoints of this call until it ends."""
        self._by_step[self.step_id(call)] = []

    def collected(self, call: str) -> list[Checkpoint]:
        """Announces and returns the checkpoints that were kept back for this call."""
        checkpoints = self._by_step.pop(self.step_id(call), [])
        for checkpoint in checkpoints:
            if checkpoint.id in self._unannounced:
                self._unannounced.remove(checkpoint.id)
                self._bus.emit(Checkpointed(checkpoint))
        return checkpoints

    def hear(self, checkpoints: Iterable[Checkpoint]) -> None:
        for checkpoint in checkpoints:
            suspect = self._sort(checkpoint)
            if suspect and self._on_stray_change:
                self._on_stray_change(checkpoint, suspect)

    def missed(self, past: Iterable[Checkpoint]) -> list[Checkpoint]:
        """This session's steps that it did not live to see, and the undos in their files while it was closed."""
        own, paths = [], set[str]()
        for checkpoint in past:
            changed = {change.path for change in checkpoint.changes}
            if self._own_steps(checkpoint):
                own.append(checkpoint)
                paths |= changed
            elif checkpoint.note.kind in UNDO_KINDS and paths & changed:
                own.append(checkpoint)
        if not own:
            return []
        events = self._bus.events(only=Checkpointed)
        seen = {event.checkpoint.id for event in events if isinstance(event, Checkpointed)}
        return [checkpoint for checkpoint in own if checkpoint.id not in seen]

    def _own_steps(self, checkpoint: Checkpoint) -> list[str]:
        return [step for step in (checkpoint.note.step, *checkpoint.note.beside) if step.startswith(self.step_id(""))]

    def _sort(self, checkpoint: Checkpoint) -> Suspect | None:
        note, steps = checkpoint.note, self._own_steps(checkpoint)
        running = [step for step in steps if step in self._by_step]
        for step in running:
            self._by_step[step].append(checkpoint)
        if running:
            self._unannounced.add(checkpoint.id)
        elif steps or note.session == self._bus.session or note.kind not in ("step", "start"):
            self._bus.emit(Checkpointed(checkpoint))
        if steps:
            if running != steps:
                return "agent"
            return None
        if note.kind in ("person", "start", "manual") or note.is_wide:
            return "background"
        return None
