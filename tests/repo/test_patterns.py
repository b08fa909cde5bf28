"""Rules for the regular expressions in the source."""

import re
from pathlib import Path

import sentinel_tui

POSSESSIVE_GROUP = re.compile(r"(?<!\\)\)([*+?]|\{+[\d,]+\}+)\+")


def test_no_group_is_repeated_possessively():
    """Before Python 3.11.5, as on Debian 12, `(?:ab?c)*+` matches all of 'aca'. `(?>(?:ab?c)*)` is right everywhere."""
    package = Path(sentinel_tui.__file__).parent
    sources = [*package.rglob("*.py"), *package.rglob("*.toml")]
    assert sources
    assert [file for file in sources if POSSESSIVE_GROUP.search(file.read_text())] == []
