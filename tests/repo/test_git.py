import pytest

from sentinel_tui.checkpoints.history import History
from sentinel_tui.checkpoints.records import CheckpointMetadata, HistoryError
from sentinel_tui.repo.git import run_git
from sentinel_tui.repo.git_index import index_of
from sentinel_tui.repo.gitignore import is_ignored
from sentinel_tui.repo.secret_files import tracked_secrets
from tests.support.repo import git, write_files


@pytest.mark.parametrize("option", ["--index-version=2", "--index-version=4", "--split-index"])
def test_every_form_of_index_is_read(repo, option):
    write_files(repo, {"src/a\tb/.env": "", "src/app.env": ""})
    (repo / "link").symlink_to("src")
    assert not tracked_secrets(str(repo))
    git(repo, "add", "-A")
    git(repo, "update-index", option)
    index = index_of(str(repo))
    assert tracked_secrets(str(repo)) == [f"{repo}/src/a\tb/.env", f"{repo}/src/app.env"]
    assert index.links == ("link",)
    assert index.tracks("src") and not index.tracks("sr")


def test_a_git_that_a_command_could_have_planted_is_not_run(repo, environment):
    write_files(repo, {".venv/bin/git": "#!/bin/sh\necho planted\n"})
    (repo / ".venv/bin/git").chmod(0o755)
    environment["PATH"] = f"{repo}/.venv/bin:{environment['PATH']}"
    assert run_git(repo / ".git", "version", environment=environment).stdout.startswith(b"git version")


def test_ignore_files_stack_as_in_git(repo, tmp_path, monkeypatch):
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    home = tmp_path / "home"
    write_files(home, {".config/git/ignore": "*.a\n*.b\n"})
    write_files(
        repo, {".git/info/exclude": "!*.b\n*.c\n*.d\n", ".gitignore": "!*.d\nlogs/\n*.md\n", "src/.gitignore": "!*.a\n"}
    )
    names = ("x.a", "x.b", "x.c", "x.d", "src/x.a", "logs/x", "README.md")
    assert [name for name in names if is_ignored(f"{repo}/{name}", str(repo), str(home))] == ["x.a", "x.c", "logs/x"]


def test_an_error_does_not_let_a_step_hide_files(repo, tmp_path):
    history = History(repo, tmp_path / "store")
    first = history.take(CheckpointMetadata("start"))
    write_files(repo, {".git/info/exclude": "hidden/\n"})
    with pytest.raises(HistoryError):
        history.plan_undo([first.id])
    write_files(repo, {"hidden/work.py": "x\n"})
    assert [change.path for change in history.take(CheckpointMetadata("step")).changes] == ["hidden/work.py"]
    history.close()
