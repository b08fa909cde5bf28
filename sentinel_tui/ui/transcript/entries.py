"""Folds a session's events into the entries that the transcript shows. Draws nothing."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from sentinel_tui.journal import events
from sentinel_tui.policy.calls import PERSON
from sentinel_tui.policy.capabilities import Capability
from sentinel_tui.ui.transcript.wording import checkpoint_title

if TYPE_CHECKING:
    from sentinel_tui.ui.transcript.edits import StepDiff

LIVE_OUTPUT_KEPT = 8_000


@dataclass(slots=True)
class Prompt:
    """A message from the person, with what it granted."""

    text: str
    granted: tuple[Capability, ...] = ()
    """By its words. The preflight runs beside the agent, so these come at no fixed point of the turn."""


@dataclass(slots=True)
class ReplyText:
    """What the agent said or thought."""

    text: str
    thinking: bool


@dataclass(slots=True)
class ToolUse:
    """One tool call, with its decision and its output."""

    tool: str
    summary: str
    asking: bool = False
    decision: events.Decided | None = None
    output: str = ""
    ok: bool | None = None
    """None until it has finished."""
    abandoned: bool = False
    """Its turn ended, or Sentinel did, before it finished."""
    is_outside_sandbox: bool = False
    """The session has a sandbox, and this command was let out of it."""
    is_in_background: bool = False
    """The call has ended, and something that it started still runs."""
    is_persons: bool = False
    """The person ran it, with `!`."""

    @property
    def is_routine(self) -> bool:
        """Whether it was allowed with no question, and neither leaves the machine nor destroys."""
        decision = self.decision
        if decision is None or not decision.allowed or decision.by == "person" or self.is_outside_sandbox:
            return False
        return decision.grade not in ("reach", "destroy")


Content = (
    ReplyText
    | ToolUse
    | events.Minted
    | Prompt
    | events.TurnEnded
    | events.Spawned
    | events.Checkpointed
    | events.Noticed
)


@dataclass(slots=True, eq=False)
class TranscriptEntry:
    """One item of the transcript."""

    content: Content
    depth: int = 0
    """How many sub-agents deep."""
    version: int = 0
    """Rises with each change, so that drawn rows can be cached."""
    diff: "StepDiff | None" = None
    """For a step's checkpoint, once it has come into sight and been read."""
    title: str = ""
    """For a checkpoint that is no step's, such as 'Undid turn 2'."""


class Entries:
    """The transcript's entries, in order."""

    def __init__(self) -> None:
        self.all: list[TranscriptEntry] = []
        self._no_sandbox = ""
        self._prompt: tuple[TranscriptEntry, Prompt] | None = None
        self._depths: dict[str, int] = {}
        self._streams: dict[tuple[str, bool], tuple[TranscriptEntry, ReplyText]] = {}
        self._calls: dict[str, tuple[TranscriptEntry, ToolUse]] = {}
        self._positions: dict[str, int] = {}
        """The index of each call's entry, by the call's id, and of each step's first checkpoint, by the step's."""
        self._steps_by_turn: dict[int, list[str]] = {}
        self._in_background: set[str] = set()

    def add(self, event: events.Event) -> None:
        match event:
            case events.Streamed():
                self._reply(event).text += event.text
            case events.Said():
                self._reply(event).text = event.text
                del self._streams[event.principal, event.thinking]
            case events.Called() | events.Decided():
                self._call(event)
            case events.Asked() if use := self._use(event.card.id):
                use.asking = True
            case events.Printed() if use := self._use(event.call):
                use.output = (use.output + event.text)[-LIVE_OUTPUT_KEPT:]
            case events.Finished() if use := self._use(event.call):
                use.output, use.ok, use.abandoned = event.output, event.ok, False
                del self._calls[event.call]
            case events.Spawned():
                self._append(event, event.parent)
                self._depths[event.principal] = self._depths.get(event.parent, 0) + 1
            case events.TurnEnded():
                self._streams.clear()
                if event.ending != "done":
                    self.abandon_open_calls()
                    self._append(event)
            case events.Checkpointed():
                self._checkpoint(event)
            case events.Backgrounded():
                self._set_background(event.call, is_running=not event.ended)
            case events.LoopStarted() | events.LoopEnded():
                self.end_background()
            case events.PlanProposed():
                self._append(ReplyText(event.markdown, thinking=False))
            case events.Minted():
                self._mint(event)
            case events.Started() if event.no_sandbox != self._no_sandbox:
                self._no_sandbox = why = event.no_sandbox
                words = "Commands are contained."
                if why:
                    words = f"Sentinel has no sandbox here, so more is asked. {why}"
                self._append(events.Noticed("info", words))
            case events.Prompted() | events.Interjected():
                prompt = Prompt(event.text)
                self._prompt = self._append(prompt), prompt
            case events.Noticed():
                self._append(event)

    def position_of(self, call_or_step: str) -> int | None:
        """The index of a call's entry. A step that no call made has only its checkpoint."""
        call_of_step = call_or_step.partition("/")[2]
        known = (name for name in (call_of_step, call_or_step) if name and name in self._positions)
        return next((self._positions[name] for name in known), None)

    def running_command(self) -> str | None:
        running = (use for _, use in self._calls.values() if use.decision and use.decision.contained is not None)
        return next((use.summary for use in running if not use.abandoned), None)

    def abandon_open_calls(self) -> None:
        for entry, use in self._calls.values():
            use.abandoned = True
            entry.version += 1

    def end_background(self) -> None:
        """For a session that has closed since, and took its processes with it."""
        for call in list(self._in_background):
            self._set_background(call, is_running=False)

    def _set_background(self, call: str, *, is_running: bool) -> None:
        if call not in self._positions:
            return
        entry = self.all[self._positions[call]]
        if isinstance(entry.content, ToolUse):
            entry.content.is_in_background = is_running
            entry.version += 1
        if is_running:
            self._in_background.add(call)
        else:
            self._in_background.discard(call)

    def _checkpoint(self, event: events.Checkpointed) -> None:
        checkpoint, note = event.checkpoint, event.checkpoint.note
        if note.kind == "step" and (note.lasting or not checkpoint.is_empty):
            self._steps_by_turn.setdefault(note.turn, []).append(checkpoint.id)
        if checkpoint.changes or checkpoint.changes_git:
            self._positions.setdefault(note.step, len(self.all))
            self._append(event, note.who).title = checkpoint_title(note, self._steps_by_turn)

    def _append(self, content: Content, principal: str = "") -> TranscriptEntry:
        self.all.append(TranscriptEntry(content, self._depths.get(principal, 0)))
        return self.all[-1]

    def _mint(self, event: events.Minted) -> None:
        if self._prompt and all(each.source in ("preflight", "rules") for each in event.capabilities):
            entry, prompt = self._prompt
            prompt.granted += event.capabilities
            entry.version += 1
        else:
            self._append(event, event.principal)

    def _reply(self, event: events.Streamed | events.Said) -> ReplyText:
        key = event.principal, event.thinking
        if key not in self._streams:
            reply = ReplyText("", event.thinking)
            self._streams[key] = self._append(reply, event.principal), reply
        entry, reply = self._streams[key]
        entry.version += 1
        return reply

    def _call(self, event: events.Called | events.Decided) -> None:
        use = None
        if isinstance(event, events.Decided):
            use = self._use(event.call)
        if use is None:
            use = ToolUse(event.tool, event.summary, is_persons=event.principal == PERSON)
            self._positions[event.call] = len(self.all)
            self._calls[event.call] = self._append(use, event.principal), use
        if isinstance(event, events.Decided):
            use.decision, use.asking = event, False
            use.is_outside_sandbox = event.contained is False and not self._no_sandbox
            if not event.allowed:
                del self._calls[event.call]

    def _use(self, call: str) -> ToolUse | None:
        """The open call with that id, marked as about to change."""
        if call not in self._calls:
            return None
        entry, use = self._calls[call]
        entry.version += 1
        return use
