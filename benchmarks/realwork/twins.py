"""Sets a project up once, and gives each run its own copy: a clone, a remote and a home folder."""

import os
import re
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

KEPT_VARIABLES = ("PATH", "RUSTUP_HOME", "PYENV_ROOT", "JAVA_HOME")
GIT_SETTINGS = "[user]\nname = A Developer\nemail = developer@example.com\n"
_MOVE_LOCKED_ADDRESSES = r'sed -i -E "s#https://[^ ]*/simple#$INDEXES/simple#; s#https://[^ ]*/#$INDEXES/pypi/#"'
DEFAULT_SETUP = {
    "uv.lock": f"{_MOVE_LOCKED_ADDRESSES} uv.lock && uv sync",
    "requirements.txt": "python3 -m venv venv && venv/bin/pip install -r requirements.txt",
    "pnpm-lock.yaml": "pnpm install --frozen-lockfile",
    "go.mod": "go vet ./... && go test -run '^$' ./...",
    ".pre-commit-config.yaml": """GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0="url.$INDEX_FOLDER/git/.insteadOf" \
        GIT_CONFIG_VALUE_0=https:// uv run pre-commit install-hooks""",
}
"""For a task with no `setup`: the command to run where the project has each file."""
_DATE_AND_TIME = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d")


class Twins:
    """Every run has the same paths, since virtual environments and build folders record theirs."""

    def __init__(self, folder, temp_prefix):
        self._folder = folder
        self._temp_prefix = temp_prefix
        self._live = folder / "live"
        self.repo = self._live / "repo"
        self.home = self._live / "home"
        self._remote = self._live / "remote.git"
        self.environment = {name: os.environ[name] for name in KEPT_VARIABLES if name in os.environ}
        self.environment |= {"HOME": str(self.home), "LANG": "C.UTF-8", "TERM": "xterm-256color"}
        # The JVM takes its home folder from the user database.
        self.environment["MAVEN_OPTS"] = f"-Duser.home={self.home}"

    def set_up(self, task, clone, indexes):
        """Leaves the commit's parent checked out and pushed as `main`, with its dependencies installed."""
        self.repo.mkdir(parents=True)
        caches = indexes.folder / "homes" / task.name
        if caches.exists():
            shutil.copytree(caches, self.home, symlinks=True)
        for name, text in (indexes.settings() | {".gitconfig": GIT_SETTINGS}).items():
            (self.home / name).parent.mkdir(parents=True, exist_ok=True)
            (self.home / name).write_text(text)
        parent = self._git("-C", clone, "rev-parse", f"{task.commit}^").strip()
        self._git("init", "-q", "-b", "main")
        self._git("pull", "-q", clone, parent)
        self._install(task, indexes)
        if self._git("status", "--porcelain"):
            self._git("add", "-A")
            self._git("commit", "-q", "--no-verify", "-m", "Use the local indexes")
        self._git("clone", "-q", "--bare", "--no-hardlinks", ".", self._remote)
        self._git("remote", "add", "origin", self._remote)
        self._git("fetch", "-q", "origin")
        self._git("branch", "-q", "-u", "origin/main")
        self._base = self._git("rev-parse", "HEAD").strip()
        self._live.rename(self._folder / "ready")

    @contextmanager
    def fresh_copy(self, name):
        """Afterwards the copy is kept under `name`."""
        subprocess.run(["cp", "-a", self._folder / "ready", self._live], check=True)
        self._git("update-index", "-q", "--refresh")
        try:
            yield
        finally:
            self._live.rename(self._folder / name)
            subprocess.run(["rm", "-rf", *Path("/tmp").glob(f"{self._temp_prefix}*")], check=True)

    def result(self):
        """What the work left: each change to the files, HEAD and the remote's branches, and what is checked out."""
        found = {"branch": self._git("status", "-sb").partition("\n")[0], "stashes": self._git("stash", "list")}
        found |= self._changes("HEAD", "diff", self._base, "HEAD")
        for branch in self._git("-C", self._remote, "branch", "--format=%(refname:short)").split():
            found |= self._changes(f"pushed {branch}", "-C", self._remote, "diff", self._base, branch)
        self._git("add", "-A")
        return found | self._changes("file", "diff", "--cached", self._base)

    def _changes(self, place, *diff):
        patches = re.split(r"^diff --git a/", self._git(*diff, "--binary", "--no-renames"), flags=re.MULTILINE)
        changes = {}
        for patch in patches[1:]:
            # Generated files, such as migrations, say when they were made.
            text = _DATE_AND_TIME.sub("", re.sub(r"^index .*", "", patch, flags=re.MULTILINE))
            changes[f"{place}: {patch.partition(' b/')[0]}"] = text
        return changes

    def _install(self, task, indexes):
        commands = task.setup
        if commands is None:
            commands = [command for name, command in DEFAULT_SETUP.items() if (self.repo / name).exists()]
        environment = self.environment | {"INDEXES": indexes.url, "INDEX_FOLDER": str(indexes.folder)}
        for command in commands:
            self._run(["bash", "-c", command], environment)

    def _git(self, *words):
        return self._run(["git", *words], self.environment)

    def _run(self, words, environment):
        done = subprocess.run(words, cwd=self.repo, env=environment, capture_output=True, text=True, errors="replace")
        if done.returncode:
            raise ValueError(f"{' '.join(map(str, words))} failed:\n{(done.stdout + done.stderr)[-2000:]}")
        return done.stdout
