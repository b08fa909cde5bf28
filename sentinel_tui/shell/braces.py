"""Brace expansion: lists, which may nest, and ranges of numbers."""

import re
from itertools import pairwise

from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.shell import old_bash
from sentinel_tui.shell.lexer import check_depth
from sentinel_tui.shell.syntax import Part, Text, Unreadable, Variable

MAX_WORDS = 1_000
MAX_WORD = 1_000

_RANGE = lazy(r"(-?[0-9]{1,9})\.\.(-?[0-9]{1,9})")
_SLOT = lazy("\0([0-9]+)\0")
_UNUSUAL = "it has an unusual brace expansion"


def brace_expanded(parts: list[Part]) -> list[list[Part]]:
    """Holds `parts` itself where there is nothing to expand."""
    if not any(isinstance(part, Text) and not part.quoted and "{" in part.text for part in parts):
        return [parts]
    # Quoted and computed parts take no part in it, so numbered slots stand in for them.
    template = "".join(
        part.text if isinstance(part, Text) and not part.quoted else f"\0{index}\0" for index, part in enumerate(parts)
    )
    inside = template[template.find("{") : template.rfind("}") + 1]
    if ("," not in inside and ".." not in inside) or _first_group(template) is None:
        return [parts]
    before_braces = (parts[int(index)] for index in re.findall(r"\0([0-9]+)\0(?=[{},])", template))
    if "$" in template or any(isinstance(part, Variable) and not part.quoted for part in before_braces):
        raise Unreadable("braces may build a variable's name")
    done: list[str] = []
    pending = [template]
    while pending:
        if len(done) + len(pending) > MAX_WORDS or len(template) > MAX_WORD:
            raise Unreadable("a brace expansion is too large to follow")
        text = pending.pop()
        group = _first_group(text)
        if group:
            start, end, choices = group
            pending += [text[:start] + choice + text[end:] for choice in reversed(choices)]
        else:
            done.append(text)
    return [
        [parts[int(each)] if odd % 2 else Text(each, False) for odd, each in enumerate(_SLOT.split(text)) if each]
        for text in done
    ]


def _first_group(text: str) -> tuple[int, int, list[str]] | None:
    """Where the first outermost group that expands starts and ends, and its choices."""
    first = None
    cuts: list[int] = []
    depth = 0
    for mark in re.finditer("[{},]", text):
        if mark[0] == "{":
            depth += 1
        elif mark[0] == "}":
            depth -= 1
        check_depth(depth)
        if depth < 0:
            raise Unreadable(_UNUSUAL)
        is_outermost = depth == 1 and mark[0] != "}"
        if is_outermost or (depth == 0 and mark[0] == "}"):
            cuts.append(mark.start())
        if mark[0] == "}" and not depth:
            choices = [text[start + 1 : end] for start, end in pairwise(cuts)]
            if len(choices) == 1 and first is None:
                choices = _numbers(choices[0])
            if choices and first is None:
                first = cuts[0], mark.end(), choices
            cuts = []
    if depth:
        raise Unreadable(_UNUSUAL)
    return first


def _numbers(text: str) -> list[str]:
    """Empty for plain text, such as the `u` of `@{u}`."""
    found = _RANGE.fullmatch(text)
    if found is None:
        if ".." in text or "{" in text:
            raise Unreadable(_UNUSUAL)
        return []
    first, last = int(found[1]), int(found[2])
    if abs(last - first) >= MAX_WORDS:
        raise Unreadable("a brace expansion is too large to follow")
    width = 0
    if any(re.match(r"-?0\d", end) for end in found.groups()):
        old_bash.check_padded_range()
        width = max(map(len, found.groups()))
    if first <= last:
        step = 1
    else:
        step = -1
    return [str(number).zfill(width) for number in range(first, last + step, step)]
