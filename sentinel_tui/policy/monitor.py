"""The only place that decides."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import UTC, datetime

from msgspec import structs

from sentinel_tui.policy.authority import WHOLE_TREE, Authority
from sentinel_tui.policy.calls import MAIN, Exec, Grant, ToolCall
from sentinel_tui.policy.capabilities import Capability, CapabilityStore
from sentinel_tui.policy.capability_parser import CapabilityParser
from sentinel_tui.policy.effects import segments_of
from sentinel_tui.policy.grants import Grants
from sentinel_tui.policy.history_secrets import HistorySecrets
from sentinel_tui.policy.judgement import Judgement, PolicyContext
from sentinel_tui.policy.ledger import Ledger
from sentinel_tui.policy.roles import UNLISTED, Role, load_roles, role_named
from sentinel_tui.policy.rules import Rule
from sentinel_tui.policy.verdicts import Requirement, Verdict
from sentinel_tui.repo.classify import is_editor_state, is_secret
from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.repo.paths import Locations, within
from sentinel_tui.shell.analyzer import Analyzer
from sentinel_tui.shell.files import resolve
from sentinel_tui.shell.programs import ProgramCatalog
from sentinel_tui.shell.syntax import TooLarge
from sentinel_tui.shell.types import Segment, Touch


class Monitor:
    remembers_refusals = True
    """A refusal withholds its path and its content, and counts toward ending the attempt."""

    def __init__(
        self,
        locations: Locations,
        ledgers: Sequence[Ledger],
        catalog: ProgramCatalog,
        authority: Authority | None = None,
        roles: dict[str, Role] | None = None,
        environment: Mapping[str, str] | None = None,
    ) -> None:
        """New rules go to the first ledger. With no `authority`, the main agent may write the whole tree."""
        self.locations = locations
        self.ledgers = ledgers
        self.authority = authority or Authority([WHOLE_TREE])
        self.requests = CapabilityParser(locations, catalog, self.segments)
        self.has_sandbox = False
        self.is_attended = True
        self.host_ports: Callable[[], Collection[int]] = tuple
        """The loopback ports that are served outside the sandbox."""
        self._roles = roles
        self._analyzer = Analyzer(locations, catalog, is_secret)
        spellings = {each for folder in locations.own for each in (folder, locations.shown(folder).removeprefix("~"))}
        names = [*(re.escape(each) + r"(?![\w.-])" for each in spellings if "/" in each), "SENTINEL_HOME"]
        history = HistorySecrets(locations, environment or {})
        self._setting = PolicyContext(
            locations, catalog, lazy("|".join(names)), lambda: self.host_ports(), history=history
        )

    @property
    def roles(self) -> dict[str, Role]:
        self._roles = self._roles or load_roles()
        return self._roles

    def problems(self) -> list[str]:
        return [problem for ledger in self.ledgers if (problem := ledger.contents().problem)]

    def judge(self, call: ToolCall) -> Verdict:
        """Any error on the way is a refusal."""
        try:
            if call.cwd:
                cwd = resolve(call.cwd, "/")
            else:
                cwd = self.locations.cwd
            segments = [each for one in call.effects for each in segments_of(one, cwd, self._analyzer, self.locations)]
            return self._judgement(call.principal).verdict(
                segments,
                can_contain=self.has_sandbox and len(call.effects) == 1 and isinstance(call.effects[0], Exec),
                # For the main agent, a person can instead keep or undo what a command changed.
                confines=not self.is_attended or call.principal != MAIN or self.authority.team,
            )
        except TooLarge as error:
            return Verdict("refuse", "opaque", f"Sentinel will not read this command: {error}. Split it up.")
        except Exception as error:
            return Verdict("refuse", "opaque", f"Sentinel could not judge this call: {type(error).__name__}: {error}")

    def overreach(self, principal: str, changes: Iterable[Touch]) -> list[Requirement]:
        """The after-check: what these changes, which a step has made, would have needed."""
        judgement = self._judgement(principal)
        return [
            requirement
            for touch in changes
            if not is_editor_state(touch.path)
            for requirement in judgement.overreach(touch)
        ]

    def segments(self, command: str, cwd: str = "") -> Sequence[Segment]:
        """How the command reads, for explaining a verdict. Raises TooLarge past a limit."""
        return self._analyzer.read(command, cwd or self.locations.cwd)

    def derive(self, principal: str, parent: str, role_name: str, task: str, grant: Grant | None) -> CapabilityStore:
        """`grant` is None from an agent whose delegations cannot carry one."""
        if grant:
            unlisted = UNLISTED
        else:
            unlisted = self.roles["explorer" if self.authority.team else "general"]
        role = role_named(self.roles, role_name) or unlisted
        ceiling = self.authority.ceiling
        wanted = self.requests.for_subagent(role, task, grant or Grant(), ceiling.capabilities)
        lent = [Capability("write", path, "ledger") for path in self._grants(ceiling).ledger_writes()]
        return self.authority.derive(principal, parent, list(wanted), lent)

    def with_losses(self, verdict: Verdict, at_risk: Sequence[str]) -> Verdict:
        """Asks, once in a session, before a call changes what no checkpoint holds."""
        opened = self.authority.ceiling.targets("gate")
        requirements = [
            Requirement(
                "edit",
                f"No checkpoint holds {each}, so undo could not bring it back.",
                kind="loss",
                gate=f"lose {each}",
            )
            for each in at_risk
            if f"lose {each}" not in opened
        ]
        if verdict.outcome == "refuse" or not requirements:
            return verdict
        if verdict.requirements:
            reason = verdict.reason
        else:
            reason = requirements[0].why
        return structs.replace(
            verdict, outcome="ask", reason=reason, requirements=(*verdict.requirements, *requirements)
        )

    def note_refused(self, verdict: Verdict) -> None:
        root = self.locations.root
        self.authority.note_refused(self.locations.shown(path) for path in verdict.writes if within(path, root))

    def open_gates(self, verdict: Verdict) -> list[Capability]:
        gates = [
            Capability("gate", requirement.gate, "person") for requirement in verdict.requirements if requirement.gate
        ]
        self.authority.mint(gates)
        return gates

    def remember(self, principal: str, verdict: Verdict, source: str) -> list[Rule]:
        now = datetime.now(UTC).replace(microsecond=0)
        rules = [structs.replace(rule, added=now, source=source[:500]) for rule in verdict.rules]
        self.ledgers[0].add(rules)
        return rules

    def _grants(self, store: CapabilityStore) -> Grants:
        return Grants(store, [ledger.contents() for ledger in self.ledgers], self.locations, self._setting.catalog)

    def _judgement(self, principal: str) -> Judgement:
        ledgers = [ledger.contents() for ledger in self.ledgers]
        return Judgement(
            self._setting,
            ledgers,
            Grants(self.authority.store(principal), ledgers, self.locations, self._setting.catalog),
            self.authority.ceiling.targets("gate"),
            is_orchestrator=principal == MAIN and self.authority.team,
        )
