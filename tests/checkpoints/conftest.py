import os
import stat
import subprocess

import pytest

from sentinel_tui.checkpoints.history import History
from sentinel_tui.checkpoints.records import CheckpointMetadata


class Project:
    """A real folder with its history."""

    def __init__(self, folder):
        self.root = folder / "project"
        self.store = folder / "store"
        self.root.mkdir(parents=True)
        self.history = History(self.root, self.store)

    def git(self, *arguments, cwd="."):
        environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
        command = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", *map(str, arguments)]
        return subprocess.run(command, cwd=self.root / cwd, env=environment, check=True, capture_output=True).stdout

    def write(self, files):
        for name, data in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data if isinstance(data, bytes) else data.encode())

    def read(self, name):
        return (self.root / name).read_bytes().decode()

    def commit(self, files):
        self.write(files)
        if not (self.root / ".git").exists():
            self.git("init", "-q")
        self.git("add", "-f", "--", *files)
        self.git("commit", "-qm", "Add files")

    def start(self, files=None):
        self.write(files or {})
        return self.history.take(CheckpointMetadata("start"))

    def step(self, files=None, **note):
        self.write(files or {})
        return self.history.take(CheckpointMetadata("step", **note))

    def plan(self, *checkpoints):
        return self.history.plan_undo([checkpoint.id for checkpoint in checkpoints], CheckpointMetadata("undo"))

    def undo(self, *checkpoints):
        return self.history.apply(self.plan(*checkpoints))

    def reopen(self):
        self.history.close()
        self.history = History(self.root, self.store)

    def state(self, folder="."):
        """Every path under the folder, with its mode and its bytes."""
        found = {}
        for parent, folders, files in os.walk(self.root / folder):
            for name in folders + files:
                path = os.path.join(parent, name)
                mode = os.lstat(path).st_mode
                data = os.readlink(path) if stat.S_ISLNK(mode) else None
                if stat.S_ISREG(mode):
                    with open(path, "rb") as file:
                        data = file.read()
                found[os.path.relpath(path, self.root)] = (mode, data)
        return found

    def object_file(self, data):
        name = subprocess.run(["git", "hash-object", "--stdin"], input=data, capture_output=True).stdout.decode()
        return self.store / "objects" / name[:2] / name[2:40]


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    made = Project(tmp_path)
    yield made
    made.history.close()
