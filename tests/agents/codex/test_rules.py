"""An administrator's command rules."""

from types import SimpleNamespace

import pytest

from sentinel_tui.agents.codex import rules
from sentinel_tui.agents.protocol import AgentError

REQUIREMENTS = """
[rules]
prefix_rules = [
    { pattern = [{ token = "rm" }], decision = "forbidden", justification = "Use git clean." },
    { pattern = [{ token = "git" }, { any_of = ["push", "commit"] }], decision = "prompt" },
]
"""


async def test_they_hold_for_the_command_as_written(tmp_path, monkeypatch):
    monkeypatch.setattr(rules, "SYSTEM_FOLDER", tmp_path)
    setup = SimpleNamespace(environment={"HOME": str(tmp_path)}, cwd=tmp_path)
    (tmp_path / "requirements.toml").write_text(REQUIREMENTS)
    assert await rules.strictest_rule("git push && /bin/rm a", setup) == ("forbidden", "`/bin/rm`. Use git clean.")
    assert await rules.strictest_rule("git commit -m rm", setup) == ("prompt", "`git commit`.")
    assert await rules.strictest_rule("git; git status", setup) == ("", "")
    (tmp_path / "requirements.toml").write_text("rules = 1")
    with pytest.raises(AgentError, match="cannot be read"):
        await rules.strictest_rule("ls", setup)
