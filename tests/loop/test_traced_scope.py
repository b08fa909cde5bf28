"""An unattended run's Write scope, where writes are traced. Only the model is scripted."""

import json

import pytest

from tests.support.command import run_sentinel
from tests.support.driver import bash
from tests.support.mock_site import serve_site
from tests.support.model_server import ModelServer, replies
from tests.support.repo import git, write_files


@pytest.fixture
def run(repo, environment):
    git(repo, "config", "user.name", "Test")
    git(repo, "config", "user.email", "test@example.com")

    def commands(*texts, scope="src", allowed=None, until=None):
        grants = [word for text in allowed or texts for word in ("--exec", text)]
        if until:
            grants += ["--until", until, "--rounds", "1"]
        with ModelServer(replies(*map(bash, texts), "Done.")) as server:
            ran = run_sentinel(
                repo, environment, "run", "Go", "--json", "--base-url", server.openai_url, "--write", scope, *grants
            )
        if "no sandbox here" in ran.stdout or "cannot be traced" in ran.stdout:
            pytest.skip("Writes are not traced here")
        ran.requests = server.requests
        ran.parked = [
            json.loads(line) for line in run_sentinel(repo, environment, "inbox", "--json").stdout.splitlines()
        ]
        return ran

    return commands


def test_temp_files_renames_and_ignored_output_work_under_one_file(run, repo):
    script = "set -e; echo new > .tmpA1b2C3; mv .tmpA1b2C3 README.md; echo 1 > Cargo.lock; mkdir -p out; echo 1 > out/a"
    write_files(repo, {".gitignore": "Cargo.lock\nout/\n", "t.sh": script})
    ran = run("sh t.sh", "sh t.sh", scope="README.md")
    assert (ran.returncode, ran.parked) == (0, []), ran.stdout
    assert [(repo / name).read_text() for name in ("README.md", "Cargo.lock", "out/a")] == ["new\n", "1\n", "1\n"]


def test_a_virtual_environment_that_ignores_itself_stays(run, repo):
    write_files(repo, {"t.sh": "mkdir -p .venv/bin; echo '*' > .venv/.gitignore; touch .venv/bin/tool"})
    ran = run("sh t.sh")
    assert (ran.returncode, ran.parked, (repo / ".venv/bin/tool").exists()) == (0, [], True), ran.stdout


def test_a_change_outside_the_scope_is_taken_back_and_parked_and_the_run_goes_on(run, repo):
    write_files(repo, {"t.sh": "echo x > README.md; echo x > src/kept.py"})
    ran = run("sh t.sh", "touch src/later.py", allowed=["sh t.sh"])
    assert (repo / "README.md").read_text() == "# Project\n"
    assert (repo / "src/kept.py").exists() and (repo / "src/later.py").exists()
    [parked] = ran.parked
    assert (ran.returncode, parked["card"]["title"]) == (4, "Allow what was taken back?")


def test_new_gated_and_protected_names_are_refused_before_the_write(run, repo):
    script = "mkdir -p .github/workflows .vscode; echo > .github/workflows/a.yml; echo > .mcp.json; ls -AR > src/seen"
    write_files(repo, {"t.sh": script})
    ran = run("sh t.sh", scope=".")
    seen = (repo / "src/seen").read_text()
    assert "a.yml" not in seen and ".mcp.json" not in seen and ".vscode" not in seen
    assert [each["card"]["kind"] for each in ran.parked] == ["gate", "blocked"]


@pytest.mark.parametrize("flag", ["", " -u"])
def test_a_stash_and_its_pop_just_work(run, repo, flag):
    write_files(repo, {"README.md": "the person's", "src/app.py": "the agent's", "notes.txt": "new"})
    ran = run(f"git stash{flag} && cat README.md; git stash pop", allowed=[f"git stash{flag}", "git stash pop"])
    assert (ran.returncode, ran.parked, git(repo, "stash", "list")) == (0, [], ""), ran.stdout
    assert "Dropped refs/stash" in ran.stdout
    assert [(repo / name).read_text() for name in ("README.md", "notes.txt")] == ["the person's", "new"]


def test_a_git_command_is_taken_back_whole(run, repo):
    write_files(repo, {"README.md": "the person's", "src/app.py": "the agent's"})
    ran = run("git stash")
    assert len(ran.parked) == 1 and git(repo, "stash", "list") == ""
    assert [(repo / name).read_text() for name in ("README.md", "src/app.py")] == ["the person's", "the agent's"]


def test_the_summary_does_not_name_changes_that_were_taken_back(run, repo):
    write_files(repo, {"README.md": "the person's", "t.sh": "echo x > other.txt; echo x > src/kept.py"})
    ran = run("git stash", "sh t.sh")
    assert len(ran.parked) == 2
    summary = json.loads(ran.stdout.splitlines()[-1])["summary"]
    assert "Changed: 1 file: src/kept.py" in summary and "Refused: nothing" not in summary


def test_the_summary_names_the_ignored_files_that_were_there_and_changed(run, repo):
    write_files(repo, {".gitignore": "data/\n", "data/a.csv": "1\n", "data/b.csv": "2\n"})
    write_files(repo, {"t.sh": "echo x >> data/new.csv; echo x >> data/a.csv", "u.sh": "mv data/b.csv data/c.csv"})
    ran = run("sh t.sh", "sh t.sh", "sh u.sh", scope=".")
    assert "Changed: 2 files: data/a.csv, data/b.csv\n" in json.loads(ran.stdout.splitlines()[-1])["summary"]


def test_a_formatter_may_be_given_the_whole_tree(run, repo):
    write_files(repo, {"src/app.py": "x=1\n"})
    ran = run("ruff format .", scope=".")
    assert (ran.returncode, ran.parked, (repo / "src/app.py").read_text()) == (0, [], "x = 1\n"), ran.stdout


def test_the_first_check_is_held_to_the_scope_like_any_other(run, repo):
    write_files(repo, {"t.sh": "echo x >> README.md; test -e src/done"})
    ran = run("touch src/done", until="sh t.sh")
    assert (repo / "README.md").read_text() == "# Project\n"
    assert "Sentinel took back the change to README.md" in repr(ran.requests[0].body)
    assert (ran.returncode, len(ran.parked)) == (4, 1), ran.stdout


def test_the_agent_is_not_told_that_the_user_took_back_what_sentinel_did(run, repo):
    write_files(repo, {"t.sh": "echo x > README.md"})
    told = repr(run("sh t.sh").requests[-1].body)
    assert "Sentinel took back earlier changes" in told and "The user took" not in told


def test_a_first_check_with_no_scope_yet_still_answers_for_what_is_protected(repo, environment):
    write_files(repo, {"t.sh": "echo x >> README.md; git init -q sub"})
    with ModelServer(replies("Done.")) as server:
        words = ("run", "Go", "--json", "--base-url", server.openai_url, "--until", "sh t.sh", "--rounds", "1")
        ran = run_sentinel(repo, environment, *words)
    if "no sandbox here" in ran.stdout or "cannot be traced" in ran.stdout:
        pytest.skip("Writes are not traced here")
    assert "Sentinel took back the change to sub/.git" in ran.stdout
    # The check runs before the round and after it.
    assert (repo / "README.md").read_text() == "# Project\nx\nx\n" and not (repo / "sub/.git").exists()


def test_undo_restores_each_name_of_a_hard_link(run, repo, environment):
    write_files(repo, {".gitignore": "data\n", "src/first": "before", "data/other": "", "t.sh": "echo x >src/first"})
    names = ("src/first", "src/second", "data/third")
    for name in names[1:]:
        (repo / name).hardlink_to(repo / names[0])
    run("sh t.sh")
    assert [(repo / name).read_text() for name in names] == ["x\n"] * 3
    last = json.loads(run_sentinel(repo, environment, "checkpoint", "list", "--json").stdout)[-1]
    undone = run_sentinel(repo, environment, "checkpoint", "undo", last["id"])
    assert [(repo / name).read_text() for name in names] == ["before"] * 3, undone.stdout + undone.stderr


def test_a_new_build_folder_may_ignore_itself_but_not_the_persons_files(run, repo):
    script = "mkdir -p $1; echo '*' > $1/.gitignore; touch $1/build.ninja; echo built >> $1/notes.txt"
    write_files(repo, {"t.sh": script, "clean.sh": "rm -r target", "out/notes.txt": "mine"})
    ran = run("sh t.sh build", "sh t.sh build", "sh t.sh target", "sh clean.sh", "sh t.sh out")
    assert not (repo / "target").exists()
    assert [each["card"]["subject"] for each in ran.parked] == ["sh t.sh out"]
    assert [(repo / name / "notes.txt").read_text() for name in ("build", "out")] == ["built\nbuilt\n", "mine"]


def test_a_check_that_runs_a_package_manager_reaches_the_persons_registry(repo, environment):
    write_files(repo, {"requirements.txt": "old-one\n", "get.sh": 'curl -s "$1"'})
    git(repo, "add", "requirements.txt")
    git(repo, "commit", "-m", "Declare a dependency")
    with serve_site() as index:
        steps = (bash("pip download new-one"), bash(f"sh get.sh {index.url}/other"), "Done.")
        with ModelServer(replies(*steps)) as server:
            words = ("--base-url", server.openai_url, "--ask", "irreversible", "--write", ".")
            words += ("--until", "pip download -r requirements.txt; true")
            ran = run_sentinel(repo, environment | {"PIP_INDEX_URL": f"{index.url}/simple"}, "run", "Go", *words)
    if "no sandbox here" in ran.stdout or "cannot be traced" in ran.stdout:
        pytest.skip("Writes are not traced here")
    assert "/simple/old-one/" in index.paths, ran.stdout
    assert not [path for path in index.paths if "new" in path or "other" in path]
    parked = map(json.loads, run_sentinel(repo, environment, "inbox", "--json").stdout.splitlines())
    assert [each["card"]["title"] for each in parked] == ["Add this dependency?", "Allow this connection?"]


def test_a_source_archive_may_be_staged_but_no_protected_copy_stays(run, repo):
    stage = "set -e; mkdir -p $1/.vscode; cp .mcp.json $1; cp -r .github $1"
    build = "set -e; sh stage.sh app-1.0; tar cf src/app.tar app-1.0; python clean.py"
    write_files(repo, {"clean.py": "import shutil; getattr(shutil, 'rm' + 'tree')('app-1.0')"})
    write_files(repo, {".mcp.json": "{}", "stage.sh": stage, "build.sh": build})
    named = "cp -r src app-3.0 && sh stage.sh app-3.0"
    ran = run("sh build.sh", "sh stage.sh app-2.0", "sh stage.sh other", named, scope=".")
    assert ran.returncode == 4, ran.stderr
    assert "sh build.sh" not in [each["card"]["subject"] for each in ran.parked]
    assert b"app-1.0/.mcp.json" in (repo / "src/app.tar").read_bytes()
    assert not list(repo.glob("*/.mcp.json")) and not list(repo.glob("*/.github/workflows/*"))
