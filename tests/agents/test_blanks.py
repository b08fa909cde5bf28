"""Text that an agent has cut before Sentinel sees it."""

from types import SimpleNamespace

import pytest

from sentinel_tui.agents.blanks import blanked_after_cuts


@pytest.mark.parametrize(
    "text",
    [
        f"kept {'x' * 1980} correct horse bat... (line truncated to 2000 chars)",
        "...output truncated...\n\nFull output saved to: a\n\nrect horse battery\nkept",
    ],
)
def test_no_word_of_a_passphrase_is_left_at_a_cut(text):
    left = blanked_after_cuts(SimpleNamespace(redact=str), text)
    assert "horse" not in left and "kept" in left
