import tomllib

import pytest

from sentinel_tui.toml_faults import syntax_fault


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a = 1\nb =\xa02\n", "line 2: Invalid value: it has a no-break space"),
        ("a = \u201cdark\u201d\n", "line 1: Invalid value: it has a left double quotation mark"),
        ("```toml\na = 1\n```\n", "line 1: Invalid statement: remove this Markdown fence."),
        ("a = 1\nb = [\n\n", "line 2: Invalid value."),
    ],
)
def test_it_names_what_cannot_be_seen(text, words):
    with pytest.raises(tomllib.TOMLDecodeError) as caught:
        tomllib.loads(text)
    assert syntax_fault(caught.value, text).startswith(words)
