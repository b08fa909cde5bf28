"""Turns the monitor's verdict on a call into a card."""

import difflib
import os
from pathlib import Path

from sentinel_tui.policy.calls import MAIN, Exec, ToolCall, Use, Write
from sentinel_tui.policy.rooms import Room
from sentinel_tui.policy.rules import CONTAINED
from sentinel_tui.policy.verdicts import Need, Verdict
from sentinel_tui.session.cards import ALWAYS, EXPLAIN, ONCE, REJECT, Card, Choice, Detail
from sentinel_tui.session.keeper import Keeper
from sentinel_tui.session.widening import beyond_scope, wider_choices
from sentinel_tui.shell.places import Places

OPEN_GATE = Choice("y", "once", "open for this session")
THIS_FILE = Choice("y", "once", "this file")
FILE_FOR_GOOD = Choice("a", "always", "this file for good")
ALWAYS_CONTAINED = Choice("a", "always", "always, contained")
ANY_CONTAINED = Choice("c", "contained", "anything contained")
LARGEST_DIFFED_FILE = 2_000_000


def approval_card(call: ToolCall, verdict: Verdict, cwd: Path, keeper: Keeper) -> Card:
    needs, places = verdict.needs, keeper.monitor.places
    root = Path(places.root)
    command = next((effect.command for effect in call.effects if isinstance(effect, Exec)), None)
    gated = any(need.gate for need in needs)
    remembers = tuple(rule.describe() for rule in keeper.offer(verdict))
    only_gates = all(need.gate or need.kind == "scope" for need in needs) and gated
    only_scope = len(beyond_scope(needs)) == len(needs)
    first = OPEN_GATE if only_gates else THIS_FILE if only_scope else ONCE
    always = FILE_FOR_GOOD if only_scope or only_gates else ALWAYS
    always = ALWAYS_CONTAINED if CONTAINED in verdict.rules else always
    wider = wider_choices(needs, places, can_remember=bool(remembers)) if verdict.grade != "destroy" else []
    is_containable = remembers and verdict.grade == "run" and all(need.is_containable for need in needs)
    contained = [ANY_CONTAINED] if is_containable and call.principal == MAIN else []
    details = [Detail("Runs in", str(cwd))] if command is not None and cwd != root else []
    if command is not None and keeper.monitor.has_sandbox and (past := _past_the_sandbox(verdict.room, places)):
        details.append(Detail("Sandbox", past))
    details += dict.fromkeys(detail for need in needs for detail in _script_details(need, keeper))
    for effect in call.effects:
        if isinstance(effect, Write) and effect.after is not None:
            path = cwd / effect.path
            details.append(Detail(str(path).removeprefix(f"{root}/"), _diff(path, effect.after), "diff"))
        elif isinstance(effect, Use) and effect.detail:
            details.append(Detail("Arguments", effect.detail))
    asking = "Run this command?" if command else f"Allow {call.tool}?"
    return Card(
        id=call.id,
        kind="gate" if gated else "approval",
        principal=call.principal,
        title="Open this gate?" if only_gates else "Widen what it may write?" if only_scope else asking,
        subject=call.summary.removeprefix(f"{root}/") if command is None else command,
        language="text" if command is None else "bash",
        marks=tuple(sorted({need.span for need in needs if need.span and need.span[1]})),
        grade=verdict.grade,
        why=tuple(dict.fromkeys(need.why for need in needs)),
        remembers=remembers,
        details=tuple(details),
        choices=(first, *([always] if remembers else []), *wider, *contained, REJECT, EXPLAIN),
    )


def _past_the_sandbox(room: Room | None, places: Places) -> str:
    if room is None:
        return "It runs outside the sandbox."
    given = ["the network"] * room.network + [f"port {port} of this machine" for port in sorted(room.host_ports)]
    present = [path for path in sorted(room.revealed | room.writable) if path.startswith("/") and os.path.exists(path)]
    given += map(places.shown, present)
    return f"It is given {', '.join(given)}." if given else ""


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
