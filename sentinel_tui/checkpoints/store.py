"""The bare repository that holds a history: its format, its lock and its one chain of commits.

Each checkpoint is a commit on `refs/heads/main`, with its metadata and changes as JSON in the message. A writer holds
the `lock` file, writes the objects (`prepare`), and then replaces the ref in one rename (`advance`). So a killed
process leaves either the old history or the new one.

Waiting for the disk would be most of a step's time, so that is done only now and then, by `sync`. A second ref,
`refs/heads/settled`, names the last commit known to be on the disk with all that it needs. After a power cut,
`is_torn` reads everything newer, and `fall_back` returns to that commit if any of it is damaged.

Pruning writes the oldest commit to keep into git's `shallow` file, so no id changes, and lets git free the rest.
"""

import json
import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import msgspec

from sentinel_tui.checkpoints import durable
from sentinel_tui.checkpoints.attachment_lists import still_lasting, stored_ids, with_attached
from sentinel_tui.checkpoints.chunks import Chunks
from sentinel_tui.checkpoints.disk_usage import DiskUsage
from sentinel_tui.checkpoints.durable import write_atomically
from sentinel_tui.checkpoints.objects import Objects
from sentinel_tui.checkpoints.records import Attachment, Change, Checkpoint, CheckpointMetadata, HistoryError
from sentinel_tui.checkpoints.trees import Trees
from sentinel_tui.repo.files import lock
from sentinel_tui.repo.git import run_git

FORMAT = 1
ID_LENGTH = 12
MIN_ID_LENGTH = 4
LOCK_WAIT_SECONDS = 300.0
MAX_CACHED_CHANGES = 5_000
"""Of the commits kept in memory, each of which counts as one more."""
_CONFIG = b"[core]\n\trepositoryformatversion = 0\n\tbare = true\n[gc]\n\tauto = 0\n\tpackRefs = false\n"


class Commit(NamedTuple):
    """A checkpoint as git stores it."""

    sha: bytes
    tree: bytes
    parent: bytes | None
    checkpoint: Checkpoint

    @property
    def listed(self) -> bool:
        """A commit that changes only folders, or what is covered, keeps the next diff true and is no checkpoint."""
        return self.parent is None or not self.checkpoint.is_empty or self.checkpoint.note.stands_alone


class HistoryStore:
    """Reads and writes the commits of one history."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.usage = DiskUsage(folder / "size")
        self.chunks = Chunks(folder / "chunks", self.usage)
        self.objects = Objects(folder / "objects", self.chunks, self.usage)
        self.trees = Trees(self.objects)
        self._ref = folder / "refs/heads/main"
        self._synced = folder / "refs/heads/settled"
        self._format = folder / "format"
        self._lock = folder / "lock"
        self._shallow = folder / "shallow"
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
            text = self._format.read_bytes().strip()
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
        if not self.is_writable:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        flags = os.O_RDONLY
        if self.is_writable:
            flags = os.O_RDWR | os.O_CREAT
        descriptor = os.open(self._lock, flags, 0o600)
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
            self.usage.save()
            os.close(descriptor)

    def head(self) -> Commit | None:
        sha = self._read_ref(self._ref)
        if not sha:
            return None
        return self.commit(sha)

    def commit(self, sha: bytes) -> Commit:
        return self._commits.get(sha) or self._load(sha)

    def newest_first(self) -> Iterator[Commit]:
        commit = None
        if self.exists():
            commit = self.head()
        while commit:
            yield commit
            if commit.parent is None:
                return
            commit = self.commit(commit.parent)

    def find(self, ids: Sequence[str]) -> list[Commit]:
        """The commits with these ids, newest first. An id may be cut short."""
        found: dict[str, Commit] = {}
        wanted = {text for text in ids if len(text) >= MIN_ID_LENGTH}
        by_start: dict[str, list[str]] = {}
        for text in wanted:
            by_start.setdefault(text.lower(), []).append(text)
        lengths = {len(start) for start in by_start}
        for commit in self.newest_first():
            starts = {commit.sha.hex()[:length] for length in lengths}
            for text in [text for start in starts for text in by_start.get(start, ()) if text in wanted]:
                if text in found:
                    raise HistoryError(f"Several checkpoints start with {text!r}. Give more of the id.")
                found[text] = commit
                if len(text) >= ID_LENGTH:
                    wanted.remove(text)
            if not wanted:
                break
        for text in ids:
            if text not in found:
                raise HistoryError(f"There is no checkpoint {text!r} in this folder's history.")
        return list({commit.sha: commit for commit in found.values()}.values())

    def prepare(
        self,
        tree: bytes,
        parent: Commit | None,
        note: CheckpointMetadata,
        changes: tuple[Change, ...],
        attachments: Sequence[Attachment] = (),
    ) -> Commit:
        """Writes a commit that is no part of the history until `advance`. `changes` are the tree's."""
        changes = with_attached(changes, attachments)
        note = msgspec.structs.replace(note, lasting=still_lasting(note.lasting, attachments))
        attachments = tuple(msgspec.structs.replace(each, changes=(), takes_back=()) for each in attachments)
        at = time.time()
        signature = f"Sentinel <sentinel@localhost> {int(at)} +0000"
        fields = {"at": at, "note": _plain(note), "changes": [_plain(change) for change in changes]}
        if attachments:
            fields["attachments"] = [_plain(each) for each in attachments]
        record = json.dumps(fields)  # the standard library's, since it can escape a name that is not UTF-8
        lines, parent_sha = [f"tree {tree.hex()}"], None
        if parent:
            parent_sha = parent.sha
            lines.append(f"parent {parent_sha.hex()}")
        lines += [f"author {signature}", f"committer {signature}", "", note.kind, "", record, ""]
        sha = self.objects.add(b"commit", "\n".join(lines).encode())
        self.objects.flush()
        return Commit(sha, tree, parent_sha, Checkpoint(sha.hex()[:ID_LENGTH], at, note, changes, attachments))

    def advance(self, commit: Commit) -> None:
        """Makes `commit` the latest. That outlasts a kill, but not a power cut until `sync`."""
        write_atomically(self._ref, f"{commit.sha.hex()}\n".encode(), durable=False)

    def sync_objects(self, commit: Commit) -> None:
        shas = set(self._unsynced_objects(commit, self._read_ref(self._synced)))
        self.chunks.sync(filter(self.chunks.holds, shas))
        self.objects.sync(shas)
        self.chunks.sync(stored_ids(self.chunks, self._unsynced_checkpoints(commit, self._read_ref(self._synced))))

    def sync(self) -> None:
        """Makes the history so far outlast a power cut."""
        head = self.head()
        if head and head.sha != self._read_ref(self._synced):
            self.sync_objects(head)
            durable.sync(self._ref)
            durable.sync(self._ref.parent)
            write_atomically(self._synced, f"{head.sha.hex()}\n".encode())
            durable.sync(self._synced.parent)

    def is_torn(self) -> bool:
        """Whether a power cut took part of what was written after the last `sync`."""
        synced = None
        if self.exists():
            synced = self._read_ref(self._synced)
        if synced is None:
            return False
        try:
            head = self.head()
            shas = set(self._unsynced_objects(head, synced))
            chunked = set(filter(self.chunks.holds, shas))
            self.chunks.check_chunks(chunked)
            for sha in shas - chunked:
                self.objects.read(sha)
            for id in stored_ids(self.chunks, self._unsynced_checkpoints(head, synced)):
                self.chunks.check(id)
        except HistoryError:
            return True
        return head is None

    def fall_back(self) -> None:
        """Drops the checkpoints after the last synced one. The next checkpoint stores their outcome anew."""
        synced = self._read_ref(self._synced)
        if synced:
            self.advance(self._load(synced))

    def cut_below(self, floor: Commit) -> None:
        """Forgets all before `floor`."""
        self.sync()
        write_atomically(self._shallow, f"{floor.sha.hex()}\n".encode())
        durable.sync(self.folder)
        self._read_floor()

    def free_objects(self) -> None:
        """Removes the git objects that no checkpoint needs."""
        self.git("prune")  # first, since it needs no free space
        self.git("repack", "-adnq", "--window=0", "--no-write-bitmap-index")
        self.objects.refresh()

    def git(self, *arguments: str) -> bytes:
        """Git shares the lock, so that no writer gets in beside one that outlives a killed Sentinel."""
        result = run_git(self.folder, *arguments, holding=self._held)
        if result.returncode:
            raise HistoryError(
                f"git {arguments[0]} failed in {self.folder}: {result.stderr.decode(errors='replace').strip()}. "
                "Unless the disk is full, the history is damaged. Move that folder away to start anew."
            )
        return result.stdout

    def _damaged(self, how: str) -> HistoryError:
        return HistoryError(f"The history in {self.folder} is damaged: {how}. Move that folder away to start anew.")

    def _read_floor(self) -> None:
        floor = self._read_ref(self._shallow)
        if floor != self.floor:
            self.floor, self._commits, self._cached_changes = floor, {}, 0

    def _unsynced_checkpoints(self, commit: Commit | None, synced: bytes | None) -> Iterator[Checkpoint]:
        while commit and commit.sha != synced and commit.parent:
            yield commit.checkpoint
            commit = self.commit(commit.parent)

    def _unsynced_objects(self, commit: Commit | None, synced: bytes | None) -> Iterator[bytes]:
        while commit and commit.sha != synced:
            yield commit.sha
            if commit.parent is None:  # its tree is in a pack
                break
            parent = self.commit(commit.parent)
            yield from self.trees.new_objects(parent.tree, commit.tree)
            commit = parent

    def _read_ref(self, path: Path) -> bytes | None:
        try:
            text = path.read_bytes().decode("latin-1")
        except FileNotFoundError:
            return None
        if not re.fullmatch(r"[0-9a-f]{40}\n", text):
            raise self._damaged(f"its ref {path.name} names no checkpoint")
        return bytes.fromhex(text)

    def _load(self, sha: bytes) -> Commit:
        header, _, record = self.objects.read(sha).decode().split("\n\n")
        fields = dict(line.split(" ", 1) for line in header.splitlines())
        checkpoint = msgspec.convert({**json.loads(record), "id": sha.hex()[:ID_LENGTH]}, Checkpoint)
        parent = None
        if "parent" in fields:
            parent = bytes.fromhex(fields["parent"])
        if sha == self.floor:
            parent, checkpoint = (
                None,
                Checkpoint(checkpoint.id, checkpoint.at, CheckpointMetadata("start", "Oldest kept"), ()),
            )
        if self._cached_changes > MAX_CACHED_CHANGES:
            self._commits, self._cached_changes = {}, 0
        if sha not in self._commits:
            self._cached_changes += 1 + len(checkpoint.changes)
        self._commits[sha] = Commit(sha, bytes.fromhex(fields["tree"]), parent, checkpoint)
        return self._commits[sha]

    def _create(self) -> None:
        self.folder.chmod(0o700)
        for name in ("objects", "objects/pack", "refs", "refs/heads"):
            (self.folder / name).mkdir(mode=0o700, exist_ok=True)
        write_atomically(self.folder / "HEAD", b"ref: refs/heads/main\n")
        write_atomically(self.folder / "config", _CONFIG)
        self.usage.reset(0)
        write_atomically(self._format, b"%d\n" % FORMAT)

    def _wait_for(self, descriptor: int, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            try:
                return lock(descriptor, wait=False)
            except BlockingIOError:
                time.sleep(0.005)
        raise HistoryError(f"Another Sentinel has kept the history in {self.folder} busy for too long. Try again.")


def _plain(record: CheckpointMetadata | Change | Attachment) -> dict[str, object]:
    return {name: value for name, value in msgspec.structs.asdict(record).items() if value or name == "covered"}
