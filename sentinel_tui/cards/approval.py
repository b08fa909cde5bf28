"""Turns the monitor's verdict on a call into a card."""

import asyncio
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from sentinel_tui.cards.answers import named_paths, plain_yes
from sentinel_tui.cards.gate import (
    GATE_TITLE,
    SECRET_NOT_SHOWN,
    GateReport,
    examine_changes,
    file_text,
    leads_to_secret,
    text_diff,
)
from sentinel_tui.cards.undo_limits import undo_limit
from sentinel_tui.cards.widening import beyond_scope, wider_choices
from sentinel_tui.cards.write_preview import WritePreview
from sentinel_tui.journal.cards import ALWAYS, EXPLAIN, REJECT, Card, Choice, Detail
from sentinel_tui.policy.calls import MAIN, Exec, ToolCall, Use, Write
from sentinel_tui.policy.radius.effects import Radius
from sentinel_tui.policy.rules import CONTAINED
from sentinel_tui.policy.verdicts import Requirement, Verdict
from sentinel_tui.repo.paths import Locations
from sentinel_tui.sandbox.profile import SandboxProfile

if TYPE_CHECKING:
    from sentinel_tui.workspace.rules.approvals import ApprovalStore

ALWAYS_CONTAINED = Choice("c", "always", "anything in the sandbox")
ANY_CONTAINED = Choice("c", "contained", "anything in the sandbox")
GATES_DO_NOT_LAST = '"{label}" also opens the gates, for this session only.'
MAX_REASONS_ALIKE = 3
MAX_HEADLINES = 5
LONG_COMMAND_ROWS = 5
ROW_COLUMNS = 76


async def approval_card(
    call: ToolCall,
    verdict: Verdict,
    cwd: Path,
    approvals: "ApprovalStore",
    at_risk: Sequence[str] = (),
    *,
    has_sandbox: bool = False,
) -> Card:
    """Builds the card that asks about `call`. `at_risk` is what it would destroy that no checkpoint holds."""
    requirements, locations = verdict.requirements, approvals.monitor.locations
    root = Path(locations.root)
    command = next((effect.command for effect in call.effects if isinstance(effect, Exec)), None)
    gated = any(requirement.kind == "gate" for requirement in requirements)
    remembers = tuple(rule.describe() for rule in approvals.offer(verdict))
    choices = _choices(call, verdict, locations, can_remember=bool(remembers))
    why = _reasons(requirements)
    unsaid = [each for each in at_risk if not any(each in reason for reason in why)]
    if gated and remembers:
        why = (*why, GATES_DO_NOT_LAST.format(label=choices[1].label))
    details = []
    if unsaid:
        details = [Detail("No checkpoint can bring back", "\n".join(unsaid))]
    if command is not None and cwd != root:
        details += [Detail("Runs in", str(cwd))]
    if command is not None and has_sandbox:
        details += _sandbox_details(verdict.profile, locations)
    details += dict.fromkeys(
        detail for requirement in requirements for detail in _script_details(requirement, approvals)
    )
    gates = await _examine_gates(call, verdict, str(cwd), locations)
    details += gates.details
    details += await asyncio.to_thread(_effect_details, call, requirements, cwd, root)
    subject = command
    if subject is None:
        subject = call.summary.removeprefix(f"{root}/")
    marks = {requirement.span for requirement in requirements if requirement.span and requirement.span[1]}
    return Card(
        id=call.id,
        kind="gate" if gated else "approval",
        principal=call.principal,
        title=_title(call, requirements),
        subject=subject,
        language="text" if command is None else "bash",
        marks=tuple(sorted(marks)),
        grade=verdict.grade,
        why=(*why, *_headlines(command or "", gates.radii)),
        undo=undo_limit(verdict, is_command=command is not None),
        remembers=remembers,
        details=tuple(details),
        choices=choices,
    )


def paths_for_good(requirements: Sequence[Requirement]) -> Choice:
    return Choice.lasting("a", "always", named_paths(requirements), "ledger")


def _title(call: ToolCall, requirements: Sequence[Requirement]) -> str:
    """The card's title. It holds only Sentinel's own words, since even a tool's name is the agent's text."""
    kinds = {requirement.kind for requirement in requirements}
    if "dependency" in kinds and kinds <= {"dependency", "host", "scope"}:
        return "Add this dependency?"
    if "gate" in kinds and kinds <= {"gate", "scope"}:
        return GATE_TITLE
    if len(beyond_scope(requirements)) == len(requirements):
        return "Let it edit this too?"
    if any(isinstance(effect, Use) and effect.leaves_sandbox for effect in call.effects):
        return "Let this command past the agent's sandbox?"
    for kind, title in ((Exec, "Run this command?"), (Use, "Allow this tool?"), (Write, "Allow this write?")):
        if any(isinstance(effect, kind) for effect in call.effects):
            return title
    return "Allow this read?"


def _choices(call: ToolCall, verdict: Verdict, locations: Locations, *, can_remember: bool) -> tuple[Choice, ...]:
    requirements = verdict.requirements
    choices = [plain_yes(requirements)]
    if can_remember and CONTAINED in verdict.rules:
        choices.append(ALWAYS_CONTAINED)
    elif can_remember:
        is_about_paths = all(requirement.kind in ("gate", "scope") for requirement in requirements)
        if is_about_paths:
            choices.append(paths_for_good(requirements))
        else:
            choices.append(ALWAYS)
    # Beside a gate, a wider scope would read as opening every gate in it.
    if verdict.grade != "destroy" and not any(requirement.kind == "gate" for requirement in requirements):
        choices += wider_choices(requirements, locations, can_remember=can_remember)
    is_containable = verdict.grade == "run" and all(requirement.is_containable for requirement in requirements)
    if can_remember and is_containable and call.principal == MAIN and ALWAYS_CONTAINED not in choices:
        choices.append(ANY_CONTAINED)
    return (*choices, REJECT, EXPLAIN)


def _effect_details(call: ToolCall, requirements: Sequence[Requirement], cwd: Path, root: Path) -> list[Detail]:
    """The diff of each write that no gate's details show, and a tool's arguments."""
    gated_paths = {requirement.path for requirement in requirements if requirement.kind == "gate"}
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
            if effect.detail not in ("", call.summary):
                details.append(Detail("Arguments", effect.detail))
    return details


def _reasons(requirements: Sequence[Requirement]) -> tuple[str, ...]:
    """Why the card asks, losses first. A long run of losses or gated files is cut, since the details name them all."""
    losses_first = sorted(requirements, key=lambda requirement: requirement.kind != "loss")
    reasons = list(dict.fromkeys(requirement.why for requirement in losses_first))
    for kind, words in (("loss", "that no checkpoint holds"), ("gate", "gated files")):
        alike = dict.fromkeys(requirement.why for requirement in requirements if requirement.kind == kind)
        rest = list(alike)[MAX_REASONS_ALIKE:]
        if len(rest) > 1:
            reasons[reasons.index(rest[0])] = f"And {len(rest):,} more {words}, named below."
            left_out = set(rest)
            reasons = [each for each in reasons if each not in left_out]
    return tuple(reasons)


def _headlines(command: str, radii: Sequence[Radius]) -> list[str]:
    """The main findings of the blast radius, to repeat above a command so long that it hides the details."""
    if sum(len(line) // ROW_COLUMNS + 1 for line in command.split("\n")) <= LONG_COMMAND_ROWS:
        return []
    alarms = [line for radius in radii for line in radius.alarms]
    lines = [line for radius in radii for line in radius.lines]
    return list(dict.fromkeys(alarms + lines))[:MAX_HEADLINES]


async def _examine_gates(call: ToolCall, verdict: Verdict, cwd: str, locations: Locations) -> GateReport:
    """Works out the new text of each gated file that the call changes, and examines those changes."""
    gates = [requirement for requirement in verdict.requirements if requirement.kind == "gate"]
    if not gates:
        return GateReport([], [])
    writes = [effect for effect in call.effects if isinstance(effect, Write) and effect.after is not None]
    texts = {os.path.realpath(os.path.join(cwd, effect.path)): effect.after for effect in writes}
    texts |= {
        requirement.path: None
        for requirement in gates
        if requirement.access == "delete" and requirement.path not in texts
    }
    notes = []
    for command in (effect.command for effect in call.effects if isinstance(effect, Exec)):
        preview = await asyncio.to_thread(WritePreview, command, cwd, locations, verdict.writes)
        written = [requirement for requirement in gates if requirement.access != "delete"]
        texts |= {requirement.path: preview.texts.get(requirement.path) for requirement in written}
        for requirement in written:
            if not preview.knows_text(requirement.path, requirement.span):
                texts.pop(requirement.path, None)
        if preview.is_partial and any(requirement.path in texts for requirement in written):
            notes = [Detail("Not certain", "Another part of the command may change these files further.")]
    by_secret_name = {
        os.path.realpath(path) for path in _spelled_writes(call, cwd) if leads_to_secret(path, locations.root)
    }
    paths = list(dict.fromkeys(requirement.path for requirement in gates if requirement.path not in by_secret_name))
    changes = await asyncio.to_thread(
        lambda: [(locations.shown(each), file_text(each), texts.get(each)) for each in paths]
    )
    unknown = {locations.shown(path) for path in paths if path not in texts}
    report = await asyncio.to_thread(examine_changes, changes, locations, unknown=unknown, are_gated=True)
    return GateReport(notes + report.details, report.radii)


def _spelled_writes(call: ToolCall, cwd: str) -> list[str]:
    return [os.path.join(cwd, effect.path) for effect in call.effects if isinstance(effect, Write)]


def _sandbox_details(profile: SandboxProfile | None, locations: Locations) -> list[Detail]:
    """What the command gets beyond the default sandbox, if anything."""
    if profile is None:
        return [Detail("Sandbox", "It runs outside the sandbox.")]
    given = []
    if profile.network:
        given.append("the network")
    given += [f"port {port} of this machine" for port in sorted(profile.host_ports)]
    present = [
        path for path in sorted(profile.revealed | profile.writable) if path.startswith("/") and os.path.exists(path)
    ]
    given += map(locations.shown, present)
    if not given:
        return []
    return [Detail("Sandbox", f"It is given {', '.join(given)}.")]


def _script_details(requirement: Requirement, approvals: "ApprovalStore") -> list[Detail]:
    if requirement.definition is None:
        return []
    if approvals.knows(requirement.definition):
        return []
    text = requirement.definition.text
    holds = Detail("What the script holds", text or "(no definition was found)")
    if not requirement.approved:
        return [holds]
    approved = approvals.approved_text(requirement.approved)
    if approved is None:
        return [Detail("What the script holds now (the approved text was not kept)", holds.text)]
    change = text_diff(approved, text) or "(only its line endings)"
    return [Detail("Changed since you approved it", change, "diff"), holds]
