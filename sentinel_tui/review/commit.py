"""Commits chosen hunks under the person's own git settings, and leaves all their other work as it is."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import closing

from msgspec import Struct

from sentinel_tui.checkpoints.git_repository import GitRepository
from sentinel_tui.checkpoints.hunk_review import Review
from sentinel_tui.checkpoints.hunks import ChangedFile, Hunk
from sentinel_tui.checkpoints.records import Checkpoint, HistoryError
from sentinel_tui.clipping import name_some
from sentinel_tui.errors import SessionError
from sentinel_tui.repo.git import GitError
from sentinel_tui.repo.plain_files import read_plain_file
from sentinel_tui.review.changes import Changes
from sentinel_tui.review.commit_index import ChosenFile, CommitIndex, Correction
from sentinel_tui.review.commit_lines import without_hunks
from sentinel_tui.review.commit_message import template_of
from sentinel_tui.sandbox.denial import Denial
from sentinel_tui.workspace.contained_git import ContainedGit
from sentinel_tui.workspace.workspace import Workspace

MAX_NAMED = 5
MAX_LABEL = 200


class CommitOutcome(Struct, frozen=True):
    """What became of a commit that git was asked to make."""

    commit: str
    """Its id. Empty if git or a hook refused."""
    output: str
    notes: tuple[str, ...] = ()
    blocked: tuple[Denial, ...] = ()
    corrections: tuple[Correction, ...] = ()
    """Pass these to the next try, so that it commits what the hooks corrected."""


def files_of(review: Review, hunks: Sequence[Hunk]) -> list[ChangedFile]:
    paths = {each.path for each in hunks}
    return [each for each in review.files if each.path in paths]


async def commit_hunks(
    workspace: Workspace,
    review: Review,
    hunks: Sequence[Hunk],
    message: str,
    *,
    corrections: Sequence[Correction] = (),
    may_run_uncontained: bool = False,
    on_output: Callable[[str], None] = lambda text: None,
) -> CommitOutcome:
    """Raises SessionError, such as NeedsConsent, with nothing changed. A cancellation takes back what had begun."""
    try:
        subject = await asyncio.to_thread(_check, workspace, message)
        chosen = await asyncio.to_thread(_chosen, review, hunks, corrections)
        label = f"Commit: {subject}"[:MAX_LABEL]
        async with ContainedGit(workspace, label, may_run_uncontained=may_run_uncontained, on_output=on_output) as git:
            await asyncio.to_thread(_check_unchanged, workspace, review, chosen)
            return await _commit(workspace, git, chosen, message)
    except (HistoryError, GitError, OSError) as error:
        raise SessionError(f"The commit failed. {error}") from error


async def _commit(workspace: Workspace, git: ContainedGit, chosen: list[ChosenFile], message: str) -> CommitOutcome:
    index = CommitIndex(git, workspace.root)
    old_head = await asyncio.to_thread(_head, workspace)
    tree = await index.build(old_head, chosen)
    agreed = await asyncio.to_thread(index.entries, tree)
    if agreed == await asyncio.to_thread(index.entries, old_head):
        raise SessionError("The chosen changes are committed already.")
    if await asyncio.to_thread(_head, workspace) != old_head:
        raise SessionError("Another commit was made meanwhile. Try again.")
    # With `--edit`, git treats the message as one from its editor, and takes out a template's comments.
    edit = ["--edit"] if await asyncio.to_thread(template_of, workspace) else []
    message_file = index.scratch_file(message.encode(errors="replace"))
    before = await asyncio.to_thread(_on_disk, workspace, chosen)
    result = await git.run("commit", *edit, "--file", message_file, variables=index.variables)
    new_head = await asyncio.to_thread(_head, workspace)
    if not result.ok:
        if new_head != old_head:
            raise SessionError(f"The commit failed, and the branch moved meanwhile.\n{result.output}")
        changed = _changed_files(await git.finish(tree))
        after = await asyncio.to_thread(_on_disk, workspace, chosen)
        corrections = [Correction(path, before[path], after[path]) for path in changed if path in before.keys() & after]
        said = (*_on_hooks(changed), *git.warnings)
        return CommitOutcome("", result.output, said, result.blocked, tuple(corrections))
    notes = []
    committed = await asyncio.to_thread(index.entries, new_head)
    if altered := sorted({path for path, _ in agreed.items() ^ committed.items()}):
        notes.append(f"A hook changed what was committed of {name_some(altered, MAX_NAMED)}.")
    if kept := await index.follow(old_head, new_head, chosen):
        notes.append(f"You had staged another version of {name_some(kept, MAX_NAMED)}, which is still staged.")
    changed = _changed_files(await git.finish(tree))
    notes += _on_hooks([path for path in changed if path not in altered])
    return CommitOutcome(new_head, result.output, (*notes, *git.warnings), result.blocked)


def _check(workspace: Workspace, message: str) -> str:
    """Returns the message's first line."""
    repository = GitRepository.at(workspace.root / ".git")
    if not repository.exists:
        raise SessionError("This folder is not in a git repository. Run `git init` first.")
    if not message.strip() or "\0" in message:
        raise SessionError("Write a message for the commit, in plain text.")
    if message.strip() == template_of(workspace).strip():
        raise SessionError("The message is still your template. Fill it in.")
    heads = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD")
    is_paused = any(repository.try_run("rev-parse", "-q", "--verify", each) for each in heads)
    if is_paused or repository.run("ls-files", "--unmerged"):
        raise SessionError("A merge, cherry-pick or revert is under way. Finish or abort it in git first.")
    return message.strip().splitlines()[0]


def _chosen(review: Review, hunks: Sequence[Hunk], corrections: Sequence[Correction]) -> list[ChosenFile]:
    chosen = []
    for file in files_of(review, hunks):
        if file.private:
            raise SessionError(f"{file.path} is ignored or secret. Leave it out, or commit it with git yourself.")
        if file.worktree:
            raise SessionError(f"{file.path} is in the worktree {file.worktree}. Leave it out, or commit it there.")
        ids = {each.id for each in hunks if each.path == file.path}
        own = [each for each in review.hunks(file.path) if each.id in ids]
        if len(own) != len(ids):
            raise SessionError(f"A chosen hunk of {file.path} has changed. Review it again.")
        corrected = [each for each in corrections if each.path == file.path]
        content = review.contents(file.path)[1]
        earlier = review.earlier_contents(file.path) if content else []
        is_all_chosen = earlier[:1] == [without_hunks(content or b"", own)]
        chosen.append(ChosenFile(file, own, content, corrected, earlier[1:] if is_all_chosen else ()))
    if not chosen:
        raise SessionError("Choose a hunk to commit first.")
    return chosen


def _check_unchanged(workspace: Workspace, review: Review, chosen: list[ChosenFile]) -> None:
    """Lines are committed as they were reviewed, but a whole file is read from the tree."""
    whole = [each for each in chosen if each.is_whole]
    if not whole:
        return
    with closing(Changes(workspace)) as changes:
        now = changes.review(review.scope)
        paths = {each.path for each in now.files}
        for file, hunks, *_ in whole:
            if file.path not in paths or not {each.id for each in hunks} <= {each.id for each in now.hunks(file.path)}:
                raise SessionError(f"{file.path} has changed since the review. Review it again.")


def _on_disk(workspace: Workspace, chosen: list[ChosenFile]) -> dict[str, bytes]:
    """Follows no link, which a hook could have pointed at a secret."""
    files = {each.file.path: workspace.root / each.file.path for each in chosen if each.has_lines}
    return {
        path: read_plain_file(str(file)) for path, file in files.items() if file.is_file() and file.resolve() == file
    }


def _head(workspace: Workspace) -> str:
    """Empty on a branch with no commit yet."""
    return (GitRepository.at(workspace.root / ".git").try_run("rev-parse", "-q", "--verify", "HEAD") or "").strip()


def _changed_files(checkpoints: list[Checkpoint]) -> list[str]:
    return sorted({change.path for each in checkpoints for change in each.changes if not change.private})


def _on_hooks(changed: list[str]) -> list[str]:
    if not changed:
        return []
    return [f"A hook changed {name_some(changed, MAX_NAMED)}. Undo can take that back."]
