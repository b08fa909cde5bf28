"""An allowed call from start to end: its checkpoints, its sandbox, and what is found afterwards."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from msgspec import Struct

from sentinel_tui.agents.bash import find_bash
from sentinel_tui.agents.protocol import CommandResult
from sentinel_tui.checkpoints.records import Checkpoint, HistoryError
from sentinel_tui.clipping import clipped
from sentinel_tui.journal.bus import EventBus
from sentinel_tui.journal.events import Finished, Printed
from sentinel_tui.policy.calls import Exec, Read, ToolCall
from sentinel_tui.policy.verdicts import Verdict
from sentinel_tui.repo.environment import COMMAND_MARK, without_provider_keys
from sentinel_tui.sandbox import process
from sentinel_tui.sandbox.command import SandboxedCommand, SandboxResult
from sentinel_tui.sandbox.reaper import Reaper
from sentinel_tui.sandbox.sandbox import Sandbox
from sentinel_tui.session.aftercheck import AfterCheck
from sentinel_tui.session.background import Background
from sentinel_tui.session.model_redaction import ModelRedaction
from sentinel_tui.session.sandbox_denials import SandboxDenials
from sentinel_tui.session.timeline import Timeline
from sentinel_tui.session.write_set import names_all, reach_of

MAX_STORED_OUTPUT = 30_200
"""Room for the 30,000 characters of a command's output and the line that marks their cut."""


class Step(Struct):
    call: ToolCall
    verdict: Verdict
    cwd: Path
    sandboxed: SandboxedCommand | None = None
    beside: set[str] = set()
    """What the steps that overlapped it were allowed to write."""
    is_trusted: bool = False
    """No agent has had a hand in what it runs, so it gets no after-check."""

    @property
    def command(self) -> str:
        return next(effect.command for effect in self.call.effects if isinstance(effect, Exec))

    @property
    def may_change_files(self) -> bool:
        return not all(isinstance(effect, Read) for effect in self.call.effects)

    @property
    def mark(self) -> str:
        """What its command's processes carry."""
        if self.sandboxed:
            return self.sandboxed.mark
        return self.call.id


class Steps:
    def __init__(
        self,
        bus: EventBus,
        timeline: Timeline,
        sandbox: Sandbox,
        aftercheck: AfterCheck,
        blocks: SandboxDenials,
        reaper: Reaper,
        halt: Callable[[], None],
    ) -> None:
        self._bus = bus
        self._timeline = timeline
        self._sandbox = sandbox
        self._aftercheck = aftercheck
        self._blocks = blocks
        self._halt = halt
        self.redaction = ModelRedaction(bus.journal.secrets)
        self.running: dict[str, Step] = {}
        self.background = Background(reaper, timeline, self._is_running)

    async def begin(self, step: Step) -> None:
        """Whatever this raises, `abandon` follows."""
        call, verdict, root = step.call, step.verdict, self._sandbox.root
        self.redaction.begin(call.id, verdict.secrets)
        if step.may_change_files:
            label = self._bus.journal.redacted(f"{call.tool} {call.summary}"[:2000])[:200]
            reach = reach_of(call, verdict, step.cwd, root)
            await self._timeline.before_step(call.id, call.principal, label, verdict.lasting, reach)
        if verdict.profile:
            step.sandboxed = await self._sandbox.enter(step.command, step.cwd, verdict.profile)
        for other in self.running.values():
            other.beside.update(step.verdict.writes)
            step.beside.update(other.verdict.writes)
        self.running[call.id] = step
        if step.sandboxed and not names_all(verdict):
            await self._timeline.amend(call.id, reach_of(call, verdict, step.cwd, root, step.sandboxed.mounts))

    async def abandon(self, call_id: str) -> None:
        self._timeline.abandon(call_id)
        self.redaction.end(call_id, "")
        if (step := self.running.pop(call_id, None)) and step.sandboxed:
            await self._sandbox.leave(step.sandboxed, "", ok=True)

    async def run(self, call_id: str, environment: Mapping[str, str], timeout: float) -> CommandResult:
        step = self.running[call_id]
        # With -p, bash reads no start-up file and takes no functions or options from the environment.
        plain = [find_bash(environment), "-p", "-c", step.command]
        uncontained = {**without_provider_keys(environment, step.verdict.secrets), COMMAND_MARK: step.mark}
        ran = await process.run(
            step.sandboxed.argv if step.sandboxed else plain,
            cwd=step.cwd,
            environment=step.sandboxed.environment if step.sandboxed else uncontained,
            timeout=timeout,
            on_output=lambda text: self._bus.emit(Printed(call_id, text)),
            redact=self.redaction.stream(),
        )
        return CommandResult(self.redaction.redact(ran.output), ran.exit_code)

    async def end(self, call_id: str, output: str, *, ok: bool) -> list[str]:
        """Returns notes for the model."""
        step = self.running.pop(call_id)
        call, verdict, notes = step.call, step.verdict, []
        self.redaction.end(call_id, output)
        self._bus.emit(Finished(call_id, ok, clipped(output, MAX_STORED_OUTPUT)))
        if not step.may_change_files:
            return []
        sandbox_result = SandboxResult()
        try:
            if step.sandboxed:
                sandbox_result = await self._sandbox.leave(step.sandboxed, output, ok=ok)
            if not names_all(verdict) and not (step.sandboxed and self._sandbox.is_empty()):
                await self.background.look()
            checkpoints = await self._timeline.after_step(call_id)
            for warning in _beyond_undo(checkpoints):
                self._bus.notice("warning", warning)
            for warning in sandbox_result.warnings + (
                await self._sandbox.inspect_new_repositories() if step.sandboxed else []
            ):
                self._bus.notice("warning", warning)
            # A step whose text names all that it writes has nothing to hide.
            if checkpoints and not step.is_trusted and not names_all(verdict):
                finding = await self._aftercheck.check(call, verdict, checkpoints, step.beside)
                notes.append(finding.note)
                if finding.stops:
                    self._halt()
        except HistoryError as error:
            self._bus.notice("error", f"This step has no checkpoint yet. {error}")
        finally:
            self._timeline.abandon(call_id, has_run=True)
        notes.append(await self._blocks.review(call, verdict, sandbox_result.blocked))
        return [note for note in notes if note]

    def _is_running(self, mark: str) -> bool:
        return any(step.mark == mark for step in list(self.running.values()))


def _beyond_undo(checkpoints: list[Checkpoint]) -> Iterator[str]:
    changes = [change for checkpoint in checkpoints for change in checkpoint.changes if not change.covered]
    if lost := [change.path for change in changes if change.status == "deleted"]:
        yield f"This step removed what no checkpoint holds: {', '.join(lost[:5])}."
    if ignored := [change.path for change in changes if change.status == "changed" and change.private]:
        yield f"No undo takes back this step's change to {', '.join(ignored[:5])}: ignored, and not stored in full."
