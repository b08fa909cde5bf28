"""What Sentinel does outside the sandbox so that git works inside it."""

import mmap
import os
import re
import shutil
import subprocess
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from sentinel_tui.sandbox.gitdirs import own_and_common

MOST_SEARCHES = 12
_TRACKING = re.compile(r"[Bb]ranch '([^'\s]+)' set up to track '([^'\s]+)'")
_MAY_TRACK = re.compile(r"\bpush\b.*\s(-[a-z]*u[a-z]*|--set-upstream)\b|\b(checkout|switch)\b")


class GitWork:
    def __init__(self, program: str | None, root: str, environment: Mapping[str, str], record: Path) -> None:
        """`record` names the files that are marked in the index, so that a crash leaves none marked for good."""
        self._root = root
        self._environment = environment
        self._record = record
        self.folders = own_and_common(f"{root}/.git")
        self._program = program if self.folders else None
        self._users: set[str] = set()
        self._answers: dict[tuple[str, ...], tuple[int, list[str]]] = {}
        self.unmark("")

    def settings(self, pattern: str) -> list[str]:
        return [each.partition("\n")[2] for each in self._list("config", "-z", "--path", "--get-regexp", pattern)]

    def steering_paths(self) -> list[str]:
        """Hooks and configuration that lie outside the git folder."""
        hooks = [os.path.join(self._root, each) for each in self.settings(r"^core\.(hookspath|fsmonitor)$")]
        included = [os.path.join(self.folders[-1], each) for each in self.settings(r"^include(if\..*)?\.path$")]
        return [path for path in map(os.path.realpath, (*hooks, *included)) if path != self._root]

    def local_remotes(self) -> list[str]:
        urls = (url.removeprefix("file://") for url in self.settings(r"^remote\..*\.(push)?url$"))
        paths = [os.path.join(self._root, url) for url in urls]
        return [folder for path in paths for folder in own_and_common(f"{path}/.git") or own_and_common(path)]

    def tracked(self, paths: Collection[str]) -> dict[str, str]:
        """The tracked files at or under `paths`, each with git's letter for its state."""
        asked = tuple(sorted(path for path in paths if path.startswith(f"{self._root}/")))
        index = f"{self.folders[0]}/index" if self.folders else ""
        if not asked or not os.path.exists(index):
            return {}
        stamp = os.stat(index).st_ctime_ns
        if self._answers.get(asked, (0,))[0] != stamp:
            self._answers[asked] = stamp, self._list("ls-files", "-z", "-t", "--", *asked)
        return {f"{self._root}/{line[2:]}": line[0] for line in self._answers[asked][1]}

    def tracked_files(self, paths: Collection[str]) -> dict[str, str]:
        """Like `tracked`, for these very paths. A search of a large index is much quicker than git's reading of it."""
        names = {path: os.fsencode(path[len(self._root) + 1 :]) for path in paths if path.startswith(f"{self._root}/")}
        if self.folders and 0 < len(names) <= MOST_SEARCHES and not any(Path(self.folders[0]).glob("sharedindex.*")):
            with (
                suppress(OSError, ValueError),
                open(f"{self.folders[0]}/index", "rb") as file,
                mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as index,
            ):
                # In this version an entry ends with its name's length, under a few flags, and the whole name.
                if index[:8] == b"DIRC\0\0\0\2":
                    endings = {path: bytes([len(name) % 256]) + name + b"\0" for path, name in names.items()}
                    return {path: "H" for path, ending in endings.items() if index.find(ending) >= 0}
        return self.tracked(paths)

    def mark(self, secrets: Collection[str], user: str) -> None:
        """Has git take the tracked ones as unchanged while `user` runs, since it cannot read them."""
        self._users.add(user)
        if plain := [path for path, state in self.tracked_files(secrets).items() if state == "H"]:
            with self._record.open("ab") as record:
                record.writelines(os.fsencode(path) + b"\0" for path in plain)
            self._run("update-index", "--skip-worktree", "--", *plain)

    def unmark(self, user: str) -> None:
        self._users.discard(user)
        if not self._users and self._record.exists():
            marked = self.tracked(os.fsdecode(self._record.read_bytes()).split("\0"))
            if not marked or self._run("update-index", "--no-skip-worktree", "--", *marked) is not None:
                self._record.unlink(missing_ok=True)

    def keep_upstream(self, command: str, output: str, scratch: Path) -> None:
        """git could not write its configuration. Records the upstream, only ever a branch of a known remote."""
        pairs = _TRACKING.findall(output)
        if not pairs and _MAY_TRACK.search(command):
            branch = (self._run("branch", "--show-current") or "").strip()
            same = self._run(
                "for-each-ref", "--points-at=HEAD", "--format=%(refname:lstrip=2)", f"refs/remotes/*/{branch}"
            )
            if branch and same and not self._run("config", f"branch.{branch}.remote"):
                pairs = [(branch, min(same.split(), key=lambda name: not name.startswith("origin/")))]
        for branch, upstream in pairs[:20]:
            remote, _, name = upstream.partition("/")
            if self._run("show-ref", "--verify", f"refs/heads/{branch}", f"refs/remotes/{upstream}") and self._run(
                "config", f"remote.{remote}.url"
            ):
                self._configure(
                    {f"branch.{branch}.remote": remote, f"branch.{branch}.merge": f"refs/heads/{name}"}, scratch
                )

    def _configure(self, values: Mapping[str, str], scratch: Path) -> None:
        # In place: git would put a new file there, which running commands would not find read-only.
        config, draft = Path(self.folders[-1], "config"), scratch / "config"
        lock = config.with_suffix(".lock")
        with suppress(OSError):
            lock.touch(exist_ok=False)
            try:
                shutil.copyfile(config, draft)
                if all(self._run("config", "--file", str(draft), *pair) is not None for pair in values.items()):
                    with config.open("r+b") as file:
                        file.write(draft.read_bytes())
                        file.truncate()
            finally:
                lock.unlink()

    def _list(self, *words: str) -> list[str]:
        return (self._run(*words) or "").split("\0")[:-1]

    def _run(self, *words: str) -> str | None:
        if not self._program:
            return None
        inert = () if words[0] == "config" else ("-c", "core.fsmonitor=false", "-c", "core.hooksPath=/dev/null")
        ran = subprocess.run(
            [self._program, "--literal-pathspecs", *inert, *words],
            cwd=self._root,
            env={**self._environment, "GIT_DIR": self.folders[0], "GIT_COMMON_DIR": self.folders[-1]},
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
        return None if ran.returncode else os.fsdecode(ran.stdout)


def exclusions(existing: str, top: str, secrets: Collection[str]) -> bytes:
    """A repository's own ignore file, with its secrets added so that `git add -A` passes over them."""
    names = (re.sub(r"[\\*?\[ ]", r"\\\g<0>", path[len(top) :]).replace("\n", "?") for path in secrets)
    return Path(existing).read_bytes() + os.fsencode("".join(f"\n{name}" for name in names) + "\n")
