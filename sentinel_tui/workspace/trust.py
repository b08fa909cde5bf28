"""Trusting a repository's agent set-up, and the allow rules that come of it."""

from contextlib import suppress
from pathlib import Path

from msgspec import DecodeError, Struct, json

from sentinel_tui.agent_setup.finding import Found
from sentinel_tui.agent_setup.rules.files import rule_file_at
from sentinel_tui.agent_setup.store import TrustStore
from sentinel_tui.clipping import name_some
from sentinel_tui.policy.repository_rules import RepositoryRules
from sentinel_tui.policy.rules import Rule
from sentinel_tui.repo.files import write_atomically
from sentinel_tui.workspace.importing.plan import plan
from sentinel_tui.workspace.importing.sources import Source
from sentinel_tui.workspace.rules.editor import RuleEditor
from sentinel_tui.workspace.workspace import Workspace

MAX_NAMED = 10
_GRANTABLE = ("shape", "exact", "read")
"""A repository cannot grant a secret, a way past the sandbox or a write outside the tree."""


class Allowed(Struct):
    """What a part's allow rules became when it was trusted. Each script is pinned as it was then."""

    rules: list[Rule] = []
    skipped: list[str] = []
    """The rules that would be asked about all the same, as they were written."""


def trust(workspace: Workspace, found: Found) -> None:
    workspace.prepare()
    for part in found.parts:
        record = _allowed_file(workspace, part.digest)
        rule_file = rule_file_at(part.path)
        if rule_file and not record.exists():
            rules = [rule for file in part.files for rule in rule_file.rules_in(file.text)]
            source = Source(workspace.root / part.path, False, rules, is_trusted=True)
            record.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(record, json.encode(_allowed_by(RuleEditor(workspace), source)))
    TrustStore(workspace.trust_folder).trust(found)


def allowed(workspace: Workspace, found: Found) -> Allowed:
    """Nothing unless the whole set-up is trusted."""
    total = Allowed()
    if TrustStore(workspace.trust_folder).is_trusted(found):
        for part in found.parts:
            with suppress(OSError, DecodeError):
                each = json.decode(_allowed_file(workspace, part.digest).read_bytes(), type=Allowed)
                total.rules += each.rules
                total.skipped += each.skipped
    return total


def left_out(workspace: Workspace, found: Found, rules: RepositoryRules | None) -> list[str]:
    """Sentences about all that trust would not load."""
    notes = list(found.left_out)
    if skipped := allowed(workspace, found).skipped:
        notes.append(f"Allow rules that are too wide, or not safe to follow: {name_some(skipped, MAX_NAMED)}.")
    if rules and (unreadable := rules.unreadable()):
        named = name_some(unreadable, MAX_NAMED)
        notes.append(f"Rules that Sentinel cannot read: {named}. To forbid the same, use `sentinel ledger add --deny`.")
    return notes


def _allowed_by(editor: RuleEditor, source: Source) -> Allowed:
    result = Allowed()
    for step in plan(editor, [source]):
        if step.foreign.decision != "allow" or step.is_needless:
            continue
        if step.rules and all(rule.kind in _GRANTABLE for rule in step.rules):
            result.rules += editor.prepared(step.rules, step.requirements)
        else:
            result.skipped.append(editor.approvals.shown(step.foreign.written))
    return result


def _allowed_file(workspace: Workspace, digest: str) -> Path:
    return workspace.trust_folder / "allowed" / f"{digest}.json"
