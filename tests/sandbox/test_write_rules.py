"""How each traced write is ruled on, in a real repository."""

import os
import subprocess

import pytest

from sentinel_tui.sandbox.write_rules import WriteJudge, WriteRules
from tests.support.repo import git, make_repo, write_files

FILES = (
    ".env .mcp.json data/a.csv out/results.csv out/a.o target/CACHEDIR.TAG target/debug/deps/app .next/page "
    "node_modules/a/index.js node_modules/a/.npmrc db/migrations/1.sql vendor/kept.go dist/kept.js tools/hook.sh"
)


@pytest.fixture
def project(repo):
    write_files(repo, dict.fromkeys(FILES.split(), "x"))
    write_files(repo, {".gitignore": "data/\nout/\ntarget/\n.next/\nnode_modules/\ndist/\n*.db\n.env\n"})
    write_files(repo, {"target/debug/deps/app": "newer than the marker"})
    git(repo, "add", "-f", "dist/kept.js")
    make_repo(repo / "inner")
    return repo


@pytest.fixture
def judge(project):
    def make(**options):
        for name in ("scope", "opened", "granted", "named", "withheld"):
            if name in options:
                options[name] = frozenset(f"{project}/{each}" for each in options[name])
        rules = WriteRules(
            root=str(project),
            git_folders=(f"{project}/.git",),
            secrets=frozenset({f"{project}/.env"}),
            protected=frozenset({f"{project}/tools/hook.sh"}),
            **options,
        )
        judge = WriteJudge(rules)

        def rule(name, pid=0):
            path = os.path.normpath(f"{project}/{name}")
            operation = "change" if os.path.lexists(path) else "create"
            return judge.rule(path, operation, is_folder=name.endswith("/"), pid=pid).action

        return rule

    return make


@pytest.fixture
def running_git(project):
    with subprocess.Popen(["git", "cat-file", "--batch"], cwd=project, stdin=subprocess.PIPE) as process:
        yield process.pid


@pytest.mark.parametrize(
    ("action", "names"),
    [
        ("pass", "../elsewhere"),
        ("save", "README.md new.py data/a.csv out/results.csv a.db vendor/kept.go db/migrations/2.sql key.pem"),
        ("record", "out/a.o target/debug/deps/app .next/page src/__pycache__/a.pyc node_modules/.cache/x .venv/bin/x"),
        ("record", "node_modules/a/node_modules/ node_modules/a/node_modules/.cache/x"),
        ("refuse", "node_modules/a/node_modules/b.js"),
        ("refuse", "node_modules/a/index.js node_modules/b/ .env .mcp.json src/.envrc .vscode/ .vscode tools/hook.sh"),
        ("refuse", ".git/HEAD .git/hooks/x inner/.git/HEAD .CLAUDE/settings.json"),
    ],
)
def test_by_default(judge, action, names):
    rule = judge()
    assert {name: rule(name) for name in names.split()} == dict.fromkeys(names.split(), action)


def test_a_marker_does_not_make_earlier_files_disposable(judge, project):
    os.utime(project / "out/results.csv", (1, 1))
    write_files(project, {"out/CACHEDIR.TAG": "", "data/CACHEDIR.TAG": "", "data/later.csv": ""})
    rule = judge()
    assert [rule("out/results.csv"), rule("data/later.csv"), rule("out/new")] == ["save", "save", "record"]


def test_a_dependency_folder_opens_to_an_install_or_by_name(judge):
    assert judge(installs=True)("node_modules/a/.npmrc") == "record"
    assert judge(named=["node_modules"])("node_modules/a/index.js") == "save"
    assert judge(granted=["node_modules"])("node_modules/a/index.js") == "save"


def test_only_git_itself_passes_protected_names_gates_and_the_scope(judge, running_git):
    rule = judge(runs_git=True, gates=(), scope=["src"])
    for name in (".mcp.json", "db/migrations/1.sql", "README.md"):
        assert [rule(name, running_git), rule(name, os.getpid())] == ["save", "refuse"]
    assert {rule(name, running_git) for name in (".git/config", ".git/hooks/x", "inner/.git/config", ".env")} == {
        "refuse"
    }
    assert rule(".git/HEAD") == "save"
    assert judge()(".mcp.json", running_git) == "refuse"


def test_gates(judge):
    rule = judge(gates=(), opened=["db/migrations/2.sql", "db"])
    refused = ("db/migrations/1.sql", "db/migrations/3.sql", "new/migrations/1.sql", ".github/workflows/a.yml")
    assert {rule(name) for name in refused} == {"refuse"}
    assert [rule("db/migrations/2.sql"), rule("db/migrations/__pycache__/a.pyc")] == ["save", "record"]


def test_a_scope_lets_temp_files_and_ignored_output_through(judge, project):
    write_files(project, {"notes.bak": "the person's"})
    rule = judge(scope=["pyproject.toml", "src"], withheld=["src/conftest.py"])
    allowed = (
        "pyproject.toml src/a.py .tmp6JUehJ sedAb12Cd pyproject.toml.8812 a.db out/a.csv tmpab12cd34/ tmpab12cd34/a"
    )
    assert {rule(name) for name in allowed.split()} == {"save"}
    refused = "README.md conftest.py test_tmp.py template.py notes.bak src/Conftest.py dist/kept.js docs/new.md"
    assert {name: rule(name) for name in refused.split()} == dict.fromkeys(refused.split(), "refuse")
