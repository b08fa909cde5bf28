"""Grants and undos in everyday words. The authority panel and the timeline have the exact terms and ids."""

from collections.abc import Collection, Iterable, Mapping

from sentinel_tui.cards.rule_text import in_words
from sentinel_tui.checkpoints.records import CheckpointMetadata
from sentinel_tui.policy.capabilities import ANY_RULE, TREE, Capability, Source

_VERBS = {"read": "read", "write": "edit", "exec": "run", "ledger": "run", "gate": "pass the gate to"}
_SOURCES: dict[Source, str] = {
    "start": "from the start",
    "preflight": "from your request",
    "rules": "from your request",
    "command line": "from the command line",
    "person": "from your answer",
    "ledger": "from your rules",
}
_PAST_TENSES = {"Undo": "Undid", "Redo": "Redid", "Revert": "Reverted"}


def permissions(capabilities: Iterable[Capability]) -> str:
    """Such as 'may edit lib, docs; may run pytest'."""
    targets: dict[str, dict[str, None]] = {}
    for each in capabilities:
        targets.setdefault(_VERBS[each.kind], {})[_target(each)] = None
    return "; ".join(f"may {verb} {', '.join(names)}" for verb, names in targets.items())


def grants(capabilities: Iterable[Capability]) -> str:
    """The permissions, and where each came from."""
    by_source: dict[str, list[Capability]] = {}
    for each in capabilities:
        by_source.setdefault(_SOURCES[each.source], []).append(each)
    return "; ".join(f"{permissions(granted)} ({source})" for source, granted in by_source.items())


def _target(capability: Capability) -> str:
    if capability.kind == "ledger":
        if capability.target == ANY_RULE:
            return "what your rules allow"
        return f"{in_words(capability.target)} where your rules allow it"
    if capability.kind == "exec":
        return in_words(capability.target)
    if capability.target == TREE:
        return "the whole tree"
    return capability.target


def checkpoint_title(note: CheckpointMetadata, steps_by_turn: Mapping[int, Collection[str]]) -> str:
    """What to call a checkpoint, or '' for a step's. `steps_by_turn` has the ids of this session's steps."""
    if note.kind == "step":
        return ""
    if note.kind == "person":
        return "Your edits"
    if note.kind == "restore":
        return f"Went back to checkpoint {note.restored_id[:7]}"
    if note.kind == "undo" and not (note.only or note.reverted):
        undone = set(note.undoes)
        for turn, steps in steps_by_turn.items():
            if undone == set(steps):
                return f"Undid turn {turn}"
            if len(undone) > 1 and undone.issubset(steps):
                return f"Undid part of turn {turn}"
    verb, _, subject = note.label.partition(" ")
    if note.undoes and verb in _PAST_TENSES:
        return f"{_PAST_TENSES[verb]} {subject}"
    return note.label or "Checkpoint"
