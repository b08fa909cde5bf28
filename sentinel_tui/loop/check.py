"""The loop's check. A person typed the command, but it runs what the agent wrote, so it gets the agent's walls."""

from pathlib import Path
from uuid import uuid4

from msgspec import structs

from sentinel_tui.errors import SessionError
from sentinel_tui.journal.events import Called, Checked, Decided
from sentinel_tui.policy.calls import MAIN, Exec, ToolCall
from sentinel_tui.policy.capabilities import Capability
from sentinel_tui.policy.sandbox_access import runs_code
from sentinel_tui.policy.verdicts import Verdict
from sentinel_tui.session.services import SessionServices
from sentinel_tui.session.steps import Step
from sentinel_tui.shell.keys import shape_key
from sentinel_tui.shell.syntax import TooLarge
from sentinel_tui.spend.format import duration
from sentinel_tui.workspace.policy_loader import monitor_for

TOOL = "check"
DEFAULT_SECONDS = 600
GRACE_SECONDS = 30
"""What the last check gets when the time limit is spent."""
MAX_OUTPUT = 8_000
REASON = "You gave it as the loop's check."


class Check:
    def __init__(self, parts: SessionServices, command: str) -> None:
        self._parts = parts
        self._command = command
        try:
            self._segments = parts.monitor.segments(command)
        except TooLarge as error:
            raise SessionError(f"Sentinel will not read the check: {error}. Put it in a script.") from error
        # The session's own monitor also refuses what only a team's orchestrator may not do.
        self._plain_monitor = monitor_for(parts.workspace)
        self._require_not_refused()

    async def lend(self) -> None:
        """Lets the agent run the check's code too. From this source, that holds only inside the sandbox."""
        codes = filter(runs_code, self._segments)
        await self._parts.minter.mint([Capability("exec", shape_key(each.shape), "rules") for each in codes])

    def files(self) -> set[str]:
        """What the command names, and what defines the scripts that it runs."""
        paths = [touch.path for each in self._segments for touch in each.touches]
        paths += [path for each in self._segments if each.definition for path in each.definition.files]
        locations = self._parts.monitor.locations
        paths += [f"{locations.cwd}/{word}" for each in self._segments if runs_code(each) for word in each.words]
        return set(self._parts.monitor.requests.paths(paths))

    async def run(self, after_round: int, *, is_trusted: bool) -> Checked:
        """With `is_trusted`, no agent has touched the tree yet."""
        self._require_not_refused()
        parts, call = self._parts, _call(self._command)
        verdict, seconds = self._verdict(call), self._seconds()
        is_contained = bool(verdict.profile)
        parts.bus.emit(Called(call.id, MAIN, TOOL, call.summary))
        await parts.bus.record(
            Decided(call.id, MAIN, TOOL, call.summary, True, "person", "run", REASON, (), is_contained)
        )
        try:
            await parts.steps.begin(Step(call, verdict, Path(parts.monitor.locations.cwd), is_trusted=is_trusted))
        except BaseException:
            await parts.steps.abandon(call.id)
            raise
        output, code = "The check was stopped.", None
        try:
            ran = await parts.steps.run(call.id, parts.host.environment, seconds)
            output, code = ran.output, ran.exit_code
        finally:
            notes = await parts.steps.end(call.id, output, ok=code == 0)
        if code is None:
            ending = f"[timed out after {duration(seconds)}]"
        else:
            ending = f"[exit code {code}]"
        # Secrets are blanked first, since a cut through one would hide it from the redactor.
        tail = parts.journal.redacted(output)[-MAX_OUTPUT:].rstrip()
        return Checked(after_round, code == 0, "\n".join(filter(None, [tail, *notes, ending])))

    def _require_not_refused(self) -> None:
        verdict = self._plain_monitor.judge(_call(self._command))
        if verdict.outcome == "refuse":
            why = verdict.reason.removesuffix(" Do not try it another way.").removesuffix(" Carry on without it.")
            raise SessionError(f"The check may not run. {why} Give another with --until, or see `sentinel ledger`.")
        if problems := self._plain_monitor.problems():
            raise SessionError(
                f"The check may not run, since a deny rule in a broken ledger may cover it. {problems[0]}"
            )

    def _seconds(self) -> float:
        wanted, left = self._parts.options.check_timeout or DEFAULT_SECONDS, self._parts.budget_enforcer.seconds_left
        if left is None:
            return wanted
        return min(wanted, max(left, GRACE_SECONDS))

    def _verdict(self, call: ToolCall) -> Verdict:
        """A wall opens only where the agent's own run of the command would be let through it."""
        monitor = self._parts.monitor
        own = monitor.judge(call)
        if not monitor.has_sandbox or (own.outcome == "allow" and not (own.profile and own.profile.scope is None)):
            return Verdict("allow", "run", REASON, profile=own.profile, writes=own.writes, code=own.code)
        # Any program of the project's gets the room that is wanted here: every wall up, and the Write scope.
        profile = monitor.judge(_call(f"./{uuid4().hex}")).profile
        if profile is None or profile.scope is None:
            raise SessionError("The check cannot be contained, so it did not run. `sentinel doctor` may say why.")
        return Verdict("allow", "run", REASON, profile=structs.replace(profile, is_strict=True), code=own.code)


def _call(command: str) -> ToolCall:
    return ToolCall(uuid4().hex, MAIN, TOOL, command, (Exec(command),))
