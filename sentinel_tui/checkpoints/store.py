"""The bare repository that holds a history: its format, its lock and its one chain of commits."""

import json
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import msgspec

from sentinel_tui.checkpoints.durable import sync, write_atomically
from sentinel_tui.checkpoints.objects import Objects
from sentinel_tui.checkpoints.records import Change, Checkpoint, CheckpointMetadata, HistoryError
from sentinel_tui.checkpoints.trees import Trees
from sentinel_tui.repo.files import lock
from sentinel_tui.repo.git import run_git

FORMAT = 1
ID_LENGTH = 12
LOCK_WAIT_SECONDS = 300.0
MAX_CACHED_CHANGES = 5_000
"""Of the commits kept in memory, each of which counts as one more."""
_CONFIG = b"[core]\n\trepositoryformatversion = 0\n\tbare = true\n[gc]\n\tauto = 0\n\tpackRefs = false\n"


class Commit(NamedTuple):
    sha: bytes
    tree: bytes
    parent: bytes | None
    checkpoint: Checkpoint

    @property
    def listed(self) -> bool:
        """A commit that changes only folders, or what is covered, keeps the next diff true and is no checkpoint."""
        return self.parent is None or bool(self.checkpoint.changes) or self.checkpoint.note.stands_alone


class HistoryStore:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.objects = Objects(folder / "objects")
        self.trees = Trees(self.objects)
        self._ref = folder / "refs/heads/main"
        self._settled = folder / "refs/heads/settled"
        self._commits: dict[bytes, Commit] = {}
        self._cached_changes = 0
        self._held: tuple[int, ...] = ()
        self.floor: bytes | None = None
        """The oldest commit that pruning has left."""

    @property
    def is_writable(self) -> bool:
        return os.access(self.folder, os.W_OK)

    def exists(self) -> bool:
        has_commits = self._ref.exists()  # first, since another process may be making the store
        try:
            text = (self.folder / "format").read_bytes().strip()
        except FileNotFoundError:
            if not has_commits:
                return False
            text = b""
        if not text.isdigit():
            raise self._damaged("its format file holds no number")
        if int(text) > FORMAT:
            raise HistoryError(
                f"The history in {self.folder} has format {int(text)}, from a newer Sentinel; "
                f"this one reads format {FORMAT}. Upgrade Sentinel."
            )
        return True

    @contextmanager
    def locked(self, wait_seconds: float = LOCK_WAIT_SECONDS) -> Iterator[None]:
        """Makes the store if need be, and keeps other writers out. The lock ends with its process."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor = os.open(self.folder / "lock", (os.O_RDWR | os.O_CREAT) if self.is_writable else os.O_RDONLY, 0o600)
        try:
            self._wait_for(descriptor, wait_seconds)
            if not self.exists():
                self._create()
            self.objects.refresh()
            self._read_floor()
            self._held = (descriptor,)
            yield
        finally:
            self._held = ()
            os.close(descriptor)

    def head(self) -> Commit | None:
        sha = self._read_ref(self._ref)
        if not sha:
            return None
        return self._load(sha)

    def commit(self, sha: bytes) -> Commit:
        return self._commits.get(sha) or self._load(sha)

    def newest_first(self) -> Iterator[Commit]:
        commit = None
        if self.exists():
            commit = self.head()
        while commit:
            yield commit
            commit = self.commit(commit.parent) if commit.parent else None

    def prepare(
        self, tree: bytes, parent: Commit | None, note: CheckpointMetadata, changes: tuple[Change, ...]
    ) -> Commit:
        """Writes a commit that is no part of the history until `advance`."""
        at = time.time()
        signature = f"Sentinel <sentinel@localhost> {int(at)} +0000"
        # The standard library's JSON, since it can escape a name that is not UTF-8.
        record = json.dumps({"at": at, "note": _plain(note), "changes": [_plain(change) for change in changes]})
        lines = [f"tree {tree.hex()}", *([f"parent {parent.sha.hex()}"] if parent else [])]
        lines += [f"author {signature}", f"committer {signature}", "", note.kind, "", record, ""]
        sha = self.objects.add(b"commit", "\n".join(lines).encode())
        self.objects.flush()
        return Commit(sha, tree, parent.sha if parent else None, Checkpoint(sha.hex()[:ID_LENGTH], at, note, changes))

    def advance(self, commit: Commit) -> None:
        """Enough to outlast a kill. It does not wait for the disk, which would be most of a step's time."""
        write_atomically(self._ref, f"{commit.sha.hex()}\n".encode(), durable=False)

    def sync_objects(self, commit: Commit) -> None:
        self.objects.sync(self._unsettled_objects(commit, self._read_ref(self._settled)))

    def settle(self) -> None:
        """Makes the history so far outlast a power cut."""
        head = self.head()
        if head and head.sha != self._read_ref(self._settled):
            self.sync_objects(head)
            sync(self._ref)
            sync(self._ref.parent)
            write_atomically(self._settled, f"{head.sha.hex()}\n".encode())
            sync(self._settled.parent)

    def torn(self) -> bool:
        """Whether a power cut took part of what was written after the last `settle`."""
        settled = None
        if self.exists():
            settled = self._read_ref(self._settled)
        if settled is None:
            return False
        try:
            head = self.head()
            for sha in self._unsettled_objects(head, settled):
                self.objects.read(sha)
        except HistoryError:
            return True
        return head is None

    def fall_back(self) -> None:
        """Drops the checkpoints after the last settled one. The next checkpoint stores their outcome anew."""
        if settled := self._read_ref(self._settled):
            self.advance(self._load(settled))

    def cut_below(self, floor: Commit) -> None:
        """Forgets all before `floor`, and frees the space."""
        self.settle()
        write_atomically(self.folder / "shallow", f"{floor.sha.hex()}\n".encode())
        sync(self.folder)
        self._read_floor()
        self.git("prune")  # first, since it needs no room
        self.git("repack", "-adnq", "--window=0", "--no-write-bitmap-index")
        self.objects.refresh()

    def git(self, *arguments: str) -> bytes:
        """Git shares the lock, so that no writer gets in beside one that outlives a killed Sentinel."""
        result = run_git(self.folder, *arguments, holding=self._held)
        if result.returncode:
            raise HistoryError(
                f"git {arguments[0]} failed in {self.folder}: {result.stderr.decode(errors='replace').strip()}"
            )
        return result.stdout

    def _damaged(self, how: str) -> HistoryError:
        return HistoryError(f"The history in {self.folder} is damaged: {how}. Move that folder away to start anew.")

    def _read_floor(self) -> None:
        floor = self._read_ref(self.folder / "shallow")
        if floor != self.floor:
            self.floor, self._commits, self._cached_changes = floor, {}, 0

    def _unsettled_objects(self, commit: Commit | None, settled: bytes | None) -> Iterator[bytes]:
        while commit and commit.sha != settled:
            yield commit.sha
            if commit.parent is None:  # its tree is in a pack
                break
            parent = self.commit(commit.parent)
            yield from self.trees.new_objects(parent.tree, commit.tree)
            commit = parent

    def _read_ref(self, path: Path) -> bytes | None:
        try:
            text = path.read_text("latin-1")
        except FileNotFoundError:
            return None
        if not re.fullmatch(r"[0-9a-f]{40}\n", text):
            raise self._damaged(f"its ref {path.name} names no checkpoint")
        return bytes.fromhex(text)

    def _load(self, sha: bytes) -> Commit:
        header, _, record = self.objects.read(sha).decode().split("\n\n")
        fields = dict(line.split(" ", 1) for line in header.splitlines())
        checkpoint = msgspec.convert({**json.loads(record), "id": sha.hex()[:ID_LENGTH]}, Checkpoint)
        parent = bytes.fromhex(fields["parent"]) if "parent" in fields else None
        if sha == self.floor:
            parent, checkpoint = (
                None,
                Checkpoint(checkpoint.id, checkpoint.at, CheckpointMetadata("start", "Oldest kept"), ()),
            )
        if self._cached_changes > MAX_CACHED_CHANGES:
            self._commits, self._cached_changes = {}, 0
        self._cached_changes += 0 if sha in self._commits else 1 + len(checkpoint.changes)
        self._commits[sha] = Commit(sha, bytes.fromhex(fields["tree"]), parent, checkpoint)
        return self._commits[sha]

    def _create(self) -> None:
        self.folder.chmod(0o700)
        for name in ("objects", "objects/pack", "refs", "refs/heads"):
            (self.folder / name).mkdir(mode=0o700, exist_ok=True)
        write_atomically(self.folder / "HEAD", b"ref: refs/heads/main\n")
        write_atomically(self.folder / "config", _CONFIG)
        write_atomically(self.folder / "format", b"%d\n" % FORMAT)

    def _wait_for(self, descriptor: int, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            try:
                return lock(descriptor, wait=False)
            except BlockingIOError:
                time.sleep(0.005)
        raise HistoryError(f"Another Sentinel has kept the history in {self.folder} busy for too long. Try again.")


def _plain(record: CheckpointMetadata | Change) -> dict[str, object]:
    return {name: value for name, value in msgspec.structs.asdict(record).items() if value or name == "covered"}
