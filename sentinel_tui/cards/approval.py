"""Turns the monitor's verdict on a call into a card."""

import asyncio
import os
from collections.abc import Sequence
from pathlib import Path

from sentinel_tui.cards.answers import named_paths, plain_yes
from sentinel_tui.cards.gate import (
    RADIUS,
    SECRET_NOT_SHOWN,
    file_text,
    gate_details,
    leads_to_secret,
    text_diff,
)
from sentinel_tui.cards.widening import beyond_scope, wider_choices
from sentinel_tui.cards.write_preview import Forecast
from sentinel_tui.journal.cards import ALWAYS, EXPLAIN, REJECT, Card, Choice, Detail
from sentinel_tui.policy.calls import MAIN, Exec, ToolCall, Use, Write
from sentinel_tui.policy.rules import CONTAINED
from sentinel_tui.policy.sandbox_access import Room
from sentinel_tui.policy.verdicts import Need, Verdict
from sentinel_tui.repo.paths import Places
from sentinel_tui.workspace.rules.approvals import Keeper

ALWAYS_CONTAINED = Choice("c", "always", "anything contained")
ANY_CONTAINED = Choice("c", "contained", "anything contained")
GATES_DO_NOT_LAST = "Key {key} also opens these gates, for this session only."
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
    choices = _choices(call, verdict, places, can_remember=bool(remembers))
    why = _reasons(needs)
    unsaid = [each for each in at_risk if not any(each in reason for reason in why)]
    if gated and remembers:
        why = (*why, GATES_DO_NOT_LAST.format(key=choices[1].key))
    details = [Detail("No checkpoint can bring back", "\n".join(unsaid))] if unsaid else []
    details += [Detail("Runs in", str(cwd))] if command is not None and cwd != root else []
    if command is not None and keeper.monitor.has_sandbox and (past := _past_the_sandbox(verdict.room, places)):
        details.append(Detail("Sandbox", past))
    details += dict.fromkeys(detail for need in needs for detail in _script_details(need, keeper))
    details += await _gate_details(call, verdict, str(cwd), places)
    details += await asyncio.to_thread(_effect_details, call, needs, cwd, root)
    return Card(
        id=call.id,
        kind="gate" if gated else "approval",
        principal=call.principal,
        title=_title(call, needs),
        subject=call.summary.removeprefix(f"{root}/") if command is None else command,
        language="text" if command is None else "bash",
        marks=tuple(sorted({need.span for need in needs if need.span and need.span[1]})),
        grade=verdict.grade,
        why=(*why, *_headlines(command or "", details)),
        remembers=remembers,
        details=tuple(details),
        choices=choices,
    )


def paths_for_good(needs: Sequence[Need]) -> Choice:
    return Choice("a", "always", f"{named_paths(needs)} for good")


def _title(call: ToolCall, needs: Sequence[Need]) -> str:
    """Only Sentinel's own words: even a tool's name is the agent's text."""
    kinds = {need.kind for need in needs}
    if "gate" in kinds and kinds <= {"gate", "scope"}:
        return "Open this gate?"
    if len(beyond_scope(needs)) == len(needs):
        return "Widen what it may write?"
    if any(isinstance(effect, Use) and effect.leaves_sandbox for effect in call.effects):
        return "Let this command past the agent's sandbox?"
    for kind, title in ((Exec, "Run this command?"), (Use, "Allow this tool?"), (Write, "Allow this write?")):
        if any(isinstance(effect, kind) for effect in call.effects):
            return title
    return "Allow this read?"


def _choices(call: ToolCall, verdict: Verdict, places: Places, *, can_remember: bool) -> tuple[Choice, ...]:
    needs = verdict.needs
    choices = [plain_yes(needs)]
    if can_remember and CONTAINED in verdict.rules:
        choices.append(ALWAYS_CONTAINED)
    elif can_remember:
        is_about_paths = all(need.kind in ("gate", "scope") for need in needs)
        choices.append(paths_for_good(needs) if is_about_paths else ALWAYS)
    # Beside a gate, a wider scope would read as opening every gate in it.
    if verdict.grade != "destroy" and not any(need.kind == "gate" for need in needs):
        choices += wider_choices(needs, places, can_remember=can_remember)
    is_containable = verdict.grade == "run" and all(need.is_containable for need in needs)
    if can_remember and is_containable and call.principal == MAIN and ALWAYS_CONTAINED not in choices:
        choices.append(ANY_CONTAINED)
    return (*choices, REJECT, EXPLAIN)


def _effect_details(call: ToolCall, needs: Sequence[Need], cwd: Path, root: Path) -> list[Detail]:
    """The diff of each write that no gate's details show, and a tool's arguments."""
    gated_paths = {need.path for need in needs if need.kind == "gate"}
    details = []
    for effect in call.effects:
        if isinstance(effect, Write) and effect.after is not None:
            path = cwd / effect.path
            title = str(path).removeprefix(f"{root}/")
            if leads_to_secret(path, str(root)):
                details.append(Detail(title, SECRET_NOT_SHOWN))
            elif os.path.realpath(path) not in gated_paths:
                details.append(Detail(title, text_diff(file_text(path) or "", effect.after) or "(no change)", "diff"))
        elif isinstance(effect, Use):
            details.append(Detail("Tool", effect.name))
            if effect.detail:
                details.append(Detail("Arguments", effect.detail))
    return details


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
    # A diff has the title of its file, which the agent named.
    radii = [detail for detail in details if detail.language == "text" and detail.title.startswith(RADIUS)]
    findings = [line for detail in radii for line in detail.text.split("\n")]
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
    by_secret_name = {
        os.path.realpath(path) for path in _spelled_writes(call, cwd) if leads_to_secret(path, places.root)
    }
    paths = list(dict.fromkeys(need.path for need in gates if need.path not in by_secret_name))
    changes = await asyncio.to_thread(
        lambda: [(places.shown(each), file_text(each), texts.get(each)) for each in paths]
    )
    unknown = {places.shown(path) for path in paths if path not in texts}
    return notes + await gate_details(changes, places, unknown=unknown, are_gated=True)


def _spelled_writes(call: ToolCall, cwd: str) -> list[str]:
    return [os.path.join(cwd, effect.path) for effect in call.effects if isinstance(effect, Write)]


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
