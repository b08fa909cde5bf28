"""Reads what it can of text that is not understood as a whole."""

from collections.abc import Mapping
from contextlib import suppress

from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.shell.state import ShellState
from sentinel_tui.shell.syntax import Unreadable
from sentinel_tui.shell.types import Span
from sentinel_tui.shell.walker import Walker

NOT_TEXT = lazy(r"[\0\ud800-\udfff]")
_KEYWORDS = r"^(\s*+(then|do|else|elif|if|while|until|!|\{)\s)+|<<.*"
_BARE = lazy(rf"""\\\n|["'\\]|{_KEYWORDS}""")
_CUTS = [
    (lazy(r"""(?>(?:\\\n|(?<!\S)#[^\n]*|'[^']*'|"[^"]*"|[^;&|\n()`])+)"""), lazy(_KEYWORDS)),
    (lazy(r"(?>(?:\\\n|[^;&|\n()`{}])+)"), _BARE),
    (lazy(r"""[^;&|\n()`{}'"]+"""), _BARE),
]
"""Ways to cut a text into pieces, each with what to drop from a piece."""
_ZSH_CLOBBER = lazy(r">&?[!|]")
_ZSH_ONLY = lazy(r"(?<![^\s;&|(])=(?=\w)|(?<=\$)[=~^](?=\w)|<\d*-\d*>|(?<=\w):(?=[a-z]\b)")


def read_fragments(walker: Walker, texts: Mapping[str, Span | None], cwd: str, *, inside_quotes: bool = True) -> None:
    """Each text comes with its place in the command, or None if it is the command."""
    pieces = {}
    for text, span in texts.items():
        # Each replacement keeps the length, so that a piece keeps its place.
        plain = _ZSH_CLOBBER.sub(lambda found: ">".ljust(len(found[0])), NOT_TEXT.sub(" ", text))
        if inside_quotes:
            cuts = _CUTS
        else:
            cuts = _CUTS[:1]
        for cut, noise in cuts:
            for piece in cut.finditer(plain):
                place = span
                if span in (None, (0, len(text))):
                    place = piece.span()
                pieces[_ZSH_ONLY.sub("", noise.sub("", piece[0])).strip()] = place
    state = ShellState((cwd,), {})
    for text, place in pieces.items():
        with suppress(Unreadable):
            state = ShellState((cwd,), walker.read(text, state, place).values)
