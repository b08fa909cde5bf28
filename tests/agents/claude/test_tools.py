import pytest

from sentinel_tui.agents.claude.prompts import must_stay_text
from sentinel_tui.agents.claude.tools import Translator
from sentinel_tui.agents.instructions import instruction_text
from sentinel_tui.policy.calls import Exec, Read, Use, Write
from tests.support.repo import write_files


def effects(tool, arguments, cwd="/repo/src"):
    return list(Translator("/home/me").call("id", "main", tool, arguments, str(cwd)).effects)


@pytest.mark.parametrize(
    ("tool", "arguments", "expected"),
    [
        ("Bash", {"command": "ls"}, [Exec("ls")]),
        ("Monitor", {"command": "tail -f log"}, [Exec("tail -f log")]),
        ("Read", {"file_path": " ~/.ssh/id_rsa\n"}, [Read("/home/me/.ssh/id_rsa")]),
        ("Read", {"file_path": "link/../a.py"}, [Read("/repo/src/a.py")]),
        ("Glob", {"pattern": "**/*.py"}, [Read("/repo/src")]),
        ("Glob", {"pattern": "/etc/ssh/*"}, [Read("/etc/ssh")]),
        ("Glob", {"pattern": "../../*", "path": "/repo/a"}, [Read("/")]),
        ("Glob", {"pattern": "*/../../../*"}, [Read("/")]),
        ("Grep", {"pattern": "x", "glob": "*.py"}, [Read("/repo/src", recursive=True, only="*.py")]),
        ("Grep", {"pattern": "x", "glob": "*.py .env"}, [Read("/repo/src", recursive=True)]),
        ("Grep", {"pattern": "x", "glob": "!*.py", "path": "~"}, [Read("/home/me", recursive=True)]),
        ("Write", {"file_path": "/repo/a", "content": "text"}, [Write("/repo/a", "text")]),
        ("NotebookEdit", {"notebook_path": "/repo/a.ipynb"}, [Read("/repo/a.ipynb"), Write("/repo/a.ipynb")]),
        ("Skill", {"skill": "tidy"}, [Use("Skill", "tidy", '{"skill": "tidy"}')]),
        ("TodoWrite", {"todos": []}, []),
        ("Agent", {"description": "Look", "prompt": "Look around"}, []),
        ("mcp__db__query", {"sql": "x"}, [Use("mcp__db__query", detail='{"sql": "x"}')]),
        ("Monitor", {"ws": {}}, [Use("Monitor", detail='{"ws": {}}')]),
        ("ToolOfTheFuture", {"command": "ls"}, [Use("ToolOfTheFuture", detail='{"command": "ls"}')]),
    ],
)
def test_effects(tool, arguments, expected):
    assert effects(tool, arguments) == expected


@pytest.mark.parametrize(
    "url", ["https://Real.test/a", "https://other.test@real.test:8443/", "https://real.test\\@other.test/"]
)
def test_a_fetch_is_tied_to_the_host_that_it_reaches(url):
    assert [effect.target for effect in effects("WebFetch", {"url": url})] == ["real.test"]


@pytest.mark.parametrize(("old", "after"), [("a\nb", "x\r\nc\r\n"), ("absent", None)])
def test_an_edit_carries_its_result_where_it_is_certain(tmp_path, old, after):
    path = tmp_path / "file"
    path.write_bytes(b"a\r\nb\r\nc\r\n")
    found = effects("Edit", {"file_path": "file", "old_string": old, "new_string": "x"}, tmp_path)
    assert found == [Read(str(path)), Write(str(path), after)]


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [("Fix it", False), ("me@mail.test", False), ("/compact now", False), (" /config", True), ("see @.env", True)],
)
def test_prompts_that_must_stay_text(prompt, expected):
    assert must_stay_text(prompt, {"compact"}) is expected


def test_imports_are_followed_inside_the_tree_only(tmp_path):
    files = {
        "repo/CLAUDE.md": f"@docs/a.md @../outside.md @{tmp_path}/outside.md",
        "repo/docs/a.md": "First import. @b.md",
        "repo/docs/b.md": "Second import. @a.md",
        "outside.md": "Not the repository's.",
    }
    write_files(tmp_path, files)
    text = instruction_text(tmp_path / "repo", tmp_path / "repo", "claude")
    assert (text.count("First import"), text.count("Second import"), text.count("Not the repository's")) == (1, 1, 0)
