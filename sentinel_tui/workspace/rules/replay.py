"""Grades a recorded list of commands, as if a person answered "always" to each. Runs nothing."""

import json
import os
from collections import defaultdict
from collections.abc import Iterator

from msgspec import Struct, ValidationError, convert, structs

from sentinel_tui.errors import UsageError
from sentinel_tui.policy.calls import MAIN, Exec, ToolCall
from sentinel_tui.policy.context import Context
from sentinel_tui.policy.ledger import Ledger
from sentinel_tui.policy.monitor import Monitor
from sentinel_tui.policy.verdicts import Verdict
from sentinel_tui.repo.worktrees import AgentWorktrees
from sentinel_tui.workspace.policy_loader import catalog_of, locations_of
from sentinel_tui.workspace.workspace import Workspace

MAX_LINE = 20_000_000
Name = str | int | None


class _Line(Struct):
    command: str
    project: Name = None
    session: Name = None
    cwd: str | None = None


def command_call(command: str, cwd: str = "") -> ToolCall:
    return ToolCall("", MAIN, "bash", command, (Exec(command),), cwd)


def replay(workspace: Workspace, file: str, context: Context) -> Iterator[Verdict]:
    """Each project has a ledger of its own, in memory, and each of its sessions starts with closed gates."""
    locations, catalog = locations_of(structs.replace(workspace, cwd=workspace.root)), catalog_of(workspace)
    ledgers: dict[Name, Ledger] = defaultdict(lambda: Ledger(None))
    worktrees: dict[Name, AgentWorktrees] = defaultdict(AgentWorktrees)
    monitors: dict[tuple[Name, Name], Monitor] = {}
    for line in _lines(file):
        if (monitor := monitors.get((line.project, line.session))) is None:
            monitor = monitors[line.project, line.session] = Monitor(locations, [ledgers[line.project]], catalog)
            monitor.worktrees = worktrees[line.project]
        cwd = ""
        if line.cwd:
            cwd = os.path.join(locations.root, line.cwd)
        verdict = monitor.judge(command_call(line.command, cwd), context)
        yield verdict
        if verdict.profile and verdict.outcome != "refuse":
            monitor.worktrees.note(verdict.profile.worktrees.made, verdict.profile.worktrees.removed)
        if verdict.outcome == "ask":
            monitor.open_gates(verdict)
            monitor.remember(MAIN, verdict, "")


def _lines(file: str) -> Iterator[_Line]:
    name = file
    opened: str | int = file
    if file == "-":
        name, opened = "Standard input", 0
    try:
        with open(opened, "rb") as source:
            for number, raw in enumerate(iter(lambda: source.readline(MAX_LINE + 1), b""), 1):
                try:
                    if len(raw) > MAX_LINE:
                        raise ValueError(f"it is longer than {MAX_LINE // 1_000_000} MB")
                    text = raw.decode("utf-8-sig").strip()
                    if text:
                        yield convert(json.loads(text), _Line)
                except (ValueError, ValidationError, RecursionError) as error:
                    why = str(error)
                    if isinstance(error, json.JSONDecodeError):
                        why = error.msg
                    form = 'Each line is a JSON object in UTF-8, with "project", "session" and "command".'
                    raise UsageError(f"{name}, line {number}: {why}. {form}") from error
    except OSError as error:
        raise UsageError(f"Cannot read {name}: {error.strerror}.") from error
