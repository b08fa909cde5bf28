"""The ids that git gives to a file's bytes."""

import hashlib


def blob_ids(data: bytes) -> set[str]:
    """In a SHA-1 repository, and in a SHA-256 one."""
    blob = b"blob %d\0%s" % (len(data), data)
    return {hashlib.new(name, blob, usedforsecurity=False).hexdigest() for name in ("sha1", "sha256")}
