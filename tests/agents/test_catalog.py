from pathlib import Path
from typing import get_args

import pytest

from sentinel_tui.agents.catalog import AGENTS, agent_kind
from sentinel_tui.agents.controls import Control
from sentinel_tui.agents.protocol import AgentError


@pytest.mark.parametrize("name", AGENTS)
def test_the_manual_gives_each_agents_declaration(name):
    rows = MANUAL.splitlines()
    [row] = [row for row in rows if f"| `{name}` |" in row]
    assert row.endswith(f"| {AGENTS[name].enforces.describe()} |")
    assert AGENTS[name].tested_version in row


MANUAL = (Path(__file__).parents[2] / "docs/reference/agents.md").read_text()


def test_the_manual_gives_each_agents_controls():
    table = MANUAL.partition("## Controls")[2].partition("\n## ")[0]
    heading, _, *rows = ([cell.strip() for cell in row.split("|")[2:-1]] for row in table.splitlines() if "|" in row)
    assert heading == [kind.title for kind in AGENTS.values()]
    expected = [["yes" if each in kind.controls else "" for kind in AGENTS.values()] for each in get_args(Control)]
    assert rows == expected


def test_an_untested_version_is_warned_of_but_a_later_patch_is_not():
    gemini = AGENTS["gemini"]
    assert "older than" in gemini.version_warning("0.9.0")
    assert "newer than" in gemini.version_warning("10.0.0")
    assert gemini.version_warning("10.0.0").endswith(f"@google/gemini-cli@{gemini.tested_version}")
    for version in (gemini.tested_version, gemini.tested_version + "1", "unknown"):
        assert gemini.version_warning(version) == ""


def test_a_login_in_the_keychain_shows_by_its_account_and_not_by_the_keychain(tmp_path):
    (tmp_path / "Library/Keychains").mkdir(parents=True)
    (tmp_path / ".claude.json").write_text("{}")
    assert "no key or login seen" in AGENTS["claude"].doubt({"HOME": str(tmp_path)})
    (tmp_path / ".claude.json").write_text('{"oauthAccount": {}}')
    assert AGENTS["claude"].doubt({"HOME": str(tmp_path)}) == ""


def test_a_mistyped_name_lists_the_agents():
    with pytest.raises(AgentError, match="claude, builtin, codex"):
        agent_kind("cluade")
