"""The other names that symbolic links give to a path, so that a rule about a name also holds for its target."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache

from sentinel_tui.repo.git_index import index_of
from sentinel_tui.repo.paths import Stamp, stamp_of, within
from sentinel_tui.repo.secret_files import is_secret

Link = tuple[str, str]
"""A link, and where it leads in the end. Both are absolute."""


def links_in(folder: str) -> tuple[Link, ...]:
    """The links that lie directly in a folder."""
    return _links_in(folder, stamp_of(folder))


def tracked_links(root: str) -> tuple[Link, ...]:
    return _tracked_links(root, index_of(root).links)


def other_names(path: str, links: Iterable[Link]) -> Iterator[str]:
    for link, target in links:
        if within(path, target):
            yield link + path[len(target) :]


def has_secret_link(path: str, root: str) -> bool:
    """Whether a secret's name at the top of the tree, such as `.env`, is a link that leads here."""
    links = links_in(root)
    return bool(links) and any(map(is_secret, other_names(path, links)))


def is_secret_in_tree(path: str, root: str) -> bool:
    return is_secret(path) or has_secret_link(path, root)


@lru_cache(256)
def _links_in(folder: str, stamp: Stamp) -> tuple[Link, ...]:
    with suppress(OSError), os.scandir(folder) as entries:
        return tuple((entry.path, os.path.realpath(entry.path)) for entry in entries if entry.is_symlink())
    return ()


@lru_cache(4)
def _tracked_links(root: str, names: tuple[str, ...]) -> tuple[Link, ...]:
    paths = (f"{root}/{name}" for name in names)
    return tuple((path, os.path.realpath(path)) for path in paths if os.path.islink(path))
