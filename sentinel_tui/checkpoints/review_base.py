"""Compares the tree with the commit at which the branch left a git ref, and credits each line from the history."""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

from sentinel_tui.checkpoints import line_history
from sentinel_tui.checkpoints.file_history import FileState, Version, text_of, untracked
from sentinel_tui.checkpoints.git_conversion import LineEndings, lfs_pointer
from sentinel_tui.checkpoints.git_repository import GitRepository
from sentinel_tui.checkpoints.line_diff import differences, split_lines
from sentinel_tui.checkpoints.line_history import Lines, TrackedLine
from sentinel_tui.checkpoints.records import HistoryError, object_id
from sentinel_tui.checkpoints.similar_files import pair_similar
from sentinel_tui.checkpoints.store import HistoryStore
from sentinel_tui.checkpoints.trees import Entry, join
from sentinel_tui.repo.git import own_git_folder, run_git

BEFORE_HISTORY = "earlier"
"""Stands for the checkpoint of a change that the history did not see."""


class Base:
    """The files that differ between that commit and a stored tree."""

    def __init__(self, root: Path, store: HistoryStore, ref: str, tree: bytes) -> None:
        self._store = store
        self._git_folder = own_git_folder(root / ".git")
        if not os.path.isdir(self._git_folder):
            raise HistoryError(f"{root} is not a git repository, so it has no base to compare with.")
        committed = dict(committed_entries(GitRepository.at(root / ".git"), self._start(ref)))
        self._submodules = {path for path, entry in committed.items() if entry.kind == "folder"}
        old = {path: entry for path, entry in committed.items() if path not in self._submodules}
        new = dict(self._stored("", Entry("folder", tree)))
        self.files: dict[str, tuple[Version, Entry | None]] = {}
        for path in old.keys() | new.keys():
            was, now = old.get(path), new.get(path)
            if was and now and (was.mode ^ now.mode) & 0o100 == 0:
                was = was._replace(mode=now.mode)  # git records no more of a mode than that
            is_left_out = (now and now.private and not was) or store.trees.uncovered(tree, path)
            if not is_left_out and (was and was[:3]) != (now and now[:3]):
                self.files[path] = Version(BEFORE_HISTORY, path, was), now
        self._blobs = self._read_blobs({was.entry.sha for was, _ in self.files.values() if was.entry})
        self._convert(LineEndings(root, self._git_folder, self.files))
        self._pair_renames()

    def read(self, sha: bytes) -> bytes:
        if sha in self._blobs:
            return self._blobs[sha]
        return self._store.objects.read(sha)

    def state(self, path: str, known: FileState | None) -> FileState:
        """`known` is what the history says of the file, if it saw it change."""
        was, entry = self.files[path]
        if known and known.earlier:
            was = was._replace(checkpoint=known.earlier[-1].checkpoint)
        old = text_of(self._store, was.entry, self.read)
        lines = known.lines if known else untracked(text_of(self._store, entry, self.read))
        if old is None or lines is None:
            return FileState(path, entry, None, (was,))
        return FileState(path, entry, _credited(split_lines(old), lines), (was,))

    def _git(self, *arguments: str, stdin: bytes = b"") -> bytes:
        return run_git(self._git_folder, *arguments, stdin=stdin).stdout

    def _start(self, ref: str) -> str:
        commit = b""
        if ref.isprintable():
            commit = self._git("rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}").strip()
        if not commit:
            raise HistoryError(f"Git knows no branch, tag or commit {ref!r} in this repository.")
        return (self._git("merge-base", commit.decode(), "HEAD").strip() or commit).decode()

    def _stored(self, folder: str, entry: Entry) -> Iterator[tuple[str, Entry]]:
        for name, child in self._store.trees.children(entry).items():
            path = join(folder, name)
            if child.kind in ("file", "link"):
                yield path, child
            elif path not in self._submodules:
                yield from self._stored(path, child)

    def _convert(self, endings: LineEndings) -> None:
        """Makes each committed file what a checkout would, and drops those that then do not differ."""
        for path, (was, now) in list(self.files.items()):
            if was.entry is None:
                continue
            blob, text = self._blobs[was.entry.sha], text_of(self._store, now, self.read)
            is_file = was.entry.kind == "file"
            pointer = lfs_pointer(blob) if is_file else None
            if pointer and not lfs_pointer(text or b""):
                entry = Entry("uncovered", was.entry.sha)  # so that no revert puts the pointer in the file's place
                if now and self._is_pointed_at(now, *pointer):
                    entry = now._replace(mode=was.entry.mode)
            else:
                data = endings.checked_out(path, blob, text) if is_file else blob
                entry = was.entry._replace(sha=object_id(b"blob", data))  # Git's own id may be SHA-256.
                self._blobs[entry.sha] = data
                if now and is_file and data == text:
                    entry = now._replace(mode=was.entry.mode)
            if now and entry[:3] == now[:3]:
                del self.files[path]
            else:
                self.files[path] = was._replace(entry=entry), now

    def _is_pointed_at(self, entry: Entry, digest: str, size: int) -> bool:
        objects = self._store.objects
        if entry.kind != "file" or (entry.is_chunked and objects.size(entry.sha) != size):
            return False
        return hashlib.sha256(objects.read(entry.sha)).hexdigest() == digest

    def _pair_renames(self) -> None:
        deleted = {was.entry[:3]: was for was, now in self.files.values() if was.entry and now is None}
        for path, (was, now) in sorted(self.files.items()):
            if now and was.entry is None and (source := deleted.pop(now[:3], None)):
                self.files[path] = source, now
                del self.files[source.path]
        gone = {path: was.entry for path, (was, now) in self.files.items() if was.entry and now is None}
        added = {path: now for path, (was, now) in self.files.items() if now and was.entry is None}
        for path, old in pair_similar(gone, added, self.read).items():
            self.files[path] = self.files.pop(old)[0], added[path]

    def _read_blobs(self, shas: set[bytes]) -> dict[bytes, bytes]:
        output = self._git("cat-file", "--batch", stdin="".join(f"{sha.hex()}\n" for sha in shas).encode())
        blobs, start = {}, 0
        while start < len(output):
            end = output.index(b"\n", start)
            sha, *facts = output[start:end].decode().split()
            if facts == ["missing"]:
                raise HistoryError(f"Git lacks the object {sha[:12]} of that commit. Fetch it first.")
            start = end + int(facts[1]) + 2
            blobs[bytes.fromhex(sha)] = output[end + 1 : start - 1]
        return blobs


def committed_entries(repository: GitRepository, commit: str) -> Iterator[tuple[str, Entry]]:
    """By path, with git's own ids. A submodule is a folder."""
    for row in repository.run("ls-tree", "-rz", "--full-tree", commit).split("\0")[:-1]:
        facts, _, path = row.partition("\t")
        mode, kind, id = facts.split()
        if kind != "blob":
            yield path, Entry("folder")
        elif mode == "120000":
            yield path, Entry("link", bytes.fromhex(id))
        else:
            yield path, Entry("file", bytes.fromhex(id), int(mode, 8) & 0o777)


def _credited(old: list[bytes], known: Lines) -> Lines:
    """The lines of a diff from `old` to the present file. Only those that differ have authors."""
    places = line_history.present(known)
    texts = [known[index].text for index in places]
    result: Lines = []
    done = 0
    for olds, news in differences(old, texts):
        result += map(TrackedLine, texts[done : news.start])
        start = places[news.start - 1] + 1 if news.start else 0
        stop = places[news.stop] if news.stop < len(places) else len(known)
        added = [_with_author(known[places[index]], olds.start) for index in news]
        removed = {line.text: line for line in reversed(known[start:stop]) if line.removed_by}
        for index in olds:
            line = removed.get(old[index]) or TrackedLine(old[index], removed_by=BEFORE_HISTORY, removed_at=index)
            if added and all(each.added_by != line.removed_by for each in (added[0], added[-1])):
                line = line._replace(removed_by=added[0].added_by)
            result.append(TrackedLine(line.text, removed_by=line.removed_by, removed_at=line.removed_at))
        result += added
        done = news.stop
    return result + list(map(TrackedLine, texts[done:]))


def _with_author(line: TrackedLine, place: int) -> TrackedLine:
    if line.added_by:
        return TrackedLine(line.text, line.added_by, line.added_at)
    return TrackedLine(line.text, BEFORE_HISTORY, place)
