"""Takes out of a paused rebase, cherry-pick or `git am` whatever would make the person's own git run a program."""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

_FOLDERS = ("rebase-merge", "rebase-apply", "sequencer")
_STEP = r"(p|pick|revert|r|reword|e|edit|s|squash|f|fixup|d|drop|b|break|l|label|t|reset|m|merge|noop)(\s.*)?"
_TODO = rf"\s*({_STEP}|(u|update-ref) refs/heads/\S+\s*|#.*|)"
_STRATEGY = r"ort|recursive|resolve|octopus|ours|subtree"
_STRATEGY_OPTION = r"ours|theirs|patience|(no-)?(renormalize|renames)|ignore-[a-z-]+|(diff-algorithm|find-renames)=\w+"
_HARMLESS_LINES = {
    "rebase-merge/git-rebase-todo": _TODO,
    "rebase-merge/strategy": _STRATEGY,
    "rebase-merge/strategy_opts": rf"""(\s*["']?(--)?({_STRATEGY_OPTION})["']?)*\s*""",
    "rebase-merge/update-refs": r"refs/heads/\S+|[0-9a-f]+",
    "rebase-merge/head-name": r"refs/heads/\S+|detached HEAD",
    "rebase-apply/head-name": r"refs/heads/\S+|detached HEAD",
    "rebase-apply/apply-opt": r"(\s*'(-[Cp]\d+|--whitespace=[\w-]+|--ignore-[\w-]+|--reject)')*\s*",
    "sequencer/todo": _TODO,
    "sequencer/opts": (
        rf"\[options\]|\s*(strategy = ({_STRATEGY})|strategy-option = ({_STRATEGY_OPTION})"
        r"|(?!strategy)[a-z-]+ = [\w@.-]*)"
    ),
}

Line = tuple[str, str]
"""A file's path, and one of its lines."""


def risky_lines(git_folders: Iterable[str]) -> set[Line]:
    """Each line that is not known to be harmless, such as an `exec` step."""
    return {
        (str(path), line)
        for path, harmless in _files(git_folders)
        for line in _lines(path)
        if line and not re.fullmatch(harmless, line)
    }


def disarm_paused(git_folders: Collection[str], earlier: Collection[Line]) -> list[str]:
    """Removes the risky lines, apart from the `earlier` ones, which are the person's. Returns warnings."""
    added = risky_lines(git_folders).difference(earlier)
    warnings = []
    for file in sorted({file for file, _ in added}):
        lines = _lines(Path(file))
        kept = [line for line in lines if (file, line) not in added]
        removed = dict.fromkeys(line.strip() for line in lines if (file, line) in added)
        with suppress(OSError):
            os.chmod(os.path.dirname(file), 0o755)
            os.unlink(file)
            if any(kept) or file.endswith("todo"):
                Path(file).write_bytes(os.fsencode("\n".join(kept)))
        shown = "; ".join(removed)[:200]
        warnings.append(f"git is paused, and would have run this outside the sandbox, so it was taken out: {shown}")
    return warnings


def _files(git_folders: Iterable[str]) -> Iterator[tuple[Path, str]]:
    for git_folder in git_folders:
        for folder in (Path(git_folder), *Path(git_folder).glob("worktrees/*")):
            if any(os.path.lexists(folder / name) for name in _FOLDERS):
                yield from ((folder / name, harmless) for name, harmless in _HARMLESS_LINES.items())


def _lines(path: Path) -> list[str]:
    """A file that is there but cannot be read has one line, which is not harmless."""
    try:
        if path.is_file():
            return os.fsdecode(path.read_bytes()).split("\n")
    except OSError:
        return [f"what is in {path.name}"]
    return []
