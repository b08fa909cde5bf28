"""Words for a TOML file that does not parse."""

import re


def syntax_fault(error: Exception, text: str) -> str:
    """Like `line 3: Invalid value.` tomllib names no line for a fault at the end of the text."""
    found = re.search(r"line (\d+)", str(error))
    line = found[1] if found else text.rstrip().count("\n") + 1
    return f"line {line}: {str(error).partition(' (at ')[0]}."
