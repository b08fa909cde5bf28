"""Reads the arguments that several agents' tools have in common."""

import re
from urllib.parse import urlsplit


def plain_glob(glob: str | None) -> str:
    """For `Read.only`. A list, a negation or a brace could match more than it seems to, so it narrows nothing."""
    if glob and re.fullmatch(r"[\w.*?-]+", glob):
        return glob
    return ""


def fetched_host(url: str) -> str:
    """The agents parse an address as a browser does, where a backslash ends the host."""
    return urlsplit(url.strip().replace("\\", "/")).hostname or url
