import json
import os
import pty
import shutil
import subprocess

import pytest

from sentinel_tui.checkpoints.history import History
from sentinel_tui.checkpoints.records import CheckpointMetadata
from sentinel_tui.workspace.workspace import Workspace
from tests.support.command import SENTINEL, start_sentinel
from tests.support.repo import write_files


class Shell:
    def __init__(self, folder):
        self.root = folder / "tree"
        self.root.mkdir()
        self.environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "SENTINEL_HOME": str(folder / "state"),
            "LANG": "C.UTF-8",
        }

    def run(self, *words, status=0, **streams):
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, **streams}
        process = start_sentinel(self.root, self.environment, "checkpoint", *words, text=True, **streams)
        output, _ = process.communicate()
        assert process.returncode == status
        return output

    def take(self, **files):
        for name, text in files.items():
            (self.root / name).write_text(text)
        return self.run("take").removesuffix("\n")

    def files(self):
        return {path.name: path.read_text() for path in self.root.iterdir()}


@pytest.fixture
def shell(tmp_path):
    return Shell(tmp_path)


def test_undo_restore_and_redo(shell):
    ids = [shell.take(a="0", b="0"), shell.take(a="\x1b[2J"), shell.take(b="1"), shell.take()]
    assert [each["id"] for each in json.loads(shell.run("list", "--json"))] == ids
    assert "+\\x1b[2J" in shell.run("show", ids[1])
    assert "+0" in shell.run("undo", ids[1])
    assert shell.files() == {"a": "0", "b": "1"}
    shell.run("redo")
    shell.run("restore", ids[0], "--file", "b")
    assert shell.files() == {"a": "\x1b[2J", "b": "0"}


def test_an_empty_git_folder_above_does_not_widen_the_tree(shell, tmp_path):
    (tmp_path / ".git").mkdir()
    assert Workspace.find(shell.root, shell.environment).root == shell.root


def test_a_conflict_changes_nothing_until_it_is_resolved(shell):
    shell.take(a="0", b="0")
    step = shell.take(a="1", b="1")
    (shell.root / "a").write_text("mine")
    assert json.loads(shell.run("undo", step, "--json", status=1))["conflicts"][0]["path"] == "a"
    keyboard, terminal = pty.openpty()
    for typed, status, b in [(b"k\nn\n", 1, "1"), (b"k\ny\n", 0, "0")]:
        os.write(keyboard, typed)
        shell.run("undo", step, status=status, stdin=terminal, stderr=terminal)
        assert shell.files() == {"a": "mine", "b": b}
    os.close(keyboard)
    os.close(terminal)


@pytest.mark.parametrize(("words", "status"), [("undo", 2), ("undo abcdef", 1), ("show x --file /", 2), ("redo", 1)])
def test_bad_input_is_a_plain_error(shell, capfd, words, status):
    shell.run(*words.split(), status=status)
    assert capfd.readouterr().err.startswith("sentinel: ")


def test_a_session_is_undone_whole_and_other_work_stays(shell):
    shell.take(a="0", b="0")
    history = History(shell.root, Workspace.find(shell.root, shell.environment).history_folder)
    for name, text, session in [("a", "1", "s1"), ("b", "1", "s2"), ("a", "2", "s1"), ("a", "3", "s1")]:
        (shell.root / name).write_text(text)
        last = history.take(CheckpointMetadata("step", session=session), scan=True)
    history.close()
    shell.run("undo", last.id)
    (shell.root / "c").write_text("mine")
    shell.run("undo", "--session", "s", status=2)
    shell.run("undo", "--session", "s1")
    assert shell.files() == {"a": "0", "b": "1", "c": "mine"}


def test_messages_name_what_would_help(shell, capfd):
    shell.take(a="0")
    step = shell.take(a="1")
    shell.run("show", step, "--file", "nope")
    assert "did not change a file or folder named nope" in capfd.readouterr().err
    os.truncate(shell.root / "a", 33 << 20)
    for tried in ([], ["--prefer", "undo"]):
        shell.run("undo", step, *tried, status=1)
        assert capfd.readouterr().err.endswith("Nothing was changed. Try --prefer keep.\n")
    shell.root /= "inner"
    shell.root.mkdir()
    shell.run("list")
    assert "tree has a history" in capfd.readouterr().err


def steps(shell, *texts):
    history = History(shell.root, Workspace.find(shell.root, shell.environment).history_folder)
    made = []
    for files in texts:
        write_files(shell.root, files)
        made.append(history.take(CheckpointMetadata("step", session="s1"), scan=True).id)
    history.close()
    return made


@pytest.mark.parametrize("only", [[], ["--file", "a"]])
def test_a_session_is_undone_past_steps_that_were_restored(shell, only):
    start = shell.take(a="0", b="0")
    first, *_ = steps(shell, {"a": "1", "b": "1"}, {"a": "2"}, {"a": "3"})
    shell.run("restore", start if only else first, *only)
    shell.run("undo", "--session", "s1")
    assert shell.files() == {"a": "0", "b": "0"}


def test_a_read_only_state_folder_can_be_read(shell):
    shell.take(a="0")
    step = shell.take(a="1")
    state = shell.environment["SENTINEL_HOME"]
    subprocess.run(["chmod", "-R", "a-w", state], check=True)
    walls = ["bwrap", "--dev-bind", "/", "/", "--ro-bind", state, state] if os.getuid() == 0 else []
    if walls and (not shutil.which("bwrap") or subprocess.run([*walls, "true"]).returncode):
        pytest.skip("root can write anywhere, and there is no bubblewrap")

    def run(*words):
        command = [*walls, SENTINEL, "checkpoint", *words]
        return subprocess.run(command, cwd=shell.root, env=shell.environment, capture_output=True, text=True)

    assert step in run("list").stdout
    assert "+1" in run("show", step).stdout
    undone = run("undo", step)
    assert undone.returncode == 1 and "Make that writable" in undone.stderr
    assert shell.files() == {"a": "1"}
    subprocess.run(["chmod", "-R", "u+w", state], check=True)
