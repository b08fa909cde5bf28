import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sentinel_tui.agents.edits import replaced, styled_like


@pytest.mark.parametrize(
    ("text", "old", "new", "expected"),
    [
        ("a\nb\n", "b", r"\1", "a\n\\1\n"),
        ("\ufeffa\r\nb\r\n", "a\nb", "x\ny\nz", "\ufeffx\r\ny\r\nz\r\n"),
        ("a\r\nb", "b", "b\nc", "a\r\nb\r\nc"),
        ("a\r\nb\nc\r\n", "b", "x\ny", "a\r\nx\ny\nc\r\n"),
        ("a\nb\n", "a\r\nb", "x\r\ny", "x\ny\n"),
        ("a\r\nb\r\n", "\nb", "", "a\r\n"),
    ],
)
def test_only_the_quoted_text_changes(text, old, new, expected):
    assert replaced(text, old, new) == expected


@pytest.mark.parametrize(
    ("text", "old", "words"),
    [
        ("a", "", "empty"),
        ("a", "b", "not found"),
        ("a  b", "a b", "spacing"),
        ("a\na", "a", "1 and 2"),
        ("aaa", "aa", "once"),
    ],
)
def test_an_uncertain_place_is_an_error(text, old, words):
    with pytest.raises(ValueError, match=words):
        replaced(text, old, "x")


@settings(derandomize=True, deadline=None, database=None)
@given(*(st.text("ab\n", min_size=1, max_size=size) for size in (8, 3, 3)))
def test_a_windows_file_gets_the_clean_files_edit(rest, old, new):
    text = f"{old}{rest}\n"
    windows = "\ufeff" + text.replace("\n", "\r\n")
    assert replaced(windows, old, new, everywhere=True) == styled_like(windows, text.replace(old, new))
