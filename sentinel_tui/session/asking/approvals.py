"""Turns the monitor's verdict on a call into a card."""

import asyncio
import os
from collections.abc import Sequence
from pathlib import Path

from sentinel_tui.policy.calls import MAIN, Exec, ToolCall, Use, Write
from sentinel_tui.policy.rooms import Room
from sentinel_tui.policy.rules import CONTAINED
from sentinel_tui.policy.verdicts import Need, Verdict
from sentinel_tui.repo.paths import Places
from sentinel_tui.session.asking.cards import ALWAYS, EXPLAIN, ONCE, REJECT, Card, Choice, Detail
from sentinel_tui.session.asking.forecast import Forecast
from sentinel_tui.session.asking.gate_cards import RADIUS, file_text, gate_details, text_diff
from sentinel_tui.session.asking.keeper import Keeper
from sentinel_tui.session.authority.widening import beyond_scope, wider_choices

OPEN_GATE = Choice("y", "once", "open for this session")
THIS_FILE = Choice("y", "once", "this file")
FILE_FOR_GOOD = Choice("a", "always", "this file for good")
ALWAYS_CONTAINED = Choice("c", "always", "anything contained")
ANY_CONTAINED = Choice("c", "contained", "anything contained")
MOST_REASONS_ALIKE = 3
MOST_HEADLINES = 5
LONG_COMMAND_ROWS = 5
ROW = 76


async def approval_card(
    call: ToolCall, verdict: Verdict, cwd: Path, keeper: Keeper, at_risk: Sequence[str] = ()
) -> Card:
    """`at_risk` is what the call would destroy that no checkpoint holds."""
    needs, places = verdict.needs, keeper.monitor.places
    root = Path(places.root)
    command = next((effect.command for effect in call.effects if isinstance(effect, Exec)), None)
    gated = any(need.kind == "gate" for need in needs)
    remembers = tuple(rule.describe() for rule in keeper.offer(verdict))
    only_gates = all(need.kind in ("gate", "scope") for need in needs) and gated
    only_scope = len(beyond_scope(needs)) == len(needs)
    first = OPEN_GATE if only_gates else THIS_FILE if only_scope else ONCE
    always = FILE_FOR_GOOD if only_scope or only_gates else ALWAYS
    always = ALWAYS_CONTAINED if CONTAINED in verdict.rules else always
    # Beside a gate, a wider scope would read as opening every gate in it.
    may_widen = verdict.grade != "destroy" and not gated
    wider = wider_choices(needs, places, can_remember=bool(remembers)) if may_widen else []
    is_containable = remembers and verdict.grade == "run" and all(need.is_containable for need in needs)
    contained = [ANY_CONTAINED] * bool(is_containable and call.principal == MAIN and always != ALWAYS_CONTAINED)
    why = _reasons(needs)
    unsaid = [each for each in at_risk if not any(each in reason for reason in why)]
    details = [Detail("No checkpoint can bring back", "\n".join(unsaid))] if unsaid else []
    details += [Detail("Runs in", str(cwd))] if command is not None and cwd != root else []
    if command is not None and keeper.monitor.has_sandbox and (past := _past_the_sandbox(verdict.room, places)):
        details.append(Detail("Sandbox", past))
    details += dict.fromkeys(detail for need in needs for detail in _script_details(need, keeper))
    details += await _gate_details(call, verdict, str(cwd), places)
    gated_paths = {need.path for need in needs if need.kind == "gate"}
    for effect in call.effects:
        if isinstance(effect, Write) and effect.after is not None:
            if os.path.realpath(path := cwd / effect.path) not in gated_paths:
                change = await asyncio.to_thread(text_diff, file_text(path) or "", effect.after) or "(no change)"
                details.append(Detail(str(path).removeprefix(f"{root}/"), change, "diff"))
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
        why=(*why, *_headlines(command or "", details)),
        remembers=remembers,
        details=tuple(details),
        choices=(first, *([always] if remembers else []), *wider, *contained, REJECT, EXPLAIN),
    )


def _reasons(needs: Sequence[Need]) -> tuple[str, ...]:
    """Losses come first. The details name all losses and gated files, so these need not."""
    reasons = list(dict.fromkeys(need.why for need in sorted(needs, key=lambda need: need.kind != "loss")))
    for kind, words in (("loss", "that no checkpoint holds"), ("gate", "gated files")):
        rest = list(dict.fromkeys(need.why for need in needs if need.kind == kind))[MOST_REASONS_ALIKE:]
        if len(rest) > 1:
            reasons[reasons.index(rest[0])] = f"And {len(rest):,} more {words}, named below."
            left_out = set(rest)
            reasons = [each for each in reasons if each not in left_out]
    return tuple(reasons)


def _headlines(command: str, details: Sequence[Detail]) -> list[str]:
    """A long command pushes the details out of sight, so the start of the radius joins the reasons above it."""
    if sum(len(line) // ROW + 1 for line in command.split("\n")) <= LONG_COMMAND_ROWS:
        return []
    findings = [line for detail in details if detail.title.startswith(RADIUS) for line in detail.text.split("\n")]
    return sorted(dict.fromkeys(findings), key=lambda line: not line.startswith(("Drops", "Rewrites")))[:MOST_HEADLINES]


async def _gate_details(call: ToolCall, verdict: Verdict, cwd: str, places: Places) -> list[Detail]:
    gates = [need for need in verdict.needs if need.kind == "gate"]
    if not gates:
        return []
    writes = [effect for effect in call.effects if isinstance(effect, Write) and effect.after is not None]
    texts = {os.path.realpath(os.path.join(cwd, effect.path)): effect.after for effect in writes}
    texts |= {need.path: None for need in gates if need.access == "delete" and need.path not in texts}
    notes = []
    for command in (effect.command for effect in call.effects if isinstance(effect, Exec)):
        forecast = await asyncio.to_thread(Forecast, command, cwd, places, verdict.writes)
        written = [need for need in gates if need.access != "delete"]
        texts |= {need.path: forecast.texts.get(need.path) for need in written}
        for need in written:
            if not forecast.settles(need.path, need.span):
                texts.pop(need.path, None)
        if forecast.is_partial and any(need.path in texts for need in written):
            notes = [Detail("Not certain", "Another part of the command may change these files further.")]
    paths = list(dict.fromkeys(need.path for need in gates))
    changes = await asyncio.to_thread(
        lambda: [(places.shown(each), file_text(each), texts.get(each)) for each in paths]
    )
    unknown = {places.shown(path) for path in paths if path not in texts}
    return notes + await gate_details(changes, places, unknown=unknown, are_gated=True)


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
