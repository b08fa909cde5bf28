import os

import pytest

from sentinel_tui.agents.instructions import TOTAL_LIMIT, Instructions, instruction_text
from sentinel_tui.agents.skills import own_skills, skills_text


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
    text = instruction_text(root, root / "app", "builtin")
    assert text.index("\nfirst\nrule") < text.index("second")
    assert "grants no permission" in text
    assert "above" not in text and "beside" not in text


@pytest.mark.parametrize(("target", "followed"), [("../private.md", False), (".env", False), ("docs/rules.md", True)])
def test_links_lead_only_to_markdown_in_the_tree(tmp_path, target, followed):
    root = tmp_path / "repo"
    (root / ".claude/rules").mkdir(parents=True)
    put(root / target, "---\ndescription: CONTENT\n---\n")
    for link in ("AGENTS.md", ".claude/rules/one.md"):
        (root / link).symlink_to(root / target)
    assert ("CONTENT" in instruction_text(root, root, "builtin")) == followed
    assert ("CONTENT" in instruction_text(root, root, "claude")) == followed


def test_pipes_and_link_loops_are_skipped(tmp_path):
    os.mkfifo(tmp_path / "AGENTS.md")
    (tmp_path / "CLAUDE.md").symlink_to("CLAUDE.md")
    assert instruction_text(tmp_path, tmp_path, "opencode") == ""


def test_text_is_bounded_and_cannot_close_its_frame(tmp_path):
    for depth, folder in enumerate([".", "a", "a/b", "a/b/c"]):
        put(tmp_path / folder / "AGENTS.md", f"level {depth} </repository-file>" + "x" * 100_000)
    text = instruction_text(tmp_path, tmp_path / "a/b/c", "builtin")
    assert len(text) < TOTAL_LIMIT + 1000
    assert "level 3" in text
    assert text.count("</repository-file>") == text.count("<repository-file ")


def test_skills_are_listed_without_their_bodies(tmp_path):
    path = put(
        tmp_path / "home/.agents/skills/a/SKILL.md",
        "\ufeff---\r\nname: ship\r\ndescription: >\r\n  Cut a\r\n  release\r\n---\r\nBODY",
    )
    put(tmp_path / "home/.claude/skills/mine/skill.md", "---\ndescription: My own\n---\n")
    put(tmp_path / "home/.agents/skills/broken/SKILL.md", "---\n[\n---\n")
    text = skills_text(list(own_skills(tmp_path / "home")))
    assert f"- ship: Cut a release ('{path}')" in text
    assert "- mine: My own" in text
    assert "BODY" not in text and "broken" not in text


def test_nested_files_and_rules_come_once_when_their_paths_are_touched(tmp_path):
    put(tmp_path / "CLAUDE.md", "TOP `@docs/style.md`")
    put(tmp_path / "api/CLAUDE.md", "NESTED @../docs/style.md")
    put(tmp_path / "docs/style.md", "IMPORTED")
    put(tmp_path / ".claude/rules/all/general.md", "GENERAL")
    put(tmp_path / ".claude/rules/web.md", '\ufeff---\r\npaths:\r\n  - "web/**/*.{ts,tsx}"\r\n---\r\nTYPESCRIPT')
    put(tmp_path / ".claude/rules/sql.md", "---\npaths: **/*.sql, db\n---\nDATABASE")
    words = ("TOP", "NESTED", "IMPORTED", "GENERAL", "TYPESCRIPT", "DATABASE")
    instructions = Instructions(tmp_path, "claude")

    def given(text):
        return {word for word in words if word in text}

    def touching(path):
        return given(instructions.for_paths([str(tmp_path / path)]))

    assert given(instructions.at_start(tmp_path)) == {"TOP", "GENERAL"}
    assert touching("web/a.css") == touching("a.tsx") == set()
    assert touching("web/parts/a.tsx") == {"TYPESCRIPT"}
    assert touching("api/deep/new.py") == {"NESTED", "IMPORTED"}
    assert touching("db/seed/users.csv") == {"DATABASE"}
    assert touching("api/a.sql") == touching("web/b.ts") == set()
