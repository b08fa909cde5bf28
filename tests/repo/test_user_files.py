import os

import pytest

from sentinel_tui.repo.user_files import read_tables


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a = 1\nb =\xa02\n", "line 2: Invalid value: it has a no-break space"),
        ("a = \u201cdark\u201d\n", "line 1: Invalid value: it has a left double quotation mark"),
        ("```toml\na = 1\n```\n", "line 1: Invalid statement: remove this Markdown fence."),
        ("a = 1\nb = [\n\n", "line 2: Invalid value."),
    ],
)
def test_it_names_what_cannot_be_seen(tmp_path, text, words):
    (file := tmp_path / "config.toml").write_text(text, encoding="utf-8")
    with pytest.raises(ValueError, match=words):
        read_tables(file, ValueError)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (os.mkdir, "not a regular file"),
        (os.mkfifo, "not a regular file"),
        (lambda at: at.symlink_to("gone"), "missing"),
    ],
)
def test_a_file_that_may_hold_a_limit_is_not_passed_over(tmp_path, make, words):
    file = tmp_path / "config.toml"
    assert read_tables(file, ValueError) == {}
    make(file)
    with pytest.raises(ValueError, match=words):
        read_tables(file, ValueError)


def test_other_letter_case_is_read_or_named(tmp_path):
    (tmp_path / "Config.TOML").write_text("a = 1")
    try:
        assert read_tables(tmp_path / "config.toml", ValueError) == {"a": 1}
    except ValueError as error:
        assert "Call it config.toml" in str(error)
