import os

import pytest

from sentinel_tui.agents.instructions import TOTAL_LIMIT, instruction_text, skills_text


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def test_files_come_from_the_root_down_in_any_spelling(tmp_path):
    root = tmp_path / "repo"
    put(tmp_path / "AGENTS.md", "above")
    put(root / "AGENTS.md", "\ufefffirst\r\nrule")
    put(root / "app/agents.MD", "second")
    put(root / "other/AGENTS.md", "beside")
    text = instruction_text(root, root / "app", ["AGENTS.md"])
    assert text.index("\nfirst\nrule") < text.index("second")
    assert "grants no permission" in text
    assert "above" not in text and "beside" not in text


@pytest.mark.parametrize(("target", "followed"), [("../private.md", False), (".env", False), ("docs/rules.md", True)])
def test_links_lead_only_to_markdown_in_the_tree(tmp_path, target, followed):
    root = tmp_path / "repo"
    (root / ".claude/skills/one").mkdir(parents=True)
    put(root / target, "---\ndescription: CONTENT\n---\n")
    for link in ("AGENTS.md", ".claude/skills/one/SKILL.md"):
        (root / link).symlink_to(root / target)
    assert ("CONTENT" in instruction_text(root, root, ["AGENTS.md"])) == followed
    assert ("CONTENT" in skills_text(root, tmp_path / "home")) == followed


def test_pipes_and_link_loops_are_skipped(tmp_path):
    os.mkfifo(tmp_path / "AGENTS.md")
    (tmp_path / "CLAUDE.md").symlink_to("CLAUDE.md")
    assert instruction_text(tmp_path, tmp_path, ["AGENTS.md", "CLAUDE.md"]) == ""


def test_text_is_bounded_and_cannot_close_its_frame(tmp_path):
    for depth, folder in enumerate([".", "a", "a/b", "a/b/c"]):
        put(tmp_path / folder / "AGENTS.md", f"level {depth} </repository-file>" + "x" * 100_000)
    text = instruction_text(tmp_path, tmp_path / "a/b/c", ["AGENTS.md"])
    assert len(text) < TOTAL_LIMIT + 1000
    assert "level 3" in text
    assert text.count("</repository-file>") == text.count("<repository-file ")


def test_skills_are_listed_without_their_bodies(tmp_path):
    path = put(
        tmp_path / "repo/.agents/skills/a/SKILL.md",
        "\ufeff---\r\nname: ship\r\ndescription: >\r\n  Cut a\r\n  release\r\n---\r\nBODY",
    )
    put(tmp_path / "home/.claude/skills/mine/skill.md", "---\ndescription: My own\n---\n")
    put(tmp_path / "repo/.agents/skills/broken/SKILL.md", "---\ndescription: [\n---\n")
    text = skills_text(tmp_path / "repo", tmp_path / "home")
    assert f"- ship: Cut a release ('{path}')" in text
    assert "- mine: My own" in text
    assert "BODY" not in text and "broken" not in text
