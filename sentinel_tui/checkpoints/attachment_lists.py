"""What a commit's attachments add to its changes and to what it needs stored, and take from its lasting effects."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from sentinel_tui.checkpoints.chunks import Chunks
from sentinel_tui.checkpoints.records import Attachment, Change, Checkpoint


def stored_ids(chunks: Chunks, checkpoints: Iterable[Checkpoint]) -> Iterator[bytes]:
    """The files in the chunk store that these checkpoints' attachments need, for pruning and syncing."""
    for checkpoint in checkpoints:
        for attachment in checkpoint.attachments:
            yield bytes.fromhex(attachment.id)
            if attachment.needs:
                listing = bytes.fromhex(attachment.needs)
                yield listing
                yield from map(bytes.fromhex, chunks.read(listing).decode().split())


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
