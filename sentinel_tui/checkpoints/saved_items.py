"""The body of an attachment of saved files: a list of paths, each with its state before and after."""

import json
from collections.abc import Iterable, Sequence
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from sentinel_tui.checkpoints import databases
from sentinel_tui.checkpoints.attachments import bodies
from sentinel_tui.checkpoints.store import Commit, HistoryStore
from sentinel_tui.repo.paths import parents
from sentinel_tui.repo.write_log import FileStamp

Role = Literal["data", "database", "built", "dependencies"]
"""A database stands for its side files too. A dependency folder is one item, and no undo changes it."""


class State(Struct, frozen=True, array_like=True, omit_defaults=True, eq=False):
    """What is at a path. 'unsaved' is anything whose contents are not stored, such as build output or a pipe."""

    kind: Literal["absent", "file", "link", "folder", "unsaved"]
    mode: int = 0
    value: str = ""
    """A file's id in the chunk store, a link's target, or the stamp of what is unsaved."""
    fingerprint: str = ""
    """For a database. Two copies of the same data can differ in their bytes, and share this."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, State) and self._identity == other._identity

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self._identity)

    @property
    def _identity(self) -> tuple[str, int, str]:
        return self.kind, self.mode, self.fingerprint or self.value

    @property
    def content_id(self) -> str:
        """'' only where nothing is there."""
        if self.kind == "absent":
            return ""
        return self.value or self.kind

    @property
    def id(self) -> bytes:
        return bytes.fromhex(self.value)


ABSENT = State("absent")
UNKNOWN = State("unsaved")


class Run(Struct, frozen=True, array_like=True):
    """A command's writes to one path, with no other writer in between."""

    at: int
    """When it began, by the write logs' clock."""
    since: float
    """When its step began."""
    before: State
    after: State
    found: FileStamp | None
    """The stamp of `before`, if it is known."""
    is_shared: bool
    """What it left is not known, and `after` holds somebody else's change too."""


class Item(Struct, frozen=True, array_like=True):
    """One path's change."""

    path: str
    before: State
    after: State
    role: Role = "data"
    top: str = ""
    """For build output, the folder that it is shown as. Such a path is never in conflict."""
    is_shared: bool = False
    """Somebody else wrote it between the two states."""
    was_open: bool = False
    """Another program had the database open, and its writes cannot be told from the step's."""
    is_source: bool = False
    """It is a worktree's file that git does not ignore there."""
    runs: tuple[Run, ...] = ()
    """The step's own parts of the change, oldest first, where others wrote the path too."""

    @property
    def states(self) -> list[State]:
        return [self.before, self.after, *(state for run in self.runs for state in (run.before, run.after))]

    @property
    def is_change(self) -> bool:
        """Even if somebody else has put the path back as it was."""
        return len(set(self.states)) > 1

    @property
    def is_folder(self) -> bool:
        """Whether it only makes or removes a folder, or changes its mode."""
        return {self.before.kind, self.after.kind} <= {"folder", "absent"}

    def reversed(self) -> "Item":
        return replace(self, before=self.after, after=self.before, runs=())

    def only(self, run: Run) -> "Item":
        return replace(self, before=run.before, after=run.after, is_shared=run.is_shared, runs=(run,))


def as_database(store: HistoryStore, state: State) -> State:
    """Gives a database's image its fingerprint. Any other state stays as it is."""
    if state.kind != "file" or state.fingerprint:
        return state
    return replace(state, fingerprint=databases.fingerprint(store, state.id))


def encode(items: Sequence[Item]) -> bytes:
    # The standard library's JSON, since it can escape a name that is not UTF-8.
    return json.dumps(msgspec.to_builtins(items), separators=(",", ":")).encode()


def decode(body: bytes) -> list[Item]:
    return msgspec.convert(json.loads(body), list[Item])


def all_parents(paths: Iterable[str]) -> set[str]:
    nearest = {path.rpartition("/")[0] for path in paths} - {""}
    return nearest.union(*map(parents, nearest))


def held_paths(items: Sequence[Item]) -> frozenset[str]:
    """The paths that these items answer for, with the folders above them."""
    paths = {item.path for item in items}
    paths.update(member for item in items if item.role == "database" for member in databases.family(item.path))
    return frozenset(paths | all_parents(paths))


def net_items(store: HistoryStore, commits: Sequence[Commit]) -> list[Item]:
    """Each saved path, from before the oldest of these commits to after the newest. They are newest first."""
    items: dict[str, Item] = {}
    for body in bodies(store, commits, "files"):
        for item in decode(body):
            items[item.path] = replace(item, after=items.get(item.path, item).after)
    return list(items.values())
