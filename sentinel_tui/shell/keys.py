"""Normalises shapes and program names, so that two can be compared."""

from functools import lru_cache

from sentinel_tui.repo.lazy_re import lazy

_CLASS = lazy(r"""('[^']*'|"'")| <(?:path|text|rev)>""")
_VERSIONED = lazy(r"(\.exe|\.cmd|(?<=[a-z])-?\d++(?>(\.\d++)*))$")


def shape_key(shape: str) -> str:
    """A shape without its operand classes, which are there for people and tell no two shapes apart."""
    if "'" in shape:
        return _CLASS.sub(r"\1", shape)
    return shape.replace(" <path>", "").replace(" <text>", "").replace(" <rev>", "")


@lru_cache(256)
def plain_name(program: str) -> str:
    """Without its version, its Windows ending and its capitals: `Python3.12` is `python`."""
    return _VERSIONED.sub("", program.lower())
