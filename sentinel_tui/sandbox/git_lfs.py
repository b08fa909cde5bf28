"""Recognises the two ways in which git starts git-lfs, which is then a part of git and not other code."""

import os
from pathlib import Path

from sentinel_tui.repo.git import git_folders
from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.sandbox.processes import Start

_FILTER = lazy(r"git-lfs (filter-process|smudge -- '[^']*')")
_STOCK_HOOK = lazy(
    r"#!/bin/sh\ncommand -v git-lfs >/dev/null 2>&1 \|\| \{ "
    r'(echo >&2|printf >&2 "\\n%s\\n\\n") "[^"$`]*"; exit 2; \}\n'
    r'git lfs pre-push "\$@"\n?'
)


def only_starts_lfs(start: Start, root: str) -> bool:
    """Whether it is the shell of git-lfs's filter, or the repository's pre-push hook just as git-lfs wrote it."""
    path = os.path.realpath(start.path)
    if path == os.path.realpath("/bin/sh"):
        return len(start.arguments) > 1 and start.arguments[0] == "-c" and bool(_FILTER.fullmatch(start.arguments[1]))
    if start.path not in (f"{folder}/hooks/pre-push" for folder in git_folders(f"{root}/.git")):
        return False
    return os.path.isfile(path) and bool(_STOCK_HOOK.fullmatch(Path(path).read_text(errors="replace")))
