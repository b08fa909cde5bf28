import json

import pytest

from sentinel_tui.workspace.policy_loader import monitor_for
from sentinel_tui.workspace.rules.replay import command_call
from tests.support.command import run_sentinel
from tests.support.repo import git, write_files


@pytest.fixture
def outcomes(workspace):
    return lambda *commands: [monitor_for(workspace).judge(command_call(each)).outcome for each in commands]


def settings(**permissions):
    return json.dumps({"permissions": permissions})


def test_add_list_search_and_remove(sentinel, outcomes, repo):
    sentinel("ledger", "add", "npm run build && make test")
    sentinel("ledger", "add", "--deny", "--user", "git push")
    assert outcomes("npm run build", "make test", "git push origin main") == ["allow", "allow", "refuse"]
    [found] = map(json.loads, sentinel("ledger", "search", "PUSH", "--json").stdout.splitlines())
    assert (found["number"], found["ledger"], found["action"]) == (3, "user", "deny")
    assert sentinel("ledger", "remove", "3", "99").returncode == 1
    assert outcomes("git push") == ["refuse"]
    sentinel("ledger", "remove", "3", "make test")
    assert outcomes("npm run build", "make test", "git push") == ["allow", "ask", "ask"]
    (repo / "package.json").write_text('{"scripts": {"build": "something else"}}')
    assert outcomes("npm run build") == ["ask"]


def test_paths(sentinel, outcomes, tmp_path):
    sentinel("ledger", "add", "--read", tmp_path / "notes")
    sentinel("ledger", "add", "--deny", "--write", "src/*.py")
    assert outcomes("cat ../notes/a", "echo > ../notes/a", "echo > src/app.py") == ["allow", "ask", "refuse"]


@pytest.mark.parametrize("words", [["make test; rm -rf src"], ["--deny", "ls | wc"], [" "], ["--read", "/opt/*"]])
def test_what_cannot_be_a_rule_is_refused(sentinel, workspace, words):
    result = sentinel("ledger", "add", *words)
    assert result.returncode and result.stderr.startswith("sentinel: ")
    assert not workspace.ledger_file.exists()


def test_a_broken_ledger_is_named(sentinel, workspace):
    write_files(workspace.state, {workspace.ledger_file: "\n[[allow"})
    for words in ([], ["add", "make test"], ["remove", "1"], ["import"]):
        result = sentinel("ledger", *words)
        assert result.returncode == 1 and "line 2" in result.stderr
    assert sentinel("ledger", "path").stdout == f"{workspace.ledger_file}\n"


def test_import_from_claude_code(sentinel, outcomes, workspace, repo):
    allow = ["npm run build:*", "git:*", "python3 *", "npm run *", "rm -rf dist", "make deploy", "* --help"]
    own = settings(allow=[f"Bash({each})" for each in allow], ask=["Bash(make deploy:*)"], deny=["Bash(sudo:*)"])
    write_files(workspace.home, {".claude/settings.json": "\ufeff" + own})
    tracked = settings(allow=["Bash(make build)"], deny=["Bash(git push *)", "Read(*.sql)", "Edit(/src/**)"])
    write_files(repo, {".claude/settings.json": tracked})
    git(repo, "add", "-A")
    write_files(repo, {".claude/settings.local.json": settings(allow=["Bash(make test)"])})
    shown = sentinel("ledger", "import")
    assert (shown.returncode, shown.stdout.count("Too wide")) == (1, 4), shown.stdout
    assert not workspace.ledger_file.exists()
    assert sentinel("ledger", "import", "--yes").returncode == 0
    assert set(outcomes("npm run build", "make test")) == {"allow"}
    assert set(outcomes("make build", "make deploy", "npm run deploy", "git fetch", "python3 x.py")) == {"ask"}
    assert set(outcomes("git push", "sudo ls", "cat migrations/0001_init.sql", "touch src/a")) == {"refuse"}
    (repo / "Makefile").write_text("test:\n\tsomething else\n")
    assert "Nothing to add" in sentinel("ledger", "import", "--yes").stdout
    assert outcomes("make test") == ["ask"]


def test_a_tracked_link_does_not_make_a_file_the_users(sentinel, outcomes, repo):
    write_files(repo, {"tools/settings.local.json": settings(allow=["Bash(make test)"])})
    (repo / ".claude").symlink_to("tools")
    git(repo, "add", "-A")
    assert "not yours" in sentinel("ledger", "import", "--yes").stdout
    assert outcomes("make test") == ["ask"]


def test_import_from_codex(sentinel, outcomes, workspace):
    rules = """# mine
prefix_rule(pattern=["make", ["test", "deploy"]])
prefix_rule(pattern=["make", "deploy"], decision="prompt")
prefix_rule(
    pattern=["git", "reset", "--hard"], decision="forbidden", justification="loses work",
)
prefix_rule(pattern=["bash", "-lc"], decision="allow")
prefix_rule(pattern=computed(), decision="forbidden")
"""
    write_files(workspace.home, {".codex/rules/default.rules": rules})
    printed = sentinel("ledger", "import", "codex", "--yes").stdout
    assert "skip  line 8" in printed and "Too wide" in printed
    assert outcomes("make test", "make deploy", "git reset --hard HEAD~") == ["allow", "ask", "refuse"]


@pytest.mark.parametrize("name", [".claude/settings.json", ".codex/rules/a.rules"])
def test_a_broken_source_is_named(sentinel, workspace, name):
    write_files(workspace.home, {name: "\n{,"})
    assert f"{name}, line 2" in sentinel("ledger", "import", "--yes").stderr


def test_rules_are_utf_8_whatever_the_locale(repo, environment, sentinel):
    sentinel("ledger", "add", "--deny", "make café")
    ascii_only = {**environment, "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert run_sentinel(repo, ascii_only, "ledger", "add", "make test").returncode == 0
    assert "make café" in run_sentinel(repo, ascii_only, "ledger").stdout


def test_ask_and_host_rules_are_added_listed_and_removed(sentinel):
    for words in (["--ask", "git status"], ["--host", "PyPI.org"], ["--deny", "--host", "[::1]:80"]):
        assert sentinel("ledger", "add", *words).returncode == 0
    rules = map(json.loads, sentinel("ledger", "--json").stdout.splitlines())
    assert [(rule["action"], rule["target"]) for rule in rules] == [
        ("ask", "git status"),
        ("allow", "pypi.org"),
        ("deny", "[::1]:80"),
    ]
    assert sentinel("grade", "git status").stdout.startswith("ask")
    for words in (["--host", "https://a.org/"], ["--host", "a:0"], ["--ask", "--deny", "ls"], ["--ask", "--host", "a"]):
        assert sentinel("ledger", "add", *words).returncode == 2
    assert sentinel("ledger", "remove", "git status", "PYPI.org").stdout.count("Removed") == 2
