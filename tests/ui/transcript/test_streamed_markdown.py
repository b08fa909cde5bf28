import random

from sentinel_tui.ui.palette import palettes
from sentinel_tui.ui.transcript import markdown

LINES = ["", "", "words \x1b", "1. one", "- item", "  inner", "```", "# head", "a | b", "-|-", "===", "> quote"]


def test_a_reply_drawn_piece_by_piece_looks_as_it_does_drawn_at_once():
    chance, palette = random.Random(1), palettes()["dark"]
    for _ in range(30):
        source = "\n".join(chance.choices(LINES, k=20))
        pieces = [source[:end] for end in range(0, len(source), 3)]
        streamed = [markdown.markdown_rows(piece, 40, palette) for piece in pieces]
        for piece, rows in zip(pieces, streamed, strict=True):
            markdown._recent.clear()
            assert markdown.markdown_rows(piece, 40, palette) == rows, piece
