import pytest
from rich.console import Console

from sentinel_tui.ui.palette import palettes
from sentinel_tui.ui.timeline.diff import DiffPainter, Line, highlight, paired, parse
from sentinel_tui.ui.timeline.diff_words import changed_words

DIFF = """\
diff --git a/a b/c.py b/a b/c.py
--- a/a b/c.py
+++ b/a b/c.py
@@ -9,3 +9,2 @@
--- x
-'''
+return "\x1b[31m"\r
 \tpass
diff --git "a/new\\nline" "b/new\\nline"
Binary file: 1 bytes, then 2
"""


def test_lines_get_their_file_and_number_whatever_they_start_with():
    lines = parse(DIFF)
    assert [line.text for line in lines if line.kind == "file"] == ["a b/c.py", "new\nline"]
    assert lines[1] == Line("code", "-- x", "a b/c.py", "-", 9)
    assert [(line.sign, line.number) for line in lines[2:5]] == [("-", 10), ("+", 9), (" ", 10)]


def test_an_added_line_is_coloured_by_its_own_side_and_its_controls_are_escaped():
    palette = palettes()["dark"]
    added = highlight(parse(DIFF), palette)[3]
    assert added.plain == r'return "\x1b[31m"\r'
    assert [span.style for span in added.spans if span.start == 0] == [palette.accent]


def test_a_very_long_line_is_cut_into_pieces_and_nothing_is_lost():
    text = "0123456789" * 1000
    pieces = parse(f"diff --git a/x b/x\n@@ -0,0 +1 @@\n+{text}\n")[1:]
    assert len(pieces) > 1
    assert "".join(piece.text for piece in pieces) == text


@pytest.mark.parametrize("filler", ["word ", "a|b", "漢字"])
def test_a_folded_long_line_shows_where_it_changed_and_that_it_is_cut(filler):
    around = filler * 100
    lines = parse(f"diff --git a/x b/x\n@@ -7 +7 @@\n-{around} old {around}\n+{around} new {around}\n")
    for index, word in ((1, "old"), (2, "new")):
        rows = DiffPainter(lines).draw_folded(index, 60, Console(), palettes()["dark"])
        shown = "".join(row.text[3:].rstrip() for row in rows)
        assert len(rows) == 2 and rows[0].text.startswith("7 ")
        assert word in shown and shown[0] == shown[-1] == "…"


def test_only_the_words_that_changed_are_marked():
    text = "total = price * count + tax"
    assert [text[start:end] for start, end in changed_words(text, "total = cost * count")] == ["price", " + tax"]
    assert changed_words("import os", "return value") == []


def test_removed_lines_stand_beside_those_that_took_their_place():
    lines = [Line("code", "", sign=sign) for sign in " --+-++ +"]
    assert paired(lines) == [(0, 0), (1, 3), (2, None), (4, 5), (None, 6), (7, 7), (None, 8)]
