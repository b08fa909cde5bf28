"""Text that was cut before its secrets could be blanked."""

import pytest

from sentinel_tui.agents.cuts import CLAUDE_CUTS, GEMINI_CUTS, OPENCODE_CUTS
from sentinel_tui.agents.toolbox.files import MAX_LINE, Target

TOKEN = "horse.-" * 90
KEY_LINES = "SECRET-LINE\\n" * 150
CASES = {
    "passphrase": (OPENCODE_CUTS, f"kept {'x ' * 990} correct horse bat... (line truncated to 2000 chars)"),
    "line that blanks shorten": (OPENCODE_CUTS, f"kept {KEY_LINES}correct horse bat...\nnext"),
    "start": (OPENCODE_CUTS, "...output truncated...\n\nFull output saved to: a\n\nrect horse battery\nkept"),
    "token at the start": (OPENCODE_CUTS, f"...\n\n{TOKEN} kept"),
    "token at the end": (GEMINI_CUTS, f"kept {'x ' * 700}{TOKEN}... [truncated]"),
    "no cut": (GEMINI_CUTS, "A short line is kept... [truncated]"),
    "middle": (CLAUDE_CUTS, f"kept\ncorrect horse bat\n\n... [9 characters truncated] ...\n\n{TOKEN}"),
}


@pytest.mark.parametrize("case", CASES)
def test_no_part_of_a_secret_is_left_at_an_agents_cut(case):
    cuts, text = CASES[case]
    left = cuts.blanked(text, lambda text: text.replace("SECRET-LINE", "[secret]"))
    assert "horse" not in left and "SECRET" not in left and "kept" in left


@pytest.mark.parametrize("secret", [TOKEN, "correct horse battery"], ids=["token", "passphrase"])
def test_nor_at_a_cut_by_sentinels_own_read_tool(tmp_path, secret):
    (tmp_path / "a").write_text("kept ".ljust(MAX_LINE - len(secret) + 3) + secret)
    left = Target.find("a", tmp_path, None).page(1, 0, 10_000)
    assert "horse" not in left and "kept" in left
