"""Gathers what the monitor must know of the session to judge a call."""

import os
from collections.abc import Callable

from msgspec import structs

from sentinel_tui.cards.write_preview import WritePreview
from sentinel_tui.checkpoints.git_discard import Discard
from sentinel_tui.policy.calls import Exec, ToolCall
from sentinel_tui.policy.context import Context
from sentinel_tui.policy.ecosystems import ecosystem_of_manifest
from sentinel_tui.policy.local_git import discards_of
from sentinel_tui.policy.monitor import Monitor
from sentinel_tui.policy.reading import Reading
from sentinel_tui.policy.verdicts import Requirement
from sentinel_tui.repo.gitignore import any_file_in, is_ignored
from sentinel_tui.repo.paths import within, within_any
from sentinel_tui.session.aftercheck import AfterCheck
from sentinel_tui.session.approver import Approver
from sentinel_tui.session.budget import BudgetEnforcer
from sentinel_tui.session.commands import CommandRunner
from sentinel_tui.session.minting import Minter
from sentinel_tui.session.steering import Steering
from sentinel_tui.session.timeline import Timeline
from sentinel_tui.session.turn import Turn
from sentinel_tui.session.worker import Worker


class CallFacts:
    """Looks up only the facts that a call's reading needs, since some are slow."""

    def __init__(
        self,
        *,
        monitor: Monitor,
        worker: Worker,
        approver: Approver,
        minter: Minter,
        budget_enforcer: BudgetEnforcer,
        timeline: Timeline,
        commands: CommandRunner,
        aftercheck: AfterCheck,
        steering: Steering,
        is_exec_stated: bool,
        current_turn: Callable[[], Turn],
    ) -> None:
        self._monitor = monitor
        self._worker = worker
        self._approver = approver
        self._minter = minter
        self._budget_enforcer = budget_enforcer
        self._timeline = timeline
        self._commands = commands
        self._aftercheck = aftercheck
        self._steering = steering
        self._is_exec_stated = is_exec_stated
        self._current_turn = current_turn

    async def gather(
        self, call: ToolCall, *, is_check: bool, accepted: frozenset[Requirement]
    ) -> tuple[Reading, Context]:
        """Parses the call, and finds the facts that take time. `with_latest` must follow."""
        # A loop's check is the person's own command. It runs even after the agent's work has had to stop.
        has_given_up = not is_check and call.principal in self._current_turn().refusals.given_up
        is_budget_spent = not (is_check or has_given_up or await self._budget_enforcer.within_budget())
        reading = await self._worker.run(self._monitor.read, call)
        if any(segment.lasting or segment.grade == "reach" for segment in reading.segments):
            # A commit or a push could take the new files with it.
            await self._aftercheck.check_new_files()
        has_sandbox = await self._commands.has_sandbox()
        at_risk: tuple[str, ...] = ()
        if reading.needs_ceiling and not (is_check or has_given_up or is_budget_spent):
            await self._minter.wait_for_preflight()
            at_risk = await self._at_risk(reading)
        host_ports: frozenset[int] = frozenset()
        if reading.names_ports:
            host_ports = await self._worker.run(self._commands.host_ports)
        own_discards: frozenset[Discard] = frozenset()
        own_files: frozenset[str] = frozenset()
        manifest_texts: tuple[tuple[str, str], ...] = ()
        if self._commands.level == "irreversible":
            if reading.writes or reading.grade == "destroy":
                own_files = await self._timeline.own_files(await self._worker.run(self._monitor.removed_work, reading))
            if reading.writes:
                manifest_texts = await self._worker.run(self._manifest_texts, reading)
            own_discards = await self._timeline.own_discards(discards_of(reading.segments))
        return reading, Context(
            is_exec_stated=self._is_exec_stated,
            own_discards=own_discards,
            own_files=own_files,
            manifest_texts=manifest_texts,
            has_sandbox=has_sandbox,
            host_ports=host_ports,
            is_budget_spent=is_budget_spent,
            has_given_up=has_given_up,
            at_risk=at_risk,
            accepted=accepted,
            is_check=is_check,
        )

    def with_latest(self, context: Context, principal: str) -> Context:
        """Adds the facts that can change while a call waits to be judged."""
        sandbox = self._commands.sandbox
        return structs.replace(
            context,
            ask=self._commands.level,
            waiting_files=self._aftercheck.new_files.paths,
            can_seal=sandbox.can_seal,
            logs_writes=sandbox.is_tracing,
            holds_connections=sandbox.is_tracing,
            can_ask=self._approver.can_answer_now,
            has_unheard_message=self.has_unheard_message(is_check=context.is_check),
            inbox=self._approver.earlier_answers(principal),
        )

    def has_unheard_message(self, *, is_check: bool) -> bool:
        return not is_check and self._steering.is_message_waiting

    def _manifest_texts(self, reading: Reading) -> tuple[tuple[str, str], ...]:
        manifests = [path for path in reading.writes if ecosystem_of_manifest(os.path.basename(path))]
        effect = reading.call.effects[0]
        if not (manifests and isinstance(effect, Exec)):
            return ()
        texts = WritePreview(effect.command, reading.cwd, self._monitor.locations, reading.writes).texts
        return tuple((path, text) for path, text in texts.items() if text and path in manifests)

    async def _at_risk(self, reading: Reading) -> tuple[str, ...]:
        root, home = self._monitor.locations.root, self._monitor.locations.home

        def replaced() -> list[str]:
            # A formatter that is given a source folder passes over `.git` and what is ignored there.
            spared = {folder for folder in reading.rewritten_folders if not is_ignored(any_file_in(folder), root, home)}
            if self._commands.level == "irreversible" and not self._commands.sandbox.is_tracing:
                spared |= self._monitor.removed_output(reading)
            worktrees = self._monitor.worktrees.present()
            inside = [path for path in reading.writes if within(path, root) and not within_any(path, worktrees)]
            return [path for path in inside if path not in spared]

        paths = await self._worker.run(replaced)
        return tuple(await self._timeline.at_risk(paths, whole_tree=reading.sweeps_tree))
