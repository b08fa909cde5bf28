"""What a commit carries beside its tree: the things that a snapshot does not hold, each before and after.

An attachment's body is in the chunk store, in a form that only its kind reads. The commit's message has the body's id
and a few lines for people, so that a long list reaches neither the message nor the journal.

To undo, each kind plans a new attachment, from the present state to the wanted one. That goes on the undo's own
commit, and applying the undo means applying it. So a redo is planned and applied like any other undo.
"""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

from msgspec.structs import replace

from sentinel_tui.checkpoints.records import Attachment, AttachmentName, Change, Conflict, Prefer

if TYPE_CHECKING:
    from sentinel_tui.checkpoints.store import Commit, HistoryStore


class UndoRequest(NamedTuple):
    """What each kind is asked to take back."""

    commits: Sequence["Commit"]
    """Newest first. Those with no attachment of the kind are among them. For a restore, all that came later."""
    now: "Commit"
    paths: Sequence[str] | None
    """The files or folders, from the root, that it is limited to. None is everything."""
    prefer: Prefer | None
    is_restore: bool = False


class AttachmentPlan(NamedTuple):
    """One kind's part in an undo."""

    attachment: Attachment | None = None
    """From the present state to the wanted one. None where nothing is to change."""
    conflicts: tuple[Conflict, ...] = ()
    lasting: tuple[str, ...] = ()
    """A sentence for each thing that stays as it is, and need not stop the rest."""
    doubts: tuple[str, ...] = ()
    """A sentence for each way in which it may take back the person's work too."""
    paths: frozenset[str] = frozenset()
    """The paths that this kind answers for, changed or not. The merge of the trees leaves them alone."""
    diff: str = ""
    """What it would do to those paths, for people to read."""
    undone_effects: frozenset[tuple[str, str]] = frozenset()
    """Each checkpoint's id with a lasting effect of it that this takes back after all."""


class AttachmentKind(Protocol):
    """Each call is made under the store's lock."""

    def plan(self, request: UndoRequest) -> AttachmentPlan:
        """Compares with the present state. It may store things, and changes nothing else."""

    def check(self, body: bytes) -> None:
        """Raises HistoryError unless all is still in its before state. Called before anything is written."""

    def apply(self, body: bytes) -> None:
        """Moves each thing from its before state to its after state. The tree's files have been written by then."""

    def roll_back(self, body: bytes) -> None:
        """Takes back as much as `apply` did, which may be nothing, and maybe in a process that was killed.

        What is in neither state stays as it is. This can itself be killed and called again.
        """

    def stored_ids(self, body: bytes) -> Iterable[bytes]:
        """The files in the chunk store that this body needs."""


def attach(
    store: "HistoryStore",
    kind: AttachmentName,
    body: bytes,
    *,
    summary: Sequence[str] = (),
    changes: Sequence[Change] = (),
    takes_back: Sequence[str] = (),
) -> Attachment:
    """Stores a body, for `HistoryStore.prepare` or an `AttachmentPlan`. Keep `summary` and `changes` short."""
    id = store.chunks.put_bytes(body).id.hex()
    return Attachment(kind, id, tuple(summary), tuple(changes), takes_back=tuple(takes_back))


def read_body(store: "HistoryStore", attachment: Attachment) -> bytes:
    return store.chunks.read(bytes.fromhex(attachment.id))


def bodies(store: "HistoryStore", commits: Iterable["Commit"], kind: AttachmentName) -> Iterator[bytes]:
    """The bodies of one kind, in the order of the commits."""
    for commit in commits:
        for attachment in commit.checkpoint.attachments:
            if attachment.kind == kind:
                yield read_body(store, attachment)


def open_kinds(root: Path, store: "HistoryStore") -> dict[AttachmentName, AttachmentKind]:
    """Every kind, in the order in which they are applied."""
    from sentinel_tui.checkpoints.git_undo import GitKind
    from sentinel_tui.checkpoints.saved_kind import SavedFiles

    return {"files": SavedFiles(root, store), "git": GitKind(root, store)}


def stored_ids(store: "HistoryStore", commits: Iterable["Commit"]) -> Iterator[bytes]:
    """The files in the chunk store that these commits' attachments need, for pruning and syncing."""
    for commit in commits:
        for attachment in commit.checkpoint.attachments:
            yield bytes.fromhex(attachment.id)
            # Listing what a body needs reads nothing of the working tree, so any root will do.
            kind = open_kinds(store.folder, store)[attachment.kind]
            yield from kind.stored_ids(read_body(store, attachment))


def with_attached(changes: Sequence[Change], attachments: Sequence[Attachment]) -> tuple[Change, ...]:
    """The tree's changes and the attachments' as one list. An attachment knows better of a path that both have."""
    attached = {change.path: change for attachment in attachments for change in attachment.changes}
    if not attached:
        return tuple(changes)
    folders = {str(folder) for path in attached for folder in Path(path).parents}

    def is_attached(path: str) -> bool:
        is_side_file = path.rpartition("-")[0] in attached and path.endswith(("-wal", "-shm", "-journal"))
        return is_side_file or path in folders or any(str(folder) in attached for folder in Path(path).parents)

    merged = dict(attached)
    for change in changes:
        saved = attached.get(change.path)
        if saved:
            merged[change.path] = replace(change, covered=saved.covered, generated=saved.generated)
        elif change.covered or change.exposed or not is_attached(change.path):
            merged[change.path] = change
    return tuple(merged[path] for path in sorted(merged))


def still_lasting(effects: Iterable[str], attachments: Sequence[Attachment]) -> tuple[str, ...]:
    """Those of a step's lasting effects that no attachment takes back."""
    taken_back = {effect for attachment in attachments for effect in attachment.takes_back}
    return tuple(effect for effect in effects if effect not in taken_back)
