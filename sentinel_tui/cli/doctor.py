"""`sentinel doctor`: what works on this machine, and what to do about the rest."""

import asyncio
import shutil
import subprocess
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from typing import Literal

from sentinel_tui.agent_setup.finding import find_setup
from sentinel_tui.agent_setup.places import PLACES
from sentinel_tui.agent_setup.store import TrustStore
from sentinel_tui.agents.catalog import AGENTS
from sentinel_tui.agents.own_sandbox import own_sandbox
from sentinel_tui.cards.trust import counted
from sentinel_tui.cli.common import here
from sentinel_tui.errors import SessionError
from sentinel_tui.journal.options import Options
from sentinel_tui.policy.levels import ASKS_ABOUT, CANNOT_HOLD, level_in_force
from sentinel_tui.printable import printable
from sentinel_tui.sandbox.advice import how_to_install
from sentinel_tui.sandbox.sandbox import WITHOUT_TRACING
from sentinel_tui.workspace.config import Config, chosen_agent, load_config
from sentinel_tui.workspace.policy_loader import ledgers_of, locations_of, repository_rules, session_monitor
from sentinel_tui.workspace.sandbox_loader import build_sandbox
from sentinel_tui.workspace.trust import left_out
from sentinel_tui.workspace.workspace import Workspace

Finding = tuple[Literal["ok", "note", "fault"], str, str]
"""A note is something that Sentinel can run without."""


def run(arguments: Namespace) -> int:
    workspace = here()
    findings = [_state(workspace), _git(workspace)]
    sandbox, tracing = asyncio.run(_sandbox(workspace))
    findings += [
        sandbox,
        tracing,
        _level(workspace, is_tracing=tracing[0] == "ok"),
        *_rules(workspace),
        *_agent_setup(workspace),
        *_settings(workspace),
        *_agents(workspace, has_sandbox=sandbox[0] == "ok"),
    ]
    width = max(len(subject) for _, subject, _ in findings)
    for level, subject, text in findings:
        print(printable(f"{level:<5}  {subject:<{width}}  {text}", lines=False))
    return int(any(level == "fault" for level, _, _ in findings))


def _state(workspace: Workspace) -> Finding:
    try:
        workspace.prepare()
        tempfile.TemporaryFile(dir=workspace.state).close()
    except SessionError as error:
        return "fault", "State folder", str(error)
    except OSError as error:
        return "fault", "State folder", f"Cannot write to {workspace.state}: {error.strerror}. Set SENTINEL_HOME."
    return "ok", "State folder", str(workspace.state)


def _git(workspace: Workspace) -> Finding:
    program = shutil.which("git")
    if not program:
        return "fault", "git", f"Not installed, and checkpoints need it: {how_to_install('git')}"
    ran = subprocess.run([program, "--version"], capture_output=True, text=True)
    if ran.returncode:
        return "fault", "git", f"{program} does not run: {ran.stderr.strip()}"
    kind = "a plain folder,"
    if (workspace.root / ".git").exists():
        kind = "the repository"
    return "ok", "git", f"{ran.stdout.strip().removeprefix('git ')}, in {kind} {workspace.root}"


async def _sandbox(workspace: Workspace) -> tuple[Finding, Finding]:
    """The sandbox, and its tracing of writes."""
    sandbox = build_sandbox(workspace, locations_of(workspace))
    why = await sandbox.open(workspace.environment)
    await sandbox.close()
    if why:
        untraced: Finding = ("note", "Write tracing", "None. Writes are traced only in the sandbox.")
        return ("note", "Sandbox", f"None, so more is asked. {why}"), untraced
    contained: Finding = ("ok", "Sandbox", "bubblewrap ran a contained command in this tree")
    if sandbox.why_untraced:
        return contained, ("note", "Write tracing", f"{sandbox.why_untraced} {WITHOUT_TRACING}")
    return contained, ("ok", "Write tracing", "a contained command ran under the tracer")


def _level(workspace: Workspace, *, is_tracing: bool) -> Finding:
    try:
        wanted = load_config(workspace).ask
    except SessionError:
        wanted = None  # Reported with the agents.
    level = level_in_force(wanted, is_tracing=is_tracing)
    if wanted not in (None, level):
        return "note", "Ask", f"{level}. {CANNOT_HOLD}"
    return "ok", "Ask", f"{level}: asks about {ASKS_ABOUT[level]}"


def _rules(workspace: Workspace) -> Iterator[Finding]:
    for subject, ledger in zip(("Repository ledger", "User ledger"), ledgers_of(workspace), strict=True):
        contents = ledger.contents()
        if contents.problem:
            yield "fault", subject, contents.problem
        elif len(contents.rules) == 1:
            yield "ok", subject, f"1 rule in {ledger.path}"
        else:
            yield "ok", subject, f"{len(contents.rules):,} rules in {ledger.path}"
    try:
        session_monitor(workspace, Options())
    except SessionError as error:
        yield "fault", "Config, programs and roles", str(error)


def _agent_setup(workspace: Workspace) -> Iterator[Finding]:
    """What the repository has for agents, and what of it is left out."""
    rules, store = repository_rules(workspace), TrustStore(workspace.trust_folder)
    contents = rules.contents()
    if contents.problem:
        yield "fault", "Repository set-up", contents.problem
    if contents.rules:
        files = ", ".join(dict.fromkeys(rule.file for rule in contents.rules))
        yield "ok", "Repository set-up", f"The deny and ask rules in {files} hold for every agent."
    notes: list[str] = []
    for agent in PLACES:
        found = find_setup(agent, workspace.root, workspace.cwd)
        held = f"for {AGENTS[agent].title}: {counted(found.items)}."
        if store.is_trusted(found):
            yield "ok", "Repository set-up", f"Trusted {held}"
        elif found.items:
            yield "note", "Repository set-up", f"Not trusted, so left out {held} `sentinel trust` shows it and asks."
        notes += left_out(workspace, found, rules)
    for note in dict.fromkeys(notes):
        yield "note", "Repository set-up", f"Left out: {note}"


def _settings(workspace: Workspace) -> Iterator[Finding]:
    """Checks the themes, the keys and the default agent, which only the app reads."""
    try:
        config = load_config(workspace)
    except SessionError:
        config = Config()  # Reported with the agents.
    for subject, check in (("Themes", _check_themes), ("Keys", _check_keys), ("Default agent", _check_agent)):
        try:
            check(workspace, config)
        except SessionError as error:
            yield "fault", subject, str(error)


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
    except SessionError as error:
        yield "fault", "Config", str(error)
        kinds = AGENTS
    for kind in kinds.values():
        advice = kind.missing(workspace.environment) or kind.doubt(workspace.environment)
        if has_sandbox and kind.enforces.sandbox:
            sandbox = "Sentinel's sandbox"
        else:
            sandbox = own_sandbox(kind.name, workspace.environment) or "no sandbox"
        words = f"--agent {kind.name}: {advice or 'found'} ({kind.enforces.describe(sandbox)})"
        if advice:
            yield "note", kind.title, words
        else:
            yield "ok", kind.title, words
