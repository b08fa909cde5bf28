import os

import pytest

from sentinel_tui.repo.files import is_locked, open_locked, write_atomically
from sentinel_tui.repo.user_files import line_of

TOML = """\
# [budget]
theme = "#budget" # dollars = 1
[budget] # dollars = 2
daily_dollars = 3
dollars = 4
[[allow]]
shape = "a"
[[allow]]
flags = [
  "x",
  "y",
]
"""


def test_a_lock_keeps_others_out_until_it_is_closed(tmp_path):
    path = tmp_path / "lock"
    assert not is_locked(path)
    with open_locked(path, shared=True), open_locked(path, shared=True, wait=False):
        assert is_locked(path) and not is_locked(path, count_shared=False)
        with pytest.raises(BlockingIOError):
            open_locked(path, wait=False)
    assert not is_locked(path)


def test_an_atomic_write_sets_the_mode_and_leaves_no_draft_even_when_it_fails(tmp_path):
    folder = tmp_path / "written"
    (folder / "taken").mkdir(parents=True)
    write_atomically(folder / "file", b"new", mode=0o775)
    with pytest.raises(IsADirectoryError):
        write_atomically(folder / "taken", b"new")
    assert sorted(os.listdir(folder)) == ["file", "taken"]
    assert ((folder / "file").read_bytes(), (folder / "file").stat().st_mode & 0o777) == (b"new", 0o775)


@pytest.mark.parametrize(
    ("keys", "options", "line"),
    [
        ([], {}, 1),
        (["budget", "dollars"], {}, 5),
        (["budget", "missing"], {}, 3),
        (["allow"], {"index": 1}, 8),
        (["allow", "flags"], {"index": 1, "value": "y"}, 11),
    ],
)
def test_the_line_of_a_key_passes_over_comments_and_longer_names(keys, options, line):
    assert line_of(TOML, keys, **options) == line
