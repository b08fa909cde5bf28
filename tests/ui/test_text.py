import pytest

from sentinel_tui.ui.palette import palettes
from sentinel_tui.ui.text import code, without_crlf
from sentinel_tui.ui.transcript.markdown import markdown_rows

DARK = palettes()["dark"]


def test_marks_follow_their_text_through_escaping():
    source = "echo '\x1b\u202e' && rm -r x"
    text = code(source, "bash", DARK, [(source.index("rm"), len(source))])
    assert [text.plain[span.start : span.end] for span in text.spans if "underline" in span.style] == ["rm -r x"]


@pytest.mark.parametrize(
    "source",
    [
        "[click](https://example.com)",
        "![alt](https://example.com/a.png)",
        "<https://example.com/%1b>",
        "<!-- hidden -->",
        "a <b>tag</b>",
        "&#x202e; &rlm;",
        "[name]: https://example.com",
        "[red]markup[/] :smile:",
    ],
)
def test_markdown_hides_nothing_and_links_nothing(source):
    (row,) = markdown_rows(source, 80, DARK)
    assert row.text.rstrip() == source
    assert not any(segment.style and segment.style.link for segment in row)


def test_markdown_keeps_its_structure_and_highlights_code():
    rows = markdown_rows("# Title\n\n1. one\n\n2. two\n\n```python\nreturn 1\n\npass\n```\nafter \x07", 40, DARK)
    assert [row.text.strip() for row in rows if row.text.strip()] == [
        *("Title", "1 one", "2 two", "return 1", "pass", "after \\x07")
    ]
    keyword = next(segment for row in rows for segment in row if segment.text == "return")
    assert keyword.style.color.name == DARK.accent


@pytest.mark.parametrize("name", palettes())
def test_every_text_colour_is_legible(name):
    def luminance(colour):
        parts = [int(colour[at : at + 2], 16) / 255 for at in (1, 3, 5)]
        linear = [part / 12.92 if part <= 0.04045 else ((part + 0.055) / 1.055) ** 2.4 for part in parts]
        return sum(weight * part for weight, part in zip((0.2126, 0.7152, 0.0722), linear, strict=True)) + 0.05

    palette = palettes()[name]
    for role in ("foreground", "muted", "primary", "accent", "success", "warning", "error"):
        for ground in (palette.background, palette.surface, palette.panel):
            low, high = sorted([luminance(getattr(palette, role)), luminance(ground)])
            assert high / low >= 4.5, (role, ground)


def test_a_diff_shows_carriage_returns_only_where_a_files_line_endings_differ():
    same = "diff --git a/a b/a\n--- a/a\n+++ b/a\n@@ -1,2 +1,2 @@\n-x\r\n+y\r\n z\n\\ No newline at end of file\n"
    mixed = "diff --git a/b b/b\n--- a/b\n+++ b/b\n@@ -1 +1 @@\n-x\r\n+x\n"
    assert without_crlf(same + mixed) == same.replace("\r", "") + mixed
