"""Searches a repository's objects for the values of secrets, in bounded time, and each object only once."""

import os
import re
import time
from collections.abc import Collection, Iterator

from sentinel_tui.repo.git import GitError, run_git
from sentinel_tui.repo.live_secrets import settled_stamp
from sentinel_tui.repo.secret_values import stands_in

BATCH_BYTES = 8_000_000
MAX_OBJECT = 200_000_000
_DESCRIPTION = "--batch-check=%(objectname) %(objecttype) %(objectsize)"


class GitObjects:
    """Every method that runs git raises GitError once `deadline` has passed. What was searched by then is kept."""

    def __init__(self, git_folders: list[str], work_tree: str, values: Collection[str]) -> None:
        self.values = values
        self.work_tree = work_tree
        self.deadline = 0.0
        self._git_folders = git_folders
        self._options: tuple[str, ...] = ()
        self._held: dict[str, set[str]] = {}
        """The values in each object that has been searched."""
        self._whole: tuple[list[int], set[str]] | None = None

    def run(self, *arguments: str, stdin: str = "") -> str | None:
        """None where git reports an error."""
        printed = self._run(arguments, stdin)
        if printed is None:
            return None
        return os.fsdecode(printed)

    def resolve(self, names: list[str], folder: str) -> dict[str, tuple[str, str]]:
        """The id and the type of each name that is an object's."""
        names = [name for name in names if "\n" not in name]
        if not names:
            return {}
        printed = self.run("-C", folder, "cat-file", _DESCRIPTION, stdin="\n".join(names) + "\n")
        if printed is None:
            # Some names, such as an upstream that is not set, end the whole batch.
            alone = [self.resolve([name], folder) for name in names if len(names) > 1]
            return {name: found for each in alone for name, found in each.items()}
        matches = [re.fullmatch(r"([0-9a-f]{40,}) (\w+) \d+", line) for line in printed.split("\n")]
        return {name: (match[1], match[2]) for name, match in zip(names, matches, strict=False) if match}

    def values_in_text(self, text: str) -> set[str]:
        return {value for value in self.values if stands_in(value, text)}

    def values_in(self, ids: Collection[str]) -> set[str]:
        new = [each for each in ids if each not in self._held]
        if new:
            try:
                described = self._described(stdin="\n".join(new) + "\n")
            except GitError:
                # A partial clone lacks some objects, and git fails where it may not fetch them.
                return self.values_anywhere()
            self._search(described)
        return set().union(*(self._held.get(each, ()) for each in ids))

    def values_anywhere(self) -> set[str]:
        """In any object: of a ref, a stash, the reflog or the index, or unreachable."""
        state = self._state()
        if self._whole is None or self._whole[0] != state:
            described = self._described("--batch-all-objects", "--unordered")
            self._search(described)
            self._whole = state, set().union(*(self._held.get(each, ()) for each in described))
        return self._whole[1]

    def holders(self, ids: list[str]) -> dict[str, set[str]]:
        """Those of the objects that hold a value as they are stored. One too large to search may hold any."""
        self._options = ("--no-replace-objects",)
        sizes = self._described(stdin="".join(f"{name}\n" for name in ids if name not in self._held))
        self._held.update((name, set(self.values)) for name, size in sizes.items() if size > MAX_OBJECT)
        self._search(sizes)
        return {name: values for name, values in self._held.items() if values}

    def is_known_to_be_clean(self) -> bool:
        return self._whole is not None and not self._whole[1] and self._whole[0] == self._state()

    def _state(self) -> list[int]:
        store = f"{self._git_folders[-1]}/objects"
        if os.path.exists(f"{store}/info/alternates") or not os.path.isdir(store):
            # Objects that are borrowed from another repository may change at any time.
            return [time.time_ns()]
        return [settled_stamp(f"{store}/{name}") for name in sorted(os.listdir(store))]

    def _described(self, *options: str, stdin: str = "") -> dict[str, int]:
        """The size of each object that can hold text."""
        printed = self.run("cat-file", _DESCRIPTION, "--buffer", *options, stdin=stdin)
        if printed is None:
            raise GitError("git cannot list the repository's objects.")
        return {name: int(size) for name, size in re.findall(r"(?m)^(\w+) (?:blob|commit|tag) (\d+)$", printed)}

    def _search(self, sizes: dict[str, int]) -> None:
        for batch in _batches({name: size for name, size in sizes.items() if name not in self._held}):
            printed = self._run(("cat-file", "--batch=", "--buffer"), "\n".join(batch) + "\n")
            if printed is None:
                raise GitError("git cannot read the repository's objects.")
            present = [value for value in self.values if value.encode(errors="replace") in printed]
            end = 0
            for name in batch:
                # An empty header line comes before each object, and a line break after it.
                start, end = end + 1, end + sizes[name] + 2
                text = ""
                if present:
                    text = printed[start:end].decode(errors="replace")
                self._held[name] = {value for value in present if stands_in(value, text)}

    def _run(self, arguments: tuple[str, ...], stdin: str) -> bytes | None:
        seconds = self.deadline - time.monotonic()
        if seconds <= 0:
            raise GitError("The time for searching the history is up.")
        ran = run_git(
            self._git_folders[0],
            *self._options,
            *arguments,
            work_tree=self.work_tree,
            stdin=os.fsencode(stdin),
            timeout=seconds,
        )
        if ran.returncode:
            return None
        return ran.stdout


def _batches(sizes: dict[str, int]) -> Iterator[list[str]]:
    batch: list[str] = []
    total = 0
    for name, size in sizes.items():
        if size > MAX_OBJECT:
            raise GitError(f"The object {name} is too large to search.")
        batch.append(name)
        total += size
        if total >= BATCH_BYTES:
            yield batch
            batch, total = [], 0
    if batch:
        yield batch
