"""Makes untrusted text safe to put on a terminal, or in Markdown."""

import re

# Controls, lone surrogates, and the marks that reorder or hide text.
_HIDDEN = (
    r"\x00-\x08\x0b-\x1f\x7f-\x9f\xad\u061c\u180e\u200b\u200e\u200f\u2028-\u202e\u2060-\u206f"
    r"\ud800-\udfff\ufeff\ufff9-\ufffb\U000e0000-\U000e007f"
)
_IN_BLOCK = f"[{_HIDDEN}]"
_IN_LINE = f"[{_HIDDEN}\\t\\n]"


def printable(text: str, *, lines: bool = True) -> str:
    """Shows each control or bidirectional character as its escape. With `lines`, tabs and newlines stay."""
    return re.sub(_IN_BLOCK if lines else _IN_LINE, lambda found: ascii(found[0])[1:-1], text)


def fenced(text: str, language: str = "text") -> str:
    """A Markdown code block that the text cannot end, so that it cannot pass for the words around it."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"
