"""The card that asks whether to keep changes that went beyond what their principal holds."""

import os
from collections.abc import Sequence
from typing import Protocol
from uuid import uuid4

from msgspec import Struct, structs

from sentinel_tui.cards.answers import plain_yes
from sentinel_tui.cards.approval import paths_for_good
from sentinel_tui.cards.gate import (
    GATE_TITLE,
    MAX_FILES,
    SECRET_NOT_SHOWN,
    FileChange,
    gate_details,
    leads_to_secret,
    text_diff,
)
from sentinel_tui.cards.undo_limits import limit_by_kind
from sentinel_tui.cards.widening import beyond_scope, wider_choices
from sentinel_tui.clipping import name_some
from sentinel_tui.journal.cards import EXPLAIN, ONCE, REJECT, Card, Choice, Detail, Language
from sentinel_tui.policy.after_check import ChangeSet
from sentinel_tui.policy.calls import Exec, ToolCall
from sentinel_tui.policy.gates import gated_name
from sentinel_tui.policy.verdicts import Requirement
from sentinel_tui.repo.gates import CI_FILE, MIGRATION
from sentinel_tui.repo.paths import Locations

MAX_REASONS = 8
KEEP = Choice("y", "once", "keep")
KEEP_AND_ALLOW = Choice.lasting("y", "once", "keep and allow", "session")
UNDO = Choice("n", "undo", "undo them")
UNDO_THE_REST = Choice("n", "undo", "undo the rest and stop")
UNDO_THE_STEP = Choice("n", "undo", "undo the whole step")
STOP = Choice("n", "undo", "stop the agent")
TAKEN_BACK = "The change was taken back."
MAY_BE_YOURS = "They may be your own edits."
IN_THE_BACKGROUND = "These changed while a command of the agent's ran in the background"
SHARED = "Another step ran at the same time, and may have made these changes."


class StoredFiles(Protocol):
    """Reads what a run of checkpoints changed. Paths are relative to the root."""

    async def texts(self, first: str, last: str, paths: Sequence[str]) -> list[FileChange]: ...

    async def diff(self, checkpoint: str, until: str | None = None, paths: Sequence[str] | None = None) -> str: ...


class Heading(Struct, frozen=True):
    """What the card says made the changes."""

    title: str
    subject: str
    language: Language

    @classmethod
    def of_step(cls, call: ToolCall) -> "Heading":
        is_command = any(isinstance(effect, Exec) for effect in call.effects)
        return cls("Keep what this step changed?", call.summary, "bash" if is_command else "text")

    @classmethod
    def of_background(cls, label: str) -> "Heading":
        return cls("Keep what this step changed in the background?", label, "text")

    @classmethod
    def of_new_files(cls) -> "Heading":
        return cls("Keep these new files?", "Commands of this turn made them.", "text")

    @classmethod
    def between_steps(cls, cause: str) -> "Heading":
        return cls("Keep these changes?", f"{cause}. {MAY_BE_YOURS}", "text")


class Overreach(Struct, frozen=True):
    """Changes that went beyond what a principal holds."""

    principal: str
    heading: Heading
    made: ChangeSet
    requirements: list[Requirement]
    is_indivisible: bool = False
    """git made them, so taking back only some would leave its command half applied."""
    committed: list[tuple[str, str, str]] = []
    """Each path whose change is only in a commit or the index, with its text before and after."""
    recorded: set[str] = set()
    """The absolute paths that were committed, stashed or staged."""

    def paths(self, root: str) -> list[str]:
        return list(dict.fromkeys(os.path.relpath(each.path, root) for each in self.requirements))


async def aftercheck_card(found: Overreach, files: StoredFiles, locations: Locations, *, can_remember: bool) -> Card:
    requirements, paths = found.requirements, found.paths(locations.root)
    unstored = found.made.unstored(paths)
    choices = [KEEP if plain_yes(requirements) == ONCE else KEEP_AND_ALLOW]
    remembers: tuple[str, ...] = ()
    if len(beyond_scope(requirements)) == len(requirements):
        if can_remember:
            choices.append(paths_for_good(requirements))
            remembers = tuple(dict.fromkeys(each.rule.describe() for each in requirements if each.rule))
        choices += wider_choices(requirements, locations, can_remember=can_remember)
    if not unstored:
        choices.append(UNDO_THE_STEP if found.is_indivisible else UNDO)
    elif len(unstored) < len(paths):
        choices.append(UNDO_THE_REST)
    else:
        choices.append(STOP)
    choices.append(EXPLAIN)
    return Card(
        id=uuid4().hex,
        kind="aftercheck",
        principal=found.principal,
        title=found.heading.title,
        subject=found.heading.subject,
        language=found.heading.language,
        why=_reasons(found, unstored),
        undo="" if unstored else limit_by_kind(requirements),
        details=await _details(found, files, locations),
        remembers=remembers,
        choices=tuple(choices),
    )


def as_taken_back(card: Card, requirements: Sequence[Requirement]) -> Card:
    """The same question for the inbox, once the changes have been undone. A yes lets the agent make them again."""
    grants = [
        structs.replace(choice, label=choice.label.replace("keep and ", "").replace("keep", "allow"), short_label="")
        for choice in card.choices
        if choice.value not in (UNDO.value, EXPLAIN.value)
    ]
    card = structs.replace(card, title="Allow what was taken back?", choices=(*grants, REJECT, EXPLAIN))
    if any(each.kind == "gate" for each in requirements):
        return structs.replace(card, kind="gate", title=GATE_TITLE, why=(*card.why, TAKEN_BACK))
    return card


def listed(paths: list[str]) -> str:
    return name_some(paths, MAX_REASONS)


def cannot_undo(paths: list[str]) -> str:
    return f"Sentinel cannot undo the change to {listed(paths)}: ignored until now, too large, or not readable."


def _reasons(found: Overreach, unstored: list[str]) -> tuple[str, ...]:
    lines = []
    if unstored:
        lines.append(cannot_undo(unstored))
    if found.made.is_shared:
        lines.append(SHARED)
    reasons = list(dict.fromkeys(each.why for each in found.requirements))
    lines += reasons[:MAX_REASONS]
    if len(reasons) > MAX_REASONS:
        lines.append(f"And {len(reasons) - MAX_REASONS} more, all in the diff.")
    return tuple(lines)


async def _details(found: Overreach, files: StoredFiles, locations: Locations) -> tuple[Detail, ...]:
    """The blast radius of each gated file, then the diffs. A secret's content is never shown."""
    root, made = locations.root, found.made
    paths = found.paths(root)
    first, last = made.checkpoints[0].id, made.checkpoints[-1].id
    secrets = _secrets(paths, await files.texts(first, last, paths), root)
    gated = [os.path.relpath(each.path, root) for each in found.requirements if each.kind == "gate"]
    ignored = {change.path for change in made.changes if change.private}
    texts = await files.texts(first, last, [path for path in gated if path not in secrets])
    texts = [each for each in texts if each[0] not in ignored or _may_show_ignored(each[0], locations)]
    details = await gate_details(texts, locations, diffs=False)
    # The history's own diff leaves out the text of every ignored file.
    diffs = {path: text_diff(old or "", new or "") for path, old, new in texts[:MAX_FILES] if path in ignored}
    details += [Detail(path, diff or "(no change to its lines)", "diff") for path, diff in diffs.items()]
    details += [Detail(f"{path}, in git", text_diff(old, new), "diff") for path, old, new in found.committed]
    changed = {change.path for change in made.changes}
    rest = [path for path in paths if path in changed and path not in diffs and path not in secrets]
    if rest:
        details.append(Detail("What changed", await files.diff(first, last, rest), "diff"))
    details += [Detail(path, SECRET_NOT_SHOWN) for path in secrets]
    return tuple(details)


def _secrets(paths: list[str], texts: list[FileChange], root: str) -> list[str]:
    """The secrets among the paths, with those that were links to one: `sed -i` puts a copy in a link's place."""
    secrets = {path for path in paths if leads_to_secret(os.path.join(root, path), root)}
    for path, before, _ in texts:
        target = os.path.join(root, os.path.dirname(path), before or "")
        if os.path.isfile(target) and leads_to_secret(target, root):
            secrets.add(path)
    return [path for path in paths if path in secrets]


def _may_show_ignored(path: str, locations: Locations) -> bool:
    """Only migrations and CI files. Another kind, such as Terraform's variables, may be ignored for its secrets."""
    found = gated_name(locations.absolute(path), locations)
    return found is not None and found[1] in (MIGRATION, CI_FILE)
