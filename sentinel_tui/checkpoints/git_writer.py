"""Moves a repository from one side of a change to the other, through git, which runs no hook or filter."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path

from sentinel_tui.checkpoints.git_branch_settings import write_branch_settings
from sentinel_tui.checkpoints.git_changes import GitChange, GitSide, ref_in_words, same_content
from sentinel_tui.checkpoints.git_repository import STASH, SYMBOLIC, GitRepository, IndexEntry, StashEntry, as_path_list
from sentinel_tui.checkpoints.records import HistoryError

_REASON = ("-m", "sentinel: undo or redo")


def check(repository: GitRepository, change: GitChange) -> None:
    """Raises unless the repository is as it was before the change, and no other git is at work in it."""
    before, after = change.before, change.after
    locks = [repository.own / "index.lock", repository.own / "HEAD.lock", repository.common / "packed-refs.lock"]
    locks += [repository.common / f"{name}.lock" for name in (*before.refs, STASH, "reftable/tables.list")]
    for lock in locks:
        if lock.exists():
            raise HistoryError(f"Nothing was undone: another git holds {lock}. If none is running, remove that file.")
    refs = repository.refs(with_remotes=True)
    moved = [
        ref_in_words(name) for name, id in {"HEAD": before.head, **before.refs}.items() if refs.get(name, "") != id
    ]
    index = staged(repository, before)
    if not all(same_content(index[path], stages) for path, stages in before.index.items()):
        moved.append("index")
    if before.stash != after.stash and repository.stash() != before.stash:
        moved.append("stash")
    if before.operation != after.operation and repository.operation() != before.operation:
        moved.append("operation in progress")
    if moved:
        raise HistoryError(f"Nothing was undone: git's {moved[0]} has changed since this was worked out. Try it again.")


def write(repository: GitRepository, change: GitChange) -> None:
    """Changes each part that is still in its before state. Other parts stay, so that this can also roll back."""
    before, after = change.before, change.after
    _write_index(repository, before, after)
    _write_refs(repository, before, after)
    if before.settings:
        write_branch_settings(repository, before.settings, after.settings)
    if before.stash != after.stash:
        _write_stash(repository, before.stash, after.stash)
    if before.operation != after.operation:
        _write_operation(repository, before.operation, after.operation)


def staged(repository: GitRepository, side: GitSide) -> dict[str, tuple[IndexEntry, ...]]:
    """What the index now has at each of the side's paths."""
    if not side.index:
        return {}
    return repository.index_entries(repository.index_rows(), side.index.keys())


def _write_refs(repository: GitRepository, before: GitSide, after: GitSide) -> None:
    now = repository.refs(with_remotes=True)
    due = [name for name, id in before.refs.items() if now.get(name, "") == id]
    for name in [name for name in due if now.get(name, "").startswith(SYMBOLIC)]:
        repository.run("symbolic-ref", "--delete", name)
        del now[name]
    for name in [name for name in due if after.refs[name].startswith(SYMBOLIC)]:
        repository.run("symbolic-ref", name, after.refs[name].removeprefix(SYMBOLIC))
        due.remove(name)
    due = [name for name in due if name in now or after.refs[name]]
    deletions = [f"delete {name}\0{now[name]}\0" for name in due if not after.refs[name]]
    updates = [f"update {name}\0{after.refs[name]}\0{now[name]}\0" for name in due if after.refs[name] and name in now]
    creations = [f"create {name}\0{after.refs[name]}\0" for name in due if name not in now]
    # git checks each old value under its lock. The branch `a` must have gone before `a/b` can be made.
    for commands in (deletions + updates, creations):
        if commands:
            repository.run("update-ref", *_REASON, "--no-deref", "-z", "--stdin", stdin="".join(commands))
    if now["HEAD"] == before.head != after.head:
        # `git status` and `git switch -` read these words from HEAD's log.
        reason = ("-m", f"checkout: moving from {_checkout_name(before.head)} to {_checkout_name(after.head)}")
        if after.head.startswith(SYMBOLIC):
            repository.run("symbolic-ref", *reason, "HEAD", after.head.removeprefix(SYMBOLIC))
        else:
            repository.run("update-ref", *reason, "--no-deref", "HEAD", after.head)


def _checkout_name(head: str) -> str:
    return head.removeprefix(SYMBOLIC).removeprefix("refs/heads/")


def _write_index(repository: GitRepository, before: GitSide, after: GitSide) -> None:
    now = staged(repository, before)
    due = {path: after.index[path] for path, stages in now.items() if same_content(stages, before.index[path])}
    if not due:
        return
    rows = [f"0 {now[path][0].id}\t{path}\0" for path in due if now[path]]
    rows += [f"{each.mode} {each.id} {each.stage}\t{path}\0" for path, stages in due.items() for each in stages]
    flagged: dict[str, list[str]] = {}
    for path, stages in due.items():
        if stages and stages[0].flag:
            flagged.setdefault(stages[0].flag, []).append(path)
    intended = flagged.pop("intent-to-add", [])
    index, status = repository.own / "index", None
    with suppress(FileNotFoundError):
        status = index.stat()
    # With the real tree, git would read recently changed files through the repository's filters.
    with tempfile.TemporaryDirectory() as name:
        empty = Path(name)
        repository.run("update-index", "-z", "--index-info", stdin="".join(rows), work_tree=empty)
        for flag, paths in flagged.items():
            repository.run("update-index", f"--{flag}", "-z", "--stdin", stdin=as_path_list(paths), work_tree=empty)
        if intended:
            _intend_to_add(repository, {path: due[path][0] for path in intended}, empty)
    if status:
        # git looks again at any file that is no older than the index, and must still do so.
        os.utime(index, ns=(status.st_atime_ns, status.st_mtime_ns))


def _intend_to_add(repository: GitRepository, entries: dict[str, IndexEntry], empty: Path) -> None:
    """Only `git add` sets this flag, and only for a file that it finds and the index lacks."""
    for path, entry in entries.items():
        (empty / path).parent.mkdir(parents=True, exist_ok=True)
        (empty / path).touch(int(entry.mode, 8) & 0o777 | 0o600)
    repository.run("update-index", "--force-remove", "-z", "--stdin", stdin=as_path_list(entries), work_tree=empty)
    options = ("--intent-to-add", "--force", "--pathspec-from-file=-", "--pathspec-file-nul")
    repository.run("--literal-pathspecs", "add", *options, stdin=as_path_list(entries), work_tree=empty)


def _write_stash(repository: GitRepository, before: tuple[StashEntry, ...], after: tuple[StashEntry, ...]) -> None:
    now = repository.stash()
    wanted = [*after, *(entry for entry in now if entry not in before and entry not in after)]
    kept = 0
    while kept < min(len(now), len(wanted)) and now[kept] == wanted[kept]:
        kept += 1
    if now and not kept:
        repository.run("update-ref", "-d", STASH, now[-1].id)
    else:
        for _ in now[kept:]:
            repository.run("reflog", "delete", "--updateref", "--rewrite", f"{STASH}@{{0}}")
    for entry in wanted[kept:]:
        repository.run("update-ref", "--create-reflog", "-m", entry.message or "stash", STASH, entry.id)


def _write_operation(repository: GitRepository, before: dict[str, str], after: dict[str, str]) -> None:
    now = repository.operation()
    for name in sorted(before.keys() | after.keys()):
        path = repository.own / name
        if now.get(name) != before.get(name) or path.resolve() != path:
            continue
        if name in after:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(os.fsencode(after[name]))
        else:
            path.unlink()
            with suppress(OSError):  # git takes even an empty folder for a rebase in progress
                os.removedirs(path.parent)
