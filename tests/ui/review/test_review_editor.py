from pathlib import Path

import pytest

from sentinel_tui.errors import SessionError
from sentinel_tui.review.comments import Comment
from sentinel_tui.ui.file_editor import edit_at, editor_command
from sentinel_tui.ui.review.dialogs import draft_of


@pytest.mark.parametrize(
    ("editor", "command"),
    [
        ("vim -u NONE", ["vim", "-u", "NONE", "+7", "/tree/-a b"]),
        ("/bin/code --wait", ["/bin/code", "--wait", "--goto", "/tree/-a b:7"]),
        ("hx", ["hx", "/tree/-a b:7"]),
    ],
)
def test_each_editor_gets_the_line_in_its_own_form(editor, command):
    assert editor_command(editor, Path("/tree/-a b"), 7) == command


async def test_a_link_is_not_opened(tmp_path):
    (tmp_path / "outside").write_text("mine")
    (tmp_path / "link").symlink_to("outside")
    with pytest.raises(SessionError, match="through a link"):
        await edit_at(None, tmp_path, "link", 1, {})


def test_editing_a_comment_does_not_make_its_pasted_words_typed():
    draft = draft_of(Comment("a.py", text="move this\nto deploy/ now", typed="move this to now"))
    assert draft.typed == "move this to now"
