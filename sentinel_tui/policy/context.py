"""The facts about a running session that the monitor needs, and cannot find out itself."""

from msgspec import Struct

from sentinel_tui.checkpoints.git_discard import Discard
from sentinel_tui.policy.inbox_answers import NO_ANSWERS, InboxAnswers
from sentinel_tui.policy.levels import AskLevel, level_in_force
from sentinel_tui.policy.verdicts import Requirement
from sentinel_tui.sandbox.profile import SandboxProfile


class Context(Struct, frozen=True, kw_only=True):
    """A session gathers one for each decision. The defaults are those of `sentinel grade`."""

    ask: AskLevel = "new"
    is_exec_stated: bool = False
    """`--exec` says what may run, so the level frees no other command."""
    own_discards: frozenset[Discard] = frozenset()
    """Those of the call's git commands that would throw away only this session's work."""
    own_files: frozenset[str] = frozenset()
    """Those of the files that the call would remove that hold only this session's work."""
    waiting_files: frozenset[str] = frozenset()
    """The new files outside the Write scope whose question waits."""
    has_sandbox: bool = False
    can_seal: bool = False
    logs_writes: bool = False
    """Each write of a contained command is ruled on and logged, and what it replaces is saved first."""
    holds_connections: bool = False
    """A contained command's connection to a port of the host waits for an answer."""
    has_outlived_call: bool = False
    """The command has returned and left a process running, whose writes are not logged."""
    host_ports: frozenset[int] = frozenset()
    """The loopback ports that are served outside the sandbox."""
    can_ask: bool = True
    """Whether the approver can answer now. If not, whatever would be asked is refused."""
    is_budget_spent: bool = False
    has_given_up: bool = False
    """The principal repeated itself so often that its attempt has ended."""
    has_unheard_message: bool = False
    """The person has sent a message that the model had not read when it wrote the call."""
    at_risk: tuple[str, ...] = ()
    """What the call would change that no checkpoint holds, each like `data (ignored folder)`."""
    accepted: frozenset[Requirement] = frozenset()
    """What the person has said yes to on this call's cards."""
    inbox: InboxAnswers = NO_ANSWERS
    manifest_texts: tuple[tuple[str, str], ...] = ()
    """The absolute path and the new text of each manifest that a command would write, where that can be told."""
    is_check: bool = False
    """The call is not the agent's: a loop's check, which a person typed, or a command that they trusted."""

    def at_risk_for(self, profile: SandboxProfile | None) -> tuple[str, ...]:
        """What a call with this profile would lose. The tracer saves all that it lets a command change."""
        if profile is None or not self.logs_writes:
            return self.at_risk
        return ()


def assumed_context(wanted: AskLevel | None, *, is_contained: bool) -> Context:
    """For grading outside a session. `is_contained` assumes a machine with a sandbox that traces writes."""
    if not is_contained:
        return Context()
    level = level_in_force(wanted, can_hold=True)
    return Context(ask=level, has_sandbox=True, can_seal=True, logs_writes=True, holds_connections=True)


DEFAULT_CONTEXT = Context()
