import json

import pytest


def verdicts(result):
    assert result.returncode == 0, result.stderr
    return [json.loads(line)["verdict"] for line in result.stdout.splitlines()]


def lines(*rows):
    return "".join(
        json.dumps(dict(zip(("project", "session", "command", "cwd"), row, strict=False))) + "\n" for row in rows
    )


def test_json_has_the_four_fields_and_start_up_stays_light(sentinel, environment):
    environment["PYTHONPROFILEIMPORTTIME"] = "1"
    result = sentinel("grade", "rm -rf src", "--json")
    assert verdicts(result) == ["ask"]
    assert list(json.loads(result.stdout)) == ["verdict", "grade", "shapes", "reason"]
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "msgspec" in imported
    assert not imported & {"asyncio", "textual", "sqlite3"}


def test_each_segment_is_explained_as_text(sentinel):
    printed = sentinel("grade", "cat README.md; npm run build; echo '\x1b[2J\u202e'").stdout
    assert all(part in printed for part in ("reads README.md", "tsc", '"Always" would remember npm', r"\x1b[2J\u202e"))


def test_odd_commands_get_a_verdict(sentinel):
    assert verdicts(sentinel("grade", "--json", "--", "-x")) == ["ask"]
    assert verdicts(sentinel("grade", "--json", "-", stdin="ls\n")) == ["allow"]
    assert sentinel("grade", "-", stdin="ls " * 400_000).stdout.startswith("refuse")
    assert sentinel("grade").returncode == 2


def test_a_replay_keeps_projects_sessions_and_the_users_ledger_apart(sentinel, workspace):
    gated = "echo x >> migrations/0001_init.sql"
    sentinel("ledger", "add", "make build")
    before = workspace.ledger_file.read_text()
    rows = {
        ("a", 1, "make build && rm -rf dist"): "ask",
        ("a", 2, "make build"): "allow",
        ("b", 1, "make build"): "ask",
        ("a", 2, "rm -rf dist"): "ask",
        ("a", 1, gated): "ask",
        ("a", 2, gated): "ask",
        ("a", 1, f"{gated} "): "allow",
        ("a", 1, "cat ../README.md", "src"): "allow",
        ("a", 1, "cat ../README.md"): "ask",
    }
    assert verdicts(sentinel("grade", "--replay", "-", stdin=lines(*rows))) == list(rows.values())
    assert workspace.ledger_file.read_text() == before


def test_a_replay_takes_a_windows_file_and_a_root_that_is_not_there(sentinel, tmp_path):
    text = "\ufeff" + lines(("a", 1, "cat /nowhere/x"), ("a", 1, "cat x", "/nowhere")).replace("\n", "\r\n\r\n")
    (tmp_path / "lines").write_bytes(text.encode())
    assert verdicts(sentinel("grade", "--replay", tmp_path / "lines", "--root", "/nowhere")) == ["allow", "allow"]


@pytest.mark.parametrize("bad", ["{", "[]", '{"command": 1}', "{}"])
def test_a_bad_line_is_named(sentinel, bad):
    result = sentinel("grade", "--replay", "-", stdin=lines(("a", 1, "ls")) + "\n" + bad)
    assert (result.returncode, len(result.stdout.splitlines())) == (2, 1)
    assert "line 3:" in result.stderr


def test_a_replay_line_past_20_mb_is_named(sentinel, tmp_path):
    (tmp_path / "long.jsonl").write_text('{"command": "' + "a" * 20_000_000 + '"}')
    result = sentinel("grade", "--replay", tmp_path / "long.jsonl")
    assert result.returncode == 2 and "line 1: it is longer than 20 MB" in result.stderr
