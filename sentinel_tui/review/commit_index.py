"""Builds the index that a commit of chosen hunks is made from, and brings the person's own up to date afterwards."""

import asyncio
import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

from sentinel_tui.checkpoints.diffs import is_binary
from sentinel_tui.checkpoints.git_repository import GitRepository
from sentinel_tui.checkpoints.hunks import ChangedFile, Hunk
from sentinel_tui.errors import SessionError
from sentinel_tui.repo.git import own_git_folder, run_git
from sentinel_tui.repo.plain_files import read_plain_file
from sentinel_tui.review.commit_lines import Overlap, apply_change, without_hunks
from sentinel_tui.workspace.contained_git import ContainedGit

_PLAIN_MODES = ("100644", "100755")


class Entry(NamedTuple):
    mode: str
    id: str


class Correction(NamedTuple):
    """What a hook did to a chosen file before it refused the commit."""

    path: str
    before: bytes
    after: bytes


class ChosenFile(NamedTuple):
    """A file, with the hunks of it that go into the commit."""

    file: ChangedFile
    hunks: Sequence[Hunk]
    content: bytes | None
    """As it stood in the review."""
    corrections: Sequence[Correction] = ()
    halfway: Sequence[bytes | None] = ()
    """What it held between the chosen changes, if it has no others. `content` replaces any of these."""

    @property
    def is_whole(self) -> bool:
        """It has no lines to choose from, so git reads it from the tree."""
        return any(each.kind == "file" for each in self.hunks)

    @property
    def has_lines(self) -> bool:
        return not self.is_whole and self.content is not None and any(each.lines for each in self.hunks)


class CommitIndex:
    """All that may start a filter runs contained. Only stored objects are read and written from here."""

    def __init__(self, git: ContainedGit, root: Path) -> None:
        self._git = git
        self._git_folder = own_git_folder(root / ".git")
        self._repository = GitRepository.at(root / ".git")
        self._file = git.scratch / "index"
        self.variables = {"GIT_INDEX_FILE": str(self._file)}
        """With these, git and the hooks see the chosen changes as the staged ones."""

    def entries(self, tree: str) -> dict[str, Entry]:
        """The files of a commit or tree. None for ''."""
        if not tree:
            return {}
        rows = (row.partition("\t") for row in self._repository.run("ls-tree", "-r", "-z", tree).split("\0")[:-1])
        return {path: Entry(fields.split()[0], fields.split()[2]) for fields, _, path in rows}

    async def build(self, head: str, chosen: Sequence[ChosenFile]) -> str:
        """Returns the id of the tree that holds `head` and the chosen hunks."""
        command = self._git.command
        committed = await asyncio.to_thread(self.entries, head)
        ids = await self._store_filtered([each for each in chosen if each.has_lines])
        updates: dict[str, Entry | None] = {}
        for each in chosen:
            if each.file.old_path:
                updates.setdefault(each.file.old_path, None)
            if not each.is_whole:
                updates[each.file.path] = await asyncio.to_thread(self._entry, each, committed, ids)
        steps = [command("read-tree", "--empty")]
        if head:
            # A copy keeps what git knows of the unchanged files, and which ones are not checked out.
            own = f"{self._git_folder}/index"
            copy = f"if [ -f {shlex.quote(own)} ]; then {shlex.join(['cp', '-p', own, str(self._file)])}; fi"
            steps = [copy, command("read-tree", "--reset", "-i", head)]
        steps.append(self._update(updates))
        whole = b"".join(os.fsencode(each.file.path) + b"\0" for each in chosen if each.is_whole)
        steps.append(self._with_input(whole, "update-index", "--add", "--remove", "--replace", "-z", "--stdin"))
        steps.append(f"{{ {command('update-index', '-q', '--refresh')} || true; }}")
        [tree] = await self._printed([*steps, command("write-tree")], self.variables)
        return tree

    async def follow(self, old_head: str, new_head: str, chosen: Sequence[ChosenFile]) -> list[str]:
        """Makes the commit's changes in the person's index. Returns the paths where what they staged is in the way."""
        updates, kept = await asyncio.to_thread(self._followed, old_head, new_head, chosen)
        refresh = self._git.command("update-index", "-q", "--refresh")
        await self._printed([self._update(updates), f"{{ {refresh} || true; }}"], {})
        return kept

    def _followed(
        self, old_head: str, new_head: str, chosen: Sequence[ChosenFile]
    ) -> tuple[dict[str, Entry | None], list[str]]:
        old, new = self.entries(old_head), self.entries(new_head)
        rows = (row.partition("\t") for row in self._repository.run("ls-files", "-s", "-z").split("\0")[:-1])
        staged = {path: Entry(*fields.split()[:2]) for fields, _, path in rows}
        updates: dict[str, Entry | None] = {}
        kept = []
        halfway = {each.file.path: each.halfway for each in chosen}
        for path in sorted({path for path, _ in old.items() ^ new.items()}):
            if self._is_halfway(staged.get(path), halfway.get(path, ())):
                updates[path] = new.get(path)
                continue
            try:
                entry = self._with_change(old.get(path), new.get(path), staged.get(path))
            except Overlap:
                kept.append(path)
                continue
            if entry != staged.get(path):
                updates[path] = entry
        return updates, kept

    def _with_change(self, old: Entry | None, new: Entry | None, staged: Entry | None) -> Entry | None:
        if staged in (old, new):
            return new
        if not (new and staged) or any(each.mode not in _PLAIN_MODES for each in (old or new, new, staged)):
            raise Overlap
        mode = staged.mode if old and old.mode == new.mode else new.mode
        return Entry(mode, self._apply(old.id if old else "", new.id, staged.id))

    def _entry(
        self, chosen: ChosenFile, committed: Mapping[str, Entry], ids: Mapping[str, list[tuple[str, str]]]
    ) -> Entry | None:
        file = chosen.file
        if file.status == "deleted":
            return None
        base = committed.get(file.old_path) or committed.get(file.path)
        if base is None and not (file.status == "added" and chosen.has_lines):
            advice = "Choose those too, in the review of the branch, or commit them first."
            raise SessionError(f"The earlier lines of {file.path} are in no commit yet. {advice}")
        mode = base.mode if base and not any(each.kind == "mode" for each in chosen.hunks) else file.mode
        id = base.id if base else ""
        try:
            changes = ids.get(file.path, [])
            if changes and self._is_halfway(base, chosen.halfway):
                id = changes[0][0]
            for before, after in changes:
                id = self._apply(before, after, id)
        except Overlap:
            why = f"A chosen hunk of {file.path} builds on other uncommitted changes, or is partly committed."
            raise SessionError(f"{why} Choose all of the file in the review of the branch, or use git.") from None
        return Entry(mode, id)

    def _is_halfway(self, entry: Entry | None, halfway: Sequence[bytes | None]) -> bool:
        """Whether it was committed or staged while the chosen changes were being made."""
        if not (halfway and entry and entry.mode in _PLAIN_MODES):
            return False
        return self._plumbing("cat-file", "blob", entry.id) in halfway

    async def _store_filtered(self, chosen: Sequence[ChosenFile]) -> dict[str, list[tuple[str, str]]]:
        """For each file, the ids before and after its hunks and then each correction, once git has filtered them."""
        steps = []
        for file, hunks, content, corrections, _ in chosen:
            versions = [without_hunks(content or b"", hunks), content or b""]
            versions += [version for each in corrections for version in (each.before, each.after)]
            for version in versions:
                steps.append(self._with_input(version, "hash-object", "-w", f"--path={file.path}", "--stdin"))
        ids = iter(await self._printed(steps, {}) if steps else [])
        return {each.file.path: [(next(ids), next(ids)) for _ in range(1 + len(each.corrections))] for each in chosen}

    def _apply(self, before: str, after: str, target: str) -> str:
        """Like `apply_change`, on ids. '' is no file."""
        if target in (before, after):
            return after
        contents = [self._plumbing("cat-file", "blob", id) if id else b"" for id in (before, after, target)]
        if any(map(is_binary, contents)):
            raise Overlap
        return self._plumbing("hash-object", "-w", "--stdin", stdin=apply_change(*contents)).decode().strip()

    def _plumbing(self, *arguments: str, stdin: bytes = b"") -> bytes:
        ran = run_git(self._git_folder, *arguments, stdin=stdin)
        if ran.returncode:
            raise SessionError(f"git {arguments[0]} failed: {ran.stderr.decode(errors='replace').strip()}")
        return ran.stdout

    def _update(self, updates: Mapping[str, Entry | None]) -> str:
        """Shell text that sets these entries, and removes those that are None."""
        gone = b"".join(os.fsencode(f"{path}\0") for path, entry in updates.items() if not entry)
        rows = b"".join(os.fsencode(f"{each.mode} {each.id}\t{path}\0") for path, each in updates.items() if each)
        remove = self._with_input(gone, "update-index", "--force-remove", "-z", "--stdin")
        return f"{remove} &&\n{self._with_input(rows, 'update-index', '-z', '--index-info')}"

    def _with_input(self, content: bytes, *arguments: str) -> str:
        return f"{self._git.command(*arguments)} < {shlex.quote(self.scratch_file(content))}"

    def scratch_file(self, content: bytes) -> str:
        """Always a new file, since a hook could have left a link under a known name."""
        path = self._git.scratch / uuid4().hex
        with path.open("xb") as file:
            file.write(content)
        return str(path)

    async def _printed(self, steps: Sequence[str], variables: Mapping[str, str]) -> list[str]:
        """Runs the steps from a file, since they may be too many for a command line. Returns the words of output."""
        output = self.scratch_file(b"")
        script = self.scratch_file(os.fsencode(" &&\n".join(steps)))
        result = await self._git.run_text(f"/bin/sh {shlex.quote(script)} > {shlex.quote(output)}", (), variables)
        if not result.ok:
            raise SessionError(f"git could not stage the changes, so nothing was committed.\n{result.output}")
        return read_plain_file(output).decode(errors="replace").split()
