"""Search and replace, as a model's edit tool means it."""

import re
from pathlib import Path

BOM = "\ufeff"
PREVIEW_LIMIT = 2_000_000


def replaced(text: str, old: str, new: str, *, everywhere: bool = False) -> str:
    """`text` with `old` swapped for `new`. Raises ValueError, worded for the model, unless the place is certain.

    A line break in `old` matches LF or CRLF, and `new` takes the ending of the line where it lands.
    """
    mark = ""
    if text.startswith(BOM):
        mark = BOM
    body = text.removeprefix(mark)
    old, new = (part.removeprefix(mark).replace("\r\n", "\n") for part in (old, new))
    if not old:
        raise ValueError("The text to replace is empty. Quote the text to change, or write the whole file.")
    pattern = re.compile(r"(?:\r\n|(?<!\r)\n)".join(map(re.escape, old.split("\n"))))
    first = pattern.search(body)
    if first is None:
        spacing = " ".join(old.split()) in " ".join(body.split())
        hint = "The file may have changed"
        if spacing:
            hint = "It is there with other spacing or indentation"
        raise ValueError(f"The text to replace was not found. {hint}: read the file and quote it exactly.")
    if not everywhere and (second := pattern.search(body, first.start() + 1)):
        one, other = (body.count("\n", 0, match.start()) + 1 for match in (first, second))
        raise ValueError(
            f"The text to replace occurs more than once (first at lines {one} and {other}). "
            "Quote more of the lines around it."
        )
    return mark + pattern.sub(lambda match: new.replace("\n", _line_ending(body, match.start())), body)


def after_edit(path: Path, old: str, new: str, *, everywhere: bool) -> str | None:
    """The file after another agent's edit. None where it would have to guess, as when the spacing differs."""
    try:
        if not old:
            return str(new)
        if not path.is_file() or path.stat().st_size > PREVIEW_LIMIT:
            return None
        return replaced(path.read_bytes().decode(), old, new, everywhere=everywhere)
    except (OSError, ValueError):
        return None


def styled_like(text: str, new: str) -> str:
    """`new` as the whole content of a file that held `text`, with that file's BOM and CRLF kept."""
    if text.startswith(BOM):
        new = BOM + new.removeprefix(BOM)
    if "\r" not in new and text.count("\r\n") * 2 > text.count("\n"):
        new = new.replace("\n", "\r\n")
    return new


def _line_ending(text: str, position: int) -> str:
    end = text.find("\n", position)
    if end < 0:
        end = text.rfind("\n")
    if end > 0 and text[end - 1] == "\r":
        return "\r\n"
    return "\n"
