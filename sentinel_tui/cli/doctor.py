"""`sentinel doctor`: what works on this machine, and what to do about the rest."""

import asyncio
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from sentinel_tui.agent_setup.finding import find_setup
from sentinel_tui.agent_setup.places import PLACES
from sentinel_tui.agent_setup.store import TrustStore
from sentinel_tui.agents.catalog import AGENTS
from sentinel_tui.agents.own_sandbox import own_sandbox
from sentinel_tui.cards.trust import counted
from sentinel_tui.cli.common import here, say
from sentinel_tui.cli.doctor_machine import Finding, check_git, check_sandbox, check_sqlite, check_state
from sentinel_tui.cli.doctor_report import report
from sentinel_tui.errors import SessionError
from sentinel_tui.journal.options import Options
from sentinel_tui.sandbox.advice import Machine
from sentinel_tui.sandbox.backend_names import BACKENDS
from sentinel_tui.workspace.config import Config, chosen_agent, load_config
from sentinel_tui.workspace.policy_loader import ledgers_of, repository_rules, session_monitor
from sentinel_tui.workspace.trust import left_out
from sentinel_tui.workspace.workspace import Workspace


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--report", action="store_true", help="print it for a bug report: with versions, and without paths or names"
    )
    parser.add_argument("--sandbox-backend", choices=BACKENDS, help="which to try (default: the best that works here)")


def run(arguments: Namespace) -> int:
    workspace, machine = here(), Machine()
    of_machine = [check_state(workspace), check_git(workspace), check_sqlite()]
    of_sandbox = asyncio.run(check_sandbox(workspace, machine, arguments.sandbox_backend))
    of_machine += of_sandbox
    of_settings = [*_rules(workspace), *_agent_setup(workspace), *_settings(workspace)]
    if arguments.report:
        findings = report(of_machine, of_settings, machine, workspace.environment)
    else:
        findings = [*of_machine, *of_settings, *_agents(workspace, has_sandbox=of_sandbox[0].level == "ok")]
    for line in _lines(findings):
        say(line)
    return int(any(each.level == "fault" for each in findings))


def _lines(findings: list[Finding]) -> Iterator[str]:
    """The fixes come last, where a long command has the whole width."""
    width = max(len(each.subject) for each in findings)
    for level, subject, text, fixes in findings:
        yield f"{level:<5}  {subject:<{width}}  {text}{' See below.' if fixes else ''}".rstrip()
    for finding in findings:
        if finding.fixes:
            yield from ("", f"{finding.subject}:")
        for fix in finding.fixes:
            yield f"  {fix.text}"
            yield from (f"    {command}" for command in fix.commands)


def _rules(workspace: Workspace) -> Iterator[Finding]:
    for subject, ledger in zip(("Repository ledger", "User ledger"), ledgers_of(workspace), strict=True):
        contents = ledger.contents()
        if contents.problem:
            yield Finding("fault", subject, contents.problem)
        elif len(contents.rules) == 1:
            yield Finding("ok", subject, f"1 rule in {ledger.path}")
        else:
            yield Finding("ok", subject, f"{len(contents.rules):,} rules in {ledger.path}")
    try:
        session_monitor(workspace, Options())
    except SessionError as error:
        yield Finding("fault", "Config, programs and roles", str(error))


def _agent_setup(workspace: Workspace) -> Iterator[Finding]:
    """What the repository has for agents, and what of it is left out."""
    rules, store = repository_rules(workspace), TrustStore(workspace.trust_folder)
    contents = rules.contents()
    if contents.problem:
        yield Finding("fault", "Repository set-up", contents.problem)
    if contents.rules:
        files = ", ".join(dict.fromkeys(rule.file for rule in contents.rules))
        yield Finding("ok", "Repository set-up", f"The deny and ask rules in {files} hold for every agent.")
    notes: list[str] = []
    for agent in PLACES:
        found = find_setup(agent, workspace.root, workspace.cwd)
        held = f"for {AGENTS[agent].title}: {counted(found.items)}."
        if store.is_trusted(found):
            yield Finding("ok", "Repository set-up", f"Trusted {held}")
        elif found.items:
            yield Finding(
                "note", "Repository set-up", f"Not trusted, so left out {held} `sentinel trust` shows it and asks."
            )
        notes += left_out(workspace, found, rules)
    for note in dict.fromkeys(notes):
        yield Finding("note", "Repository set-up", f"Left out: {note}")


def _settings(workspace: Workspace) -> Iterator[Finding]:
    """Checks the themes, the keys and the default agent, which only the app reads."""
    try:
        config = load_config(workspace)
    except SessionError as error:
        yield Finding("fault", "Config", str(error))
        config = Config()
    for subject, check in (("Themes", _check_themes), ("Keys", _check_keys), ("Default agent", _check_agent)):
        try:
            check(workspace, config)
        except SessionError as error:
            yield Finding("fault", subject, str(error))


def _check_themes(workspace: Workspace, config: Config) -> None:
    """Textual is slow to import, so only a user's own choices load it."""
    is_chosen = config.theme != Config().theme or workspace.environment.get("SENTINEL_THEME")
    if is_chosen or (workspace.config / "themes").exists():
        from sentinel_tui.ui.settings.apply import checked_themes

        checked_themes(workspace, config)


def _check_keys(workspace: Workspace, config: Config) -> None:
    if config.keys:
        from sentinel_tui.ui.settings.keymap import checked_keymap

        checked_keymap(workspace, config.keys)


def _check_agent(_workspace: Workspace, config: Config) -> None:
    if config.agent:
        chosen_agent(config.agent, config)


def _agents(workspace: Workspace, *, has_sandbox: bool) -> Iterator[Finding]:
    try:
        kinds = load_config(workspace).known_agents()
    except SessionError:
        kinds = AGENTS  # Reported with the settings.
    for kind in kinds.values():
        advice = kind.advice(workspace.environment)
        if has_sandbox and kind.enforces.sandbox:
            sandbox = "Sentinel's sandbox"
        else:
            sandbox = own_sandbox(kind.name, workspace.environment) or "no sandbox"
        words = f"--agent {kind.name}: {advice or 'found'} ({kind.enforces.describe(sandbox)})"
        if advice:
            yield Finding("note", kind.title, words)
        else:
            yield Finding("ok", kind.title, words)
