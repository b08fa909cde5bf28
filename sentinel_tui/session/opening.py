"""What is decided before a session is built: its id, its options and its agent."""

import secrets

from msgspec import structs

from sentinel_tui.agents.catalog import AGENTS, AgentKind
from sentinel_tui.errors import SessionError, UsageError
from sentinel_tui.journal.options import Options
from sentinel_tui.journal.store import Journal
from sentinel_tui.repo.blank import BLANK
from sentinel_tui.session.controls import why_lacking
from sentinel_tui.spend.wording import Wording
from sentinel_tui.workspace.config import Config, chosen_agent
from sentinel_tui.workspace.limits import asked_for
from sentinel_tui.workspace.workspace import Workspace


def id_and_options(journal: Journal, workspace: Workspace, given: Options, resume: str | None) -> tuple[str, Options]:
    """`resume` is the start of a stored session's id. That session keeps each option that is not given anew."""
    if resume is None:
        return secrets.token_hex(4), given
    record = journal.find(workspace.root, resume)
    if record.root != workspace.root:
        raise SessionError(f"Session {record.id} belongs to {record.root}. Resume it from there.")
    if given.agent and given.agent != record.options.agent:
        raise SessionError(f"Session {record.id} ran with {record.options.agent}. Leave out --agent to resume it.")
    changes = {name: value for name, value in structs.asdict(given).items() if value is not None}
    for name in ("until", "exec", "write", "base_url"):
        if name not in changes and BLANK in str(getattr(record.options, name)):
            flag = f"--{name.replace('_', '-')}"
            raise SessionError(f"Session {record.id} had a secret in {flag}, which is not stored. Give it again.")
    return record.id, structs.replace(record.options, **changes)


def agent_for(options: Options, config: Config) -> AgentKind:
    """The chosen agent. Raises UsageError if the options ask for something that Sentinel cannot hold it to."""
    kind = chosen_agent(options.agent or "builtin", config)
    limits = asked_for(options, config, "dollars", "tokens")
    if kind.enforces.usage == "none" and limits:
        raise UsageError(
            f"{kind.title} does not report its usage, so Sentinel cannot keep a limit of {Wording().amounts(limits)}."
            " Remove that limit, and use --turns or --time."
        )
    if options.team and not kind.enforces.subagents:
        able = ", ".join(name for name, each in AGENTS.items() if each.enforces.subagents)
        raise UsageError(f"{kind.title} has no supervised sub-agents. For a team, choose one of: {able}.")
    if options.effort and (why := why_lacking(kind, "effort")):
        raise UsageError(f"{why} Leave out --effort.")
    return kind


def why_no_sandbox(kind: AgentKind, options: Options) -> str:
    """Why no sandbox is even tried, or ''."""
    if options.sandbox is False:
        return "You turned it off with --no-sandbox."
    if not kind.enforces.sandbox:
        return f"{kind.title} runs its commands where Sentinel cannot contain them."
    return ""
