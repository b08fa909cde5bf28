"""Keeps the objects that a change of git's state needs in the history, so that git may prune its own."""

from pathlib import Path

from msgspec.structs import replace

from sentinel_tui.checkpoints.chunks import Chunks
from sentinel_tui.checkpoints.git_changes import GitChange, GitSide
from sentinel_tui.checkpoints.git_repository import GitRepository, as_input
from sentinel_tui.checkpoints.records import HistoryError

_EMPTY_PACK_BYTES = 44
"""At most: a header and a checksum."""


def with_packs(change: GitChange, old: GitRepository, new: GitRepository, chunks: Chunks) -> GitChange:
    """Stores, for each side, the objects that the other side's refs do not reach. `old` and `new` are copies."""
    before = replace(change.before, packs=_store_pack(change.before, old, new, chunks))
    after = replace(change.after, packs=_store_pack(change.after, new, old, chunks))
    return replace(change, before=before, after=after)


def restore_objects(repository: GitRepository, side: GitSide, chunks: Chunks) -> None:
    """Puts the side's packs into the repository, if that no longer has all that the side needs."""
    if _is_whole(repository, side, with_operation=True):
        return
    for id in side.packs:
        pack = repository.common / f"objects/pack/pack-{id}.pack"
        if not pack.with_suffix(".idx").exists():  # git passes over a pack that has no index yet
            pack.parent.mkdir(exist_ok=True)
            pack.unlink(missing_ok=True)
            with pack.open("xb") as file:
                chunks.write_to(bytes.fromhex(id), file)
            repository.run("index-pack", str(pack))
    if not _is_whole(repository, side, with_operation=False):
        raise HistoryError("Nothing was undone: git has pruned commits that this needs. Undo with --prefer keep.")


def _is_whole(repository: GitRepository, side: GitSide, *, with_operation: bool) -> bool:
    if not with_operation:
        side = replace(side, operation={})
    ids = {*side.named_objects(), *(id for _, id in side.blobs())}
    walk = ("rev-list", "--objects", "--quiet", "--stdin", "--not", "--all")
    return not ids or repository.try_run(*walk, stdin=as_input(ids)) is not None


def _store_pack(side: GitSide, copy: GitRepository, other: GitRepository, chunks: Chunks) -> tuple[str, ...]:
    wanted = {*side.named_objects(), *_staged_blobs(side, copy)}
    if not wanted:
        return ()
    surviving = other.run("for-each-ref", "--format=%(objectname)").split()
    surviving += other.present(["HEAD"])
    revisions = as_input([*copy.present(wanted), *(f"^{id}" for id in surviving)])
    stem = copy.common / "kept"
    name = copy.try_run("pack-objects", "--revs", "--quiet", "--window=0", str(stem), stdin=revisions)
    if name is None:  # a partial clone lacks objects, which git fetches when it needs them
        return ()
    pack = Path(f"{stem}-{name.strip()}.pack")
    if pack.stat().st_size <= _EMPTY_PACK_BYTES:
        return ()
    with pack.open("rb") as file:
        return (chunks.put_file(file).id.hex(),)


def _staged_blobs(side: GitSide, copy: GitRepository) -> set[str]:
    """Those that the side's last commit does not hold."""
    if not side.index:
        return set()
    listing = copy.try_run("diff-index", "--cached", "--name-only", "-z", "HEAD", "--")
    if listing is None:  # no commit yet
        return {id for _, id in side.blobs()}
    staged = set(listing.split("\0"))
    return {id for path, id in side.blobs() if path in staged}
