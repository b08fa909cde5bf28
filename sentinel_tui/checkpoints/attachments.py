"""What a commit carries beside its tree: the things that a snapshot does not hold, each before and after.

An attachment's body is in the chunk store, in a form that only its kind reads. The commit's message has the body's id
and a few lines for people, so that a long list reaches neither the message nor the journal.

To undo, each kind plans a new attachment, from the present state to the wanted one. That goes on the undo's own
commit, and applying the undo means applying it. So a redo is planned and applied like any other undo.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol

from sentinel_tui.checkpoints.records import Attachment, AttachmentName, Change, Conflict, Prefer
from sentinel_tui.checkpoints.store import Commit, HistoryStore


class UndoRequest(NamedTuple):
    """What each kind is asked to take back."""

    commits: Sequence[Commit]
    """Newest first. Those with no attachment of the kind are among them. For a restore, all that came later."""
    now: Commit
    paths: Sequence[str] | None
    """The files or folders, from the root, that it is limited to. None is everything."""
    prefer: Prefer | None
    is_restore: bool = False
    kept: frozenset[str] = frozenset()
    """The tree's paths that stay as they are, since they are in conflict."""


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
    git_head: str = ""
    """What git's HEAD will be afterwards, from the kind that knows."""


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


def attach(
    store: HistoryStore,
    kind: AttachmentName,
    body: bytes,
    *,
    needs: Iterable[str],
    summary: Sequence[str] = (),
    changes: Sequence[Change] = (),
    takes_back: Sequence[str] = (),
) -> Attachment:
    """Stores a body, for `HistoryStore.prepare` or an `AttachmentPlan`. Keep `summary` and `changes` short.

    `needs` are the ids, in hex, of the files in the chunk store that the body names. Pruning keeps those.
    """
    listing = "\n".join(sorted(set(needs))).encode()
    id = store.chunks.put_bytes(body).id.hex()
    return Attachment(
        kind,
        id,
        tuple(summary),
        tuple(changes),
        takes_back=tuple(takes_back),
        needs=store.chunks.put_bytes(listing).id.hex(),
    )


def read_body(store: HistoryStore, attachment: Attachment) -> bytes:
    return store.chunks.read(bytes.fromhex(attachment.id))


def bodies(store: HistoryStore, commits: Iterable[Commit], kind: AttachmentName) -> Iterator[bytes]:
    """The bodies of one kind, in the order of the commits."""
    for commit in commits:
        for attachment in commit.checkpoint.attachments:
            if attachment.kind == kind:
                yield read_body(store, attachment)
