"""The only place that decides. It reads a call, then judges that reading against the ledger and the context."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import UTC, datetime

from msgspec import structs

from sentinel_tui.policy import outcomes
from sentinel_tui.policy.agent_files import AgentFiles
from sentinel_tui.policy.authority import WHOLE_TREE, Authority
from sentinel_tui.policy.calls import CHECK_TOOL, HOOK, MAIN, MCP_SERVER, Exec, Grant, Read, ToolCall
from sentinel_tui.policy.capabilities import Capability, CapabilityStore
from sentinel_tui.policy.capability_parser import CapabilityParser
from sentinel_tui.policy.connections import ConnectionJudgement
from sentinel_tui.policy.context import DEFAULT_CONTEXT, Context
from sentinel_tui.policy.dependencies import Dependencies
from sentinel_tui.policy.effects import segments_of
from sentinel_tui.policy.git_aliases import GitAliases
from sentinel_tui.policy.grants import Grants
from sentinel_tui.policy.history_secrets import HistorySecrets
from sentinel_tui.policy.hosts import HostRules
from sentinel_tui.policy.judgement import Judgement
from sentinel_tui.policy.ledger import Ledger
from sentinel_tui.policy.network_commands import NetworkFacts
from sentinel_tui.policy.own_check import registries_of_check
from sentinel_tui.policy.plan_mode import changed_while_planning, while_planning
from sentinel_tui.policy.principal_view import PolicySetup
from sentinel_tui.policy.reading import Reading
from sentinel_tui.policy.registries import Registries, Registry
from sentinel_tui.policy.removals import Removals
from sentinel_tui.policy.roles import UNLISTED, Role, load_roles, role_named
from sentinel_tui.policy.rules import Rule
from sentinel_tui.policy.searches import Walks
from sentinel_tui.policy.unreadable_paths import UnreadablePaths
from sentinel_tui.policy.verdicts import Requirement, Verdict
from sentinel_tui.policy.worktrees import worktree_use
from sentinel_tui.repo.classify import is_editor_state
from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.repo.paths import Locations, within
from sentinel_tui.repo.secret_files import is_secret
from sentinel_tui.repo.worktrees import AgentWorktrees
from sentinel_tui.sandbox.network.connection import Connection
from sentinel_tui.sandbox.profile import Program, WorktreeUse
from sentinel_tui.shell.analyzer import Analyzer
from sentinel_tui.shell.files import resolve
from sentinel_tui.shell.programs import ProgramCatalog
from sentinel_tui.shell.syntax import TooLarge
from sentinel_tui.shell.types import Segment, Touch

MAX_SOURCE = 500
"""Characters of the command that are stored beside a rule that it led to."""


class Monitor:
    """Decides what becomes of each call.

    `read`, `decide` and `overreach` look at the disk, so a session calls them from its worker thread. They change
    nothing, and the stores and ledger contents that they consult are replaced whole, never changed in place.
    """

    blanks_secrets = True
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
        self.worktrees = AgentWorktrees()
        self.authority = authority or Authority([WHOLE_TREE])
        self.requests = CapabilityParser(locations, catalog, self.segments)
        self.loop_check: ToolCall | None = None
        """In a loop, its check, which the agent may run too."""
        self.agent_files = AgentFiles(locations)
        self._roles = roles
        self._analyzer = Analyzer(locations, catalog, is_secret)
        self._aliases = GitAliases(locations, catalog, self._analyzer)
        self._setup = PolicySetup(
            locations=locations,
            catalog=catalog,
            names_own_state=_own_state_pattern(locations),
            history=HistorySecrets(locations, environment or {}),
            agent_files=self.agent_files,
            unreadable=UnreadablePaths(locations),
            network=NetworkFacts(locations, catalog, Registries(locations, environment or {}), Dependencies(locations)),
        )

    @property
    def roles(self) -> dict[str, Role]:
        self._roles = self._roles or load_roles()
        return self._roles

    def problems(self) -> list[str]:
        """What is wrong with each ledger that cannot be read."""
        contents = [ledger.contents() for ledger in self.ledgers]
        return [each.problem for each in contents if each.problem]

    def read(self, call: ToolCall) -> Reading:
        """Parses the call. It never raises: a call that cannot be read gets a reading that says why."""
        cwd = self.locations.cwd
        try:
            if call.cwd:
                cwd = resolve(call.cwd, "/")
            segments: list[Segment] = []
            for effect in call.effects:
                segments += segments_of(effect, cwd, self._analyzer, self.locations)
            for segment in segments:
                segment.expansion = self._aliases.expansion(segment)
        except Exception as error:
            return Reading(call, cwd, problem=_why_not_judged(error))
        return Reading(call, cwd, segments)

    def removed_work(self, reading: Reading) -> list[str]:
        """The absolute paths that the call would remove, apart from build output. A session finds out whose each is."""
        removals = Removals(self.locations, Walks(self.locations))
        return [path for segment in reading.segments for path in removals.work_in(segment)]

    def removed_output(self, reading: Reading) -> set[str]:
        """The absolute paths from which the call would only remove build output."""
        return Removals(self.locations, Walks(self.locations)).output_in(reading.segments)

    def decide(self, reading: Reading, context: Context) -> Verdict:
        """Gives "ask" only where the approver can answer now. Any error on the way is a refusal."""
        if context.has_given_up:
            return outcomes.GIVEN_UP
        if context.is_budget_spent:
            return outcomes.BUDGET_SPENT
        if context.has_unheard_message:
            return outcomes.MESSAGE_FIRST
        try:
            verdict = self.assess(reading, context)
            if self.authority.is_planning and not context.is_check:
                verdict = while_planning(reading, verdict, self.agent_files)
        except Exception as error:
            return Verdict("refuse", "opaque", _why_not_judged(error))
        reads = reading.reads
        if verdict.profile:
            reads += tuple(verdict.profile.revealed)
        verdict = structs.replace(verdict, reads=reads)
        if verdict.outcome == "ask":
            return self._with_answers(verdict, reading.call, context)
        return verdict

    def judge(self, call: ToolCall, context: Context = DEFAULT_CONTEXT) -> Verdict:
        """Reads and decides in one go, for a caller that has no facts to gather in between."""
        return self.decide(self.read(call), context)

    def assess(self, reading: Reading, context: Context) -> Verdict:
        """What the policy says of the call, before any answer counts. The experiment's baselines replace this."""
        if reading.problem:
            return Verdict("refuse", "opaque", reading.problem)
        worktrees = WorktreeUse()
        if context.ask == "irreversible" and context.logs_writes:
            worktrees = worktree_use(reading.segments, self.locations, self.worktrees.present())
        if context.is_check and reading.call.tool in (HOOK, MCP_SERVER):
            # A server outlives plan mode, so its writes are held to that afterwards.
            may_write = reading.call.tool == MCP_SERVER or not self.authority.is_planning
            judgement = self._judgement(reading.call.principal, WorktreeUse(), is_check=True)
            return judgement.verdict_on_repository_code(reading, context, may_write=may_write)
        if context.is_check:
            return self._judgement(MAIN, worktrees, is_check=True).verdict_on_check(reading, context)
        judgement = self._judgement(reading.call.principal, worktrees)
        verdict = judgement.verdict(reading, context)
        if verdict.outcome == "ask" and self.loop_check:
            return judgement.verdict_beside_check(reading, verdict, self.read(self.loop_check), context)
        return verdict

    def may_show_instructions(self, path: str) -> bool:
        """For a file that reaches a model with no call. It is not judged as an orchestrator's, who gets none."""
        reading = self.read(ToolCall("", MAIN, "read", path, (Read(path),)))
        verdict = self._judgement(MAIN, WorktreeUse(), is_check=True).verdict(reading, DEFAULT_CONTEXT)
        is_asked = any(each.kind in ("asked", "secret") for each in verdict.requirements)
        return not (reading.problem or is_asked or verdict.outcome == "refuse")

    def refuse_unsupervised(self, reason: str) -> Verdict:
        """The verdict on a call that its adapter could not hold to any verdict but a refusal."""
        return outcomes.refused_unjudged(reason)

    def policy_state(self, principal: str) -> object:
        """Compares equal for as long as nothing is minted and no ledger or mode changes, so a verdict stands."""
        ledgers = [ledger.contents() for ledger in self.ledgers]
        return self.authority.ceiling, self.authority.store(principal), self.authority.is_planning, ledgers

    def overreach(self, principal: str, changes: Iterable[Touch]) -> list[Requirement]:
        """What these changes, which a step has already made, would have required."""
        judgement = self._judgement(principal, WorktreeUse(self.worktrees.present()))
        requirements = []
        for touch in changes:
            if not is_editor_state(touch.path):
                requirements += judgement.overreach(touch)
                if self.authority.is_planning:
                    requirements.append(changed_while_planning(touch.path, self.locations.shown(touch.path)))
        return requirements

    def to_write_unsaved(self, call: ToolCall, path: str) -> list[Requirement]:
        """What a running command still needs, to change a file that there is no room to save."""
        gate = f"lose what `{call.summary[:MAX_SOURCE]}` writes past the size limit"
        if gate in self.authority.ceiling.targets("gate"):
            return []
        why = f"There is no room to save {self.locations.shown(path)}, so undo could not bring it back."
        return [Requirement("edit", why, kind="loss", gate=gate)]

    def decide_connection(
        self, reading: Reading, allowed: Verdict, connection: Connection, context: Context
    ) -> Verdict:
        """The verdict on a held connection of a command. `allowed` is the verdict that let the command run."""
        judgement = self._of_connections(reading, context.accepted)
        verdict = judgement.verdict(connection, has_any_host=allowed.has_any_host)
        if verdict.outcome == "ask":
            return self._with_answers(verdict, reading.call, context)
        return verdict

    def decide_install(self, reading: Reading, program: Program, context: Context) -> Verdict:
        """The verdict on a program's first write to a dependency folder."""
        judgement = self._of_connections(reading, context.accepted)
        verdict = judgement.verdict_on_install(program)
        if verdict.outcome == "ask":
            return self._with_answers(verdict, reading.call, context)
        return verdict

    def decide_secret(self, call: ToolCall, allowed: Verdict, path: str, context: Context) -> Verdict:
        """The verdict on a command's held open of a hidden file. `allowed` is the verdict that let the command run."""
        verdict = self._judgement(call.principal, WorktreeUse()).verdict_on_secret(allowed.code, path)
        if verdict.outcome == "ask":
            return self._with_answers(verdict, call, context)
        return verdict

    def local_addresses(self, reading: Reading, connection: Connection) -> frozenset[str]:
        """The addresses of this machine to which an allowed connection's name may lead."""
        return self._of_connections(reading, ()).local_addresses(connection)

    def note_first_commit(self, earlier: str | None) -> str:
        """Gives the commit against which a dependency counts as new. A resumed session passes what it got `earlier`."""
        return self._setup.network.dependencies.note_start(earlier)

    def unheld_registries(self) -> list[Registry]:
        """The repository's registries that package managers would be asked about."""
        return self.host_rules().unheld_in_use(self.locations.root)

    def unheld_registries_of_check(self, command: str) -> list[Registry]:
        """The registries that a person allows by giving this command as a loop's check."""
        check = self.read(ToolCall("", MAIN, CHECK_TOOL, command, (Exec(command),)))
        needed = registries_of_check(check, self._setup.network)
        return list(dict.fromkeys(filter(self.host_rules().is_unheld, needed)))

    def host_rules(self) -> HostRules:
        """Those of the ledgers and the ceiling, as they are now."""
        ledgers = [ledger.contents() for ledger in self.ledgers]
        ceiling = self.authority.ceiling
        grants = Grants(ceiling, ledgers, self.locations, self._setup.catalog)
        return HostRules(self._setup.network.registries, ledgers, grants, ceiling.targets("gate"))

    def segments(self, command: str, cwd: str = "") -> Sequence[Segment]:
        """Parses a command that is no call, such as one in a grant. Raises TooLarge past a limit."""
        return self._analyzer.read(command, cwd or self.locations.cwd)

    def derive(self, principal: str, parent: str, role_name: str, task: str, grant: Grant | None) -> CapabilityStore:
        """Gives a new sub-agent its store. `grant` is None from an agent whose delegations cannot carry one."""
        if grant:
            default_role = UNLISTED
        elif self.authority.team:
            default_role = self.roles["explorer"]
        else:
            default_role = self.roles["general"]
        role = role_named(self.roles, role_name) or default_role
        ceiling = self.authority.ceiling
        wanted = self.requests.for_subagent(role, task, grant or Grant(), ceiling.capabilities)
        ledgers = [ledger.contents() for ledger in self.ledgers]
        grants = Grants(ceiling, ledgers, self.locations, self._setup.catalog)
        lent = [Capability("write", path, "ledger") for path in grants.ledger_writes()]
        return self.authority.derive(principal, parent, list(wanted), lent)

    def note_refused(self, verdict: Verdict) -> None:
        """Keeps the paths of a refused write from being granted to a new sub-agent."""
        trees = {path: self.locations.tree_of(path, self.worktrees.present()) for path in verdict.writes}
        self.authority.note_refused(tree.shown(path) for path, tree in trees.items() if within(path, tree.root))

    def open_gates(self, verdict: Verdict) -> None:
        """Opens the gates that the verdict asks about, with no journal entry. For replays."""
        gates = [requirement.gate for requirement in verdict.requirements if requirement.gate]
        self.authority.mint(Capability("gate", gate, "person") for gate in gates)

    def remember(self, principal: str, verdict: Verdict, source: str) -> list[Rule]:
        """Adds the rules that "always" stores to the first ledger."""
        now = datetime.now(UTC).replace(microsecond=0)
        rules = [structs.replace(rule, added=now, source=source[:MAX_SOURCE]) for rule in verdict.rules]
        self.ledgers[0].add(rules)
        return rules

    def _with_answers(self, verdict: Verdict, call: ToolCall, context: Context) -> Verdict:
        """Applies what a person has said already, on a card or in the inbox, to a verdict that asks."""
        requirements = verdict.requirements
        if context.accepted.issuperset(requirements):
            return structs.replace(verdict, outcome="allow")
        if context.can_ask:
            return verdict
        given = context.inbox.pass_for(call, requirements, self.locations.cwd)
        if given:
            return outcomes.passed_in_inbox(verdict, given)
        rejection = context.inbox.rejection_of(call, requirements)
        if rejection:
            return outcomes.rejected_in_inbox(verdict, rejection)
        holds = self.authority.store(call.principal).describe()
        return outcomes.unanswered(verdict, holds, self._advice_when_unanswered(call.principal))

    def _advice_when_unanswered(self, principal: str) -> str:
        if principal != MAIN:
            return "Leave it, say in your report that it was refused, and finish your own task."
        if self.authority.team:
            return "If the user's task needs it, delegate it to a sub-agent whose role fits. Otherwise leave it."
        return "Do not try it another way. Carry on with the rest of the task, and mention it at the end."

    def _of_connections(self, reading: Reading, accepted: Collection[Requirement]) -> ConnectionJudgement:
        return self._judgement(reading.call.principal, WorktreeUse()).of_connections(reading, accepted)

    def _judgement(self, principal: str, worktrees: WorktreeUse, *, is_check: bool = False) -> Judgement:
        ledgers = [ledger.contents() for ledger in self.ledgers]
        return Judgement(
            self._setup,
            ledgers=ledgers,
            grants=Grants(self.authority.store(principal), ledgers, self.locations, self._setup.catalog),
            open_gates=self.authority.ceiling.targets("gate"),
            is_sole_agent=principal == MAIN and not self.authority.team,
            # A team's check may write, though its orchestrator may not.
            is_orchestrator=principal == MAIN and self.authority.team and not is_check,
            worktrees=worktrees,
        )


def _own_state_pattern(locations: Locations) -> re.Pattern[str]:
    """Finds a mention of Sentinel's own folders in text that cannot be parsed."""
    spellings = set()
    for folder in locations.own:
        spellings |= {folder, locations.shown(folder).removeprefix("~")}
    paths = [re.escape(each) + r"(?![\w.-])" for each in spellings if "/" in each]
    return lazy("|".join([*paths, "SENTINEL_HOME"]))


def _why_not_judged(error: Exception) -> str:
    if isinstance(error, TooLarge):
        return f"Sentinel will not read this command: {error}. Split it up."
    return f"Sentinel could not judge this call: {type(error).__name__}: {error}"
