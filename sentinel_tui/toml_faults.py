"""Words for a TOML file that does not parse."""

import re
import unicodedata


def syntax_fault(error: Exception, text: str) -> str:
    """Like `line 3: Invalid value.` tomllib names no place for a fault at the end of the text."""
    why = str(error).partition(" (at ")[0]
    found = re.search(r"line (\d+), column (\d+)", str(error))
    if not found:
        last = text.rstrip().count("\n") + 1
        return f"line {last}: {why}."
    rest = text.split("\n")[int(found[1]) - 1][int(found[2]) - 1 :]
    if rest.startswith("```"):
        why += ": remove this Markdown fence"
    elif not rest[:1].isascii():
        # A pasted space or quote looks like the plain one.
        why += f": it has a {unicodedata.name(rest[0], 'strange character').lower()} where plain text belongs"
    return f"line {found[1]}: {why}."
