"""What a wrapper such as `sudo`, `env` or `xargs` does to the command that it runs."""

import re

from msgspec import structs

from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.repo.paths import Locations
from sentinel_tui.shell.arguments import Arguments
from sentinel_tui.shell.segment_builder import quoted
from sentinel_tui.shell.shapes import behind
from sentinel_tui.shell.tables import Wraps
from sentinel_tui.shell.types import SEVERITY, Segment, stricter
from sentinel_tui.shell.values import DIGITS, UNKNOWN, Unknown, Value, is_number

_ASSIGNED = lazy(r"([A-Za-z_]\w*)=(.*)", re.DOTALL | re.ASCII)


def wrapped(wrapper: Segment, inner: Segment, wraps: Wraps, command: str, locations: Locations) -> Segment:
    """The inner segment as the wrapper runs it: its shape starts with the wrapper's."""
    if inner.shape == command or (not inner.shape and wraps == "named"):
        return inner
    suffix, touches = "", inner.touches
    if wraps != "named":
        # No rule about paths holds over there or for that user, so they become a part of the shape.
        paths = [each for each in touches if SEVERITY[inner.grade] < SEVERITY["run"] or each.access != "name"]
        suffix = "".join(f" {each.access}:{quoted(locations.shown(each.path))}" for each in paths)
    if wraps == "elsewhere":
        touches = tuple(each for each in touches if each.access == "read" and locations.is_inside(each.path))
    grade = stricter(stricter(wrapper.grade, inner.grade), "run")
    if SEVERITY[inner.grade] > SEVERITY["reach"] or (inner.grade == grade and wrapper.grade != "reach"):
        why = inner.why
    else:
        why = wrapper.why
    return structs.replace(
        inner,
        grade=grade,
        reaches=inner.reaches or wrapper.reaches,
        shape=behind(wrapper.shape, inner.shape) + suffix,
        wider=tuple(behind(wrapper.shape, each) + suffix for each in inner.wider),
        denied_as=tuple(behind(wrapper.shape, each) + suffix for each in inner.denied_as),
        spelled=inner.spelled and behind(wrapper.shape, inner.spelled) + suffix,
        why=why,
        touches=touches,
        definition=inner.definition or wrapper.definition,
        lasting=inner.lasting or wrapper.lasting,
    )


def assignment_in(word: Value) -> dict[str, Value]:
    """The variable that a word such as `NAME=value` sets, if any."""
    if isinstance(word, str):
        found = _ASSIGNED.fullmatch(word)
    elif word.splits:
        return {}
    else:
        found = _ASSIGNED.fullmatch(word.start)
    if not found:
        return {}
    if isinstance(word, str):
        return {found[1]: found[2]}
    return {found[1]: UNKNOWN}


def with_input(arguments: Arguments, stdin: Value | None) -> list[Value]:
    """The command that `xargs` runs."""
    fed: Value
    if is_number(stdin):
        fed = DIGITS
    else:
        fed = Unknown(splits=True)
    if isinstance(stdin, Unknown) and not any(flag.role == "read" for flag in arguments.flags):
        fed = structs.replace(stdin, splits=not stdin.is_token)
    placeholders = [flag.value for flag in arguments.flags if flag.role == "placeholder"]
    if not placeholders:
        return [*arguments.rest, fed]
    if isinstance(placeholders[-1], str):
        return with_placeholder_filled(arguments.rest, placeholders[-1], fed)
    return [UNKNOWN]


def with_placeholder_filled(words: list[Value], placeholder: str, fed: Value) -> list[Value]:
    def filled(word: Value) -> Value:
        if not isinstance(word, str) or placeholder not in word:
            return word
        if isinstance(fed, str):
            return word.replace(placeholder, fed)
        if word == placeholder:
            return fed
        return Unknown(word.partition(placeholder)[0], outline=word.replace(placeholder, fed.outline))

    return [filled(word) for word in words]
