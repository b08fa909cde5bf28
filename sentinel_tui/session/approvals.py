"""Turns the monitor's verdict on a call into a card."""

import difflib
import os
from pathlib import Path

from sentinel_tui.policy.calls import Exec, ToolCall, Use, Write
from sentinel_tui.policy.verdicts import Need, Verdict
from sentinel_tui.session.cards import ALWAYS, EXPLAIN, ONCE, REJECT, Card, Choice, Detail
from sentinel_tui.session.keeper import Keeper

OPEN_GATE = Choice("y", "once", "open for this session")
LARGEST_DIFFED_FILE = 2_000_000


def approval_card(call: ToolCall, verdict: Verdict, cwd: Path, root: Path, keeper: Keeper) -> Card:
    needs = verdict.needs
    command = next((effect.command for effect in call.effects if isinstance(effect, Exec)), None)
    gated = any(need.gate for need in needs)
    remembers = tuple(rule.describe() for rule in keeper.offer(verdict))
    only_gates = all(need.gate for need in needs)
    details = [Detail("Runs in", str(cwd))] if command is not None and cwd != root else []
    details += dict.fromkeys(detail for need in needs for detail in _script_details(need, keeper))
    for effect in call.effects:
        if isinstance(effect, Write) and effect.after is not None:
            path = cwd / effect.path
            details.append(Detail(str(path).removeprefix(f"{root}/"), _diff(path, effect.after), "diff"))
        elif isinstance(effect, Use) and effect.detail:
            details.append(Detail("Arguments", effect.detail))
    return Card(
        id=call.id,
        kind="gate" if gated else "approval",
        principal=call.principal,
        title="Open this gate?" if only_gates else "Run this command?" if command else f"Allow {call.tool}?",
        subject=call.summary if command is None else command,
        language="text" if command is None else "bash",
        marks=tuple(sorted({need.span for need in needs if need.span and need.span[1]})),
        grade=verdict.grade,
        why=tuple(dict.fromkeys(need.why for need in needs)),
        remembers=remembers,
        details=tuple(details),
        choices=(OPEN_GATE if only_gates else ONCE, *([ALWAYS] if remembers else []), REJECT, EXPLAIN),
    )


def _script_details(need: Need, keeper: Keeper) -> list[Detail]:
    if need.definition is None:
        return []
    text = need.definition.text
    holds = Detail("What the script holds", text or "(no definition was found)")
    if not need.approved:
        return [holds]
    approved = keeper.approved_text(need.approved)
    if approved is None:
        return [Detail("What the script holds now (the approved text was not kept)", holds.text)]
    change = text_diff(approved, text) or "(only its line endings)"
    return [Detail("Changed since you approved it", change, "diff"), holds]


def text_diff(before: str, after: str) -> str:
    lines = difflib.unified_diff(before.splitlines(), after.splitlines(), lineterm="")
    return "\n".join(list(lines)[2:])


def _diff(path: Path, after: str) -> str:
    readable = os.path.isfile(path) and os.access(path, os.R_OK) and path.stat().st_size <= LARGEST_DIFFED_FILE
    return text_diff(path.read_text(errors="replace") if readable else "", after) or "(no change)"
