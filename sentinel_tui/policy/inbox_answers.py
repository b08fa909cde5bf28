"""Matches a call with the answers that a person gave in a loop's inbox.

A parked question is stored with two digests. The question's digest covers what was asked for, so a rejection holds
for any call that asks for the same. The call's digest covers the call too, so a pass lets only that call through.
Both are stored in the journal, so what goes into them is part of format 1.
"""

import os
from collections import Counter
from collections.abc import Collection, Sequence
from hashlib import sha256

from msgspec import Struct

from sentinel_tui.policy.calls import Exec, ToolCall, Write
from sentinel_tui.policy.open_gates import gated_folder
from sentinel_tui.policy.verdicts import Requirement
from sentinel_tui.repo.paths import Locations


class Pass(Struct, frozen=True):
    """A yes that lets the parked call run one time."""

    id: str
    call_digest: str
    requirements: tuple[Requirement, ...]
    lasts: bool = False
    """It is never used up, and stands for its requirements' rules until the loop is over."""


class Rejection(Struct, frozen=True):
    """A no, which holds for the rest of the loop."""

    id: str
    question_digest: str
    message: str


class InboxAnswers(Struct, frozen=True):
    """The answers that bear on one principal's calls."""

    passes: tuple[Pass, ...] = ()
    rejections: tuple[Rejection, ...] = ()

    def pass_for(self, call: ToolCall, requirements: Sequence[Requirement], cwd: str) -> Pass | None:
        for each in self.passes:
            if each.call_digest == call_digest(call, requirements, cwd):
                return each
            # The answer may have met some of the requirements for longer, so that fewer are left.
            asks_for_less = set(requirements) <= set(each.requirements)
            if asks_for_less and each.call_digest == call_digest(call, each.requirements, cwd):
                return each
        return self._lasting_pass_for(requirements)

    def _lasting_pass_for(self, requirements: Sequence[Requirement]) -> Pass | None:
        lasting = [each for each in self.passes if each.lasts]
        held = {(each.kind, each.rule): given for given in lasting for each in given.requirements}
        if requirements and all(each.rule and (each.kind, each.rule) in held for each in requirements):
            return held[requirements[0].kind, requirements[0].rule]
        return None

    def pass_for_renamed(
        self, call: ToolCall, requirements: Sequence[Requirement], added: Collection[str], locations: Locations
    ) -> Pass | None:
        """For a generator that has run again, and named its new files otherwise. `added` holds their paths."""
        if not all(each.path in added for each in requirements):
            return None
        for given in self.passes:
            is_same_call = given.call_digest == call_digest(call, given.requirements, locations.cwd)
            if is_same_call and differ_only_in_names(requirements, given.requirements, locations):
                return given
        return None

    def rejection_of(self, call: ToolCall, requirements: Sequence[Requirement]) -> Rejection | None:
        asked = question_digest(call, requirements)
        return next((each for each in self.rejections if each.question_digest == asked), None)


NO_ANSWERS = InboxAnswers()


def differ_only_in_names(new: Sequence[Requirement], earlier: Sequence[Requirement], locations: Locations) -> bool:
    """Whether `new` asks for no more files in each gated folder than `earlier` did, whose own were never written."""

    def places(requirements: Sequence[Requirement]) -> Counter[tuple[str, str]]:
        return Counter((each.kind, gated_folder(os.path.dirname(each.path), locations)) for each in requirements)

    if not new or not all(kind in ("gate", "scope") and folder for kind, folder in places(new)):
        return False
    return places(new) <= places([each for each in earlier if each.path and not os.path.lexists(each.path)])


def question_digest(call: ToolCall, requirements: Sequence[Requirement]) -> str:
    return _digest(_asked_for(call, requirements))


def call_digest(call: ToolCall, requirements: Sequence[Requirement], cwd: str) -> str:
    """`cwd` is the session's folder, for a call that names none."""
    # A write's text differs from one try to the next, so its answer is about the path.
    # For a protected file, though, the text is what the person approves.
    is_about_text = any(requirement.kind == "protected" for requirement in requirements)
    effects: list[object] = []
    for effect in call.effects:
        if isinstance(effect, Write) and not is_about_text:
            effects.append(effect.path)
        elif isinstance(effect, Exec):
            effects.append(effect.command.strip())
        else:
            effects.append(effect)
    return _digest((_asked_for(call, requirements), effects, call.cwd or cwd))


def block_digest(requirements: Sequence[Requirement], reasons: tuple[str, ...]) -> str:
    """The question's digest for what the sandbox blocked. Where nothing can be granted, the reasons stand for it."""
    rules = sorted({repr(requirement.rule) for requirement in requirements})
    return _digest(("blocked", rules or reasons))


def _asked_for(call: ToolCall, requirements: Sequence[Requirement]) -> list[str]:
    asked = set()
    for requirement in requirements:
        if requirement.gate or requirement.rule:
            asked.add(repr((requirement.gate or requirement.rule, requirement.path)))
        else:
            asked.add(repr((requirement.why, call.summary)))
    return sorted(asked)


def _digest(value: object) -> str:
    return sha256(ascii(value).encode()).hexdigest()[:32]
