"""Recognises the two ways in which git starts git-lfs, which is then a part of git and not other code."""

import os

from sentinel_tui.repo.git import git_folders
from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.repo.plain_files import read_plain_file
from sentinel_tui.sandbox.processes import Start

_FILTER = lazy(r"git-lfs (filter-process|smudge -- '[^']*')")
_STOCK_HOOK = lazy(
    r"#!/bin/sh\ncommand -v git-lfs >/dev/null 2>&1 \|\| \{ "
    r'(echo >&2|printf >&2 "\\n%s\\n\\n") "[^"$`]*"; exit 2; \}\n'
    r'git lfs (pre-push|post-\w+) "\$@"\n?'
)


def only_starts_lfs(start: Start, root: str) -> bool:
    """Whether it is the shell of git-lfs's filter, or the repository's pre-push hook just as git-lfs wrote it."""
    script = start.path
    if os.path.realpath(start.path) == os.path.realpath("/bin/sh") and start.arguments:
        if start.arguments[0] == "-c":
            return len(start.arguments) > 1 and bool(_FILTER.fullmatch(start.arguments[1]))
        script = os.path.join(start.cwd, start.arguments[0])
    hooks = [f"{folder}/hooks/pre-push" for folder in git_folders(f"{root}/.git")]
    return script in hooks and is_stock_hook(script)


def is_stock_hook(path: str) -> bool:
    return bool(_STOCK_HOOK.fullmatch(read_plain_file(path, 4096).decode(errors="replace")))
