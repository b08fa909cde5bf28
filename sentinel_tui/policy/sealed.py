"""What a sealed command may do unasked, and what it may read outside the tree."""

import os
from collections.abc import Iterable, Mapping, Sequence

from sentinel_tui.policy.path_rules import CHANGES
from sentinel_tui.policy.rules import Rule
from sentinel_tui.policy.sandbox_access import runs_code
from sentinel_tui.policy.verdicts import Requirement
from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.repo.paths import Locations, within
from sentinel_tui.sandbox.mount_table import MountTable
from sentinel_tui.sandbox.profile import SandboxProfile
from sentinel_tui.shell.types import Segment

SEALED = "It runs in the sandbox, and what it writes is checked."
MAX_WORDS_BETWEEN = 3
_WORD = lazy(r"[\w.:@+-]+")


def runs_sealed(segment: Segment, profile: SandboxProfile, openers: Sequence[Segment], rules: Sequence[Rule]) -> bool:
    """Whether the segment's code gets no more than the seal, and what the ledger's `rules` give its own shape."""
    if not runs_code(segment) or segment.reaches or profile.network:
        return False
    return not openers or (bool(rules) and all(each.span == segment.span for each in openers))


def readable_paths(wanted: Mapping[Requirement, Segment], segments: Sequence[Segment]) -> Iterable[str]:
    """The outside paths that the command names. It runs only once a card or a rule has allowed each."""
    has_code = any(map(runs_code, segments))
    for requirement in wanted:
        if requirement.kind != "outside" or requirement.access in CHANGES:
            continue
        # A yes to listing the home folder must not show its files to the code that runs beside `ls`.
        if not (has_code and requirement.rule and requirement.rule.kind == "list"):
            yield requirement.path


def note_on_listings(segments: Sequence[Segment], mounts: MountTable, locations: Locations) -> list[str]:
    """Tells the agent of the folders that a sealed command lists, but sees only in part."""
    listed = {touch.path for segment in segments for touch in segment.touches if touch.access == "list"}
    in_home = [path for path in sorted(listed) if within(path, locations.home) and os.path.isdir(path)]
    sealed = [locations.shown(path) for path in in_home if mounts.access(path) in ("absent", "scratch")]
    if not sealed:
        return []
    return [
        f"This command also runs code, so the sandbox hid most of what is in {', '.join(sealed)}."
        " To see all of it, list it in a command of its own."
    ]


def may_hide(segment: Segment, rule: Rule) -> bool:
    """Whether the command that a deny or ask rule names is written in the segment's opaque text, or in its script."""
    if rule.kind not in ("command", "shape"):
        return False
    texts = [each.text for each in (segment.definition, segment.lifecycle) if each]
    if segment.grade == "opaque":
        texts.append(segment.shape)
    # `denies` is tried only with the rules for git, and a shell alias may run any program.
    texts += [each.shape for each in segment.expansion if each.words[:1] != ("git",)]
    wanted = _WORD.findall(rule.target)
    return bool(wanted) and any(_holds_in_order(_WORD.findall(text), wanted) for text in texts if wanted[0] in text)


def _holds_in_order(words: list[str], wanted: list[str]) -> bool:
    length = len(wanted) + MAX_WORDS_BETWEEN
    for start, word in enumerate(words):
        if word == wanted[0]:
            following = iter(words[start : start + length])
            if all(each in following for each in wanted):
                return True
    return False
