"""Moves a folder's ledger, checkpoints, prompts and sessions to its new path."""

import os
from contextlib import closing
from datetime import date

from sentinel_tui.agent_setup.store import TrustStore
from sentinel_tui.errors import SessionError
from sentinel_tui.journal.store import Journal
from sentinel_tui.policy.ledger import Ledger, LedgerError
from sentinel_tui.repo.files import write_atomically
from sentinel_tui.workspace.workspace import Workspace


def move_all(old: Workspace, new: Workspace) -> str:
    """Returns what to tell the person. Overwrites nothing, and takes nothing from a repository now at the old path."""
    is_vacant = not os.path.exists(old.root / ".git")
    _move_ledger(old, new, is_vacant)
    if is_vacant and old.trust_folder.exists() and not new.trust_folder.exists():
        old.trust_folder.rename(new.trust_folder)
    left = []
    for before, after in ((old.history_folder, new.history_folder), (old.prompts_file, new.prompts_file)):
        if before.exists():
            if is_vacant and not after.exists():
                before.rename(after)
            else:
                left.append(before)
    if is_vacant and old.history_folder not in left and new.journal_file.exists():
        with closing(Journal(new.journal_file)) as journal:
            journal.move_sessions(old.root, new.root)
    if left:
        return f"Its rules hold here. This stays behind: {', '.join(map(str, left))}."
    return "Its rules and checkpoints came along."


def copy_restrictions(old: Workspace, new: Workspace) -> int:
    """Copies the deny and ask rules, and returns their number. They only tighten, so this is safe on a guess."""
    return _merge(old, new, only_restrictions=True)


def set_approvals_aside(now: Workspace) -> str:
    """Moves the allow rules to a backup, when another repository had this path. Returns what to tell the person."""
    TrustStore(now.trust_folder).revoke()
    ledger, aside = Ledger(now.ledger_file), now.ledger_file.with_suffix(f".{date.today()}.old")
    approvals = [rule for rule in ledger.contents().rules if rule.action == "allow"]
    if not approvals:
        return ""
    write_atomically(aside, now.ledger_file.read_bytes())
    ledger.remove(approvals)
    return (
        "Another repository was at this path, so only its deny and ask rules hold here. "
        f"To have its approvals too, move {aside} to {now.ledger_file}."
    )


def _move_ledger(old: Workspace, new: Workspace, is_vacant: bool) -> None:
    if not old.ledger_file.exists():
        return
    if new.ledger_file.exists():
        _merge(old, new, only_restrictions=False)
    elif is_vacant:
        old.ledger_file.rename(new.ledger_file)
    else:
        write_atomically(new.ledger_file, old.ledger_file.read_bytes())


def _merge(old: Workspace, new: Workspace, *, only_restrictions: bool) -> int:
    contents = Ledger(old.ledger_file).contents()
    if contents.problem:
        raise SessionError(f"This folder may be the one that was at {old.root}. {contents.problem}")
    if only_restrictions:
        rules = tuple(rule for rule in contents.rules if rule.action != "allow")
    else:
        rules = contents.rules
    try:
        Ledger(new.ledger_file).add(rules)
    except LedgerError as error:
        raise SessionError(f"The rules of {old.root} cannot follow it here. {error}") from error
    return len(rules)
