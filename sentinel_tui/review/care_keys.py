"""Finds what looks like a key in a file's lines."""

import re
from collections.abc import Iterator, Sequence

from sentinel_tui.clipping import name_some
from sentinel_tui.journal.redaction import Redactor
from sentinel_tui.repo.blank import BLANK
from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.repo.secret_values import values_in_setting
from sentinel_tui.review.care_types import MAX_NAMED, Concern, Versions
from sentinel_tui.workspace.workspace import Workspace

BATCH = 50
"""The redactor searches this many lines at once, and one by one only if it found something."""

_LABEL = lazy(r"key|token|secret|passw")
_ASSIGNED_STRING = lazy(
    r"""(?<![\w-])([\w-]{3,60}+)["'\]]{0,2}(?:: ?[\w&]{1,20})? ?(?::=|=>|[:=,]) ?[rb]?(["'])([^\s"']{8,500})\2"""
)
_KEY_START = lazy(r"-----BEGIN [A-Z ]*PRIVATE KEY")
_KEY_END = lazy(r"-----END [A-Z ]*PRIVATE KEY")
_KEY_BODY = lazy(r"""(\W{0,40}?)[A-Za-z0-9+/=]{4,100}((?:\\[rn]|[\s"'`+,;\\]){0,12})""")


class KeyFinder:
    """Knows the usual forms of key, and the secrets of the environment and of the tree's `.env` files."""

    def __init__(self, workspace: Workspace) -> None:
        self._redactor = Redactor(workspace.environment, workspace.root)

    def concerns(self, versions: Versions) -> Iterator[Concern]:
        new = versions.new_lines()
        numbers = [new[index][0] for index in sorted(self.blanked_lines([text for _, text in new]))]
        if numbers:
            noun = "line" if len(numbers) == 1 else "lines"
            places = name_some([str(number) for number in numbers], MAX_NAMED)
            yield Concern("key", f"Looks like a key: {noun} {places}", line=numbers[0])

    def blanked(self, text: str) -> str:
        lines = text.split("\n")
        blanked = self.blanked_lines(lines)
        return "\n".join(blanked.get(index, line) for index, line in enumerate(lines))

    def blanked_lines(self, lines: Sequence[str]) -> dict[int, str]:
        """Each line that holds a key, with the key blanked, by its index."""
        blanked = {}
        for start in range(0, len(lines), BATCH):
            batch = lines[start : start + BATCH]
            text = "\n".join(batch)
            needs_redactor = self._redactor.in_text(text) != text
            for index, line in enumerate(batch, start):
                without = line
                if _LABEL.search(line.lower()):
                    without = _ASSIGNED_STRING.sub(_without_secret_value, line)
                if needs_redactor:
                    without = self._redacted(without)
                if without != line:
                    blanked[index] = without
        return blanked | _private_key_lines(lines)

    def _redacted(self, line: str) -> str:
        text = line.rstrip("\r\n")
        ending = line[len(text) :]
        redacted = self._redactor.in_text(text)
        if redacted != text and values_in_setting("PASSWORD", _removed_part(text, redacted)):
            text = redacted
        return text + ending


def _without_secret_value(found: re.Match[str]) -> str:
    name, _, value = found.groups()
    if _LABEL.search(name.lower()) and re.search(r"\d", value) and values_in_setting(name, value):
        return found[0].replace(value, BLANK)
    return found[0]


def _removed_part(text: str, redacted: str) -> str:
    """From the first blanked character to the last, so that a placeholder can be told from a key."""
    return text.removeprefix(redacted.partition(BLANK)[0]).removesuffix(redacted.rpartition(BLANK)[2])


def _private_key_lines(lines: Sequence[str]) -> dict[int, str]:
    """A hunk may hold only the start of a key, or only its end."""
    blanked = {}
    for marker, line in enumerate(lines):
        if "PRIVATE KEY" not in line:
            continue
        body = range(0)
        if _KEY_START.search(line):
            body = range(marker + 1, len(lines))
        elif _KEY_END.search(line):
            body = range(marker - 1, -1, -1)
        for index in body:
            found = _KEY_BODY.fullmatch(lines[index])
            if not found:
                break
            blanked[index] = f"{found[1]}{BLANK}{found[2]}"
    return blanked
