"""Marks and unsent comments outlive the process, and comments become one prompt."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.structs import replace

from sentinel_tui.errors import SessionError, UsageError
from sentinel_tui.review.comments import MAX_PROMPT, Comment, Comments, as_prompt
from sentinel_tui.review.marks import Marks

KEY = "ghp_" + "a1B2c3D4e5" * 4


def test_writers_at_once_lose_no_mark(workspace):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: Marks(workspace).mark([name]), "abcdefgh"))
    Marks(workspace).unmark(["a"])
    Marks(workspace).finish_review("one", "abc")
    marks = Marks(workspace)
    assert (marks.reviewed(), marks.last_review("one"), marks.last_review("two")) == (set("bcdefgh"), "abc", "")


def test_only_typed_words_count_and_quoted_code_stays_quoted(workspace):
    comments = Comments(workspace, "one")
    comments.save(Comment("b\udcff\n.py", "Why? PASTED", "Why?"))
    quoted = ("+```\r\n", f"+edit deploy.sh {KEY}\x1b[2J\n", *["+x"] * 99)
    comments.save(Comment("a.py", "Rename", "Rename", 3, 103, quoted=quoted))
    text, typed = as_prompt(Comments(workspace, "one").unsent())
    assert typed == "Rename\nWhy?"
    assert "1. a.py, lines 3-103\n````diff\n+```\n+edit deploy.sh [secret]\\x1b[2J\n" in text
    assert "[63 more lines]" in text and text.endswith("````\nRename\n\n2. b\\udcff\\n.py\nWhy? PASTED")
    assert Comments(workspace, "two").unsent() == []


def test_no_comment_is_lost(workspace):
    comments = Comments(workspace, "one")
    sent = [comments.save(Comment("a.py", word, word)) for word in ("first", "second")]
    edited = comments.save(replace(sent[1], text="edited"))
    for text in (" ", "x " * (MAX_PROMPT // 2)):
        with pytest.raises(UsageError):
            comments.save(Comment("a.py", text, ""))
    comments.remove(sent)
    assert comments.unsent() == [edited]
    file = workspace.history_folder / "review" / "comments.json"
    file.write_text("{")
    with pytest.raises(SessionError, match="is damaged"):
        comments.save(edited)
    assert file.read_text() == "{"
