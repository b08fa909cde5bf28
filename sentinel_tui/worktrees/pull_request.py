"""Pushes a worktree's branch and opens a pull request through `gh`. No undo takes either back."""

import asyncio
import os
import shlex
import shutil
import subprocess
from pathlib import Path

from msgspec import Struct

from sentinel_tui.errors import SessionError
from sentinel_tui.journal.redaction import Redactor
from sentinel_tui.repo.git import git_program
from sentinel_tui.workspace.contained_git import ContainedGit
from sentinel_tui.worktrees.merge_git import TreeGit
from sentinel_tui.worktrees.merge_plan import MergePlan
from sentinel_tui.worktrees.merge_steps import MergeSteps, require

TIMEOUT_SECONDS = 600


class Destination(Struct, frozen=True):
    """Where a pull request's branch is pushed, and the `gh` that opens it."""

    remote: str
    url: str
    gh: str
    warning: str
    """What the person agrees to."""
    uses_lfs: bool


def destination_of(plan: MergePlan) -> Destination:
    """Raises SessionError if no pull request can be opened."""
    workspace = plan.source.origin
    if not plan.branch or not plan.source.into or plan.branch == plan.source.into:
        raise SessionError("A pull request needs a branch in the worktree, and another to go into.")
    origin = TreeGit(workspace.root, workspace.environment)
    remotes = origin.run("remote").split()
    preferred = (f"branch.{plan.source.into}.pushremote", "remote.pushdefault", f"branch.{plan.source.into}.remote")
    candidates = [*map(origin.settings.get, preferred), "origin", *remotes]
    remote = next((name for name in candidates if name and name in remotes), "")
    if not remote:
        raise SessionError("This repository has no remote to push to. Add one with `git remote add`.")
    gh = shutil.which("gh", path=_search_path(plan))
    if not gh:
        raise SessionError("A pull request needs GitHub's `gh`, which is not on PATH. Install it.")
    url = origin.run("remote", "get-url", "--push", remote)
    shown = Redactor(workspace.environment).widely(url)
    warning = f"This pushes {plan.branch} to {remote} ({shown}). No undo takes that back."
    uses_lfs = "filter.lfs.clean" in origin.settings and any((origin.common / "lfs/objects").glob("*"))
    if uses_lfs and (address := origin.run("config", "--file=.lfsconfig", "--get-regexp", "url$", statuses=(0, 1))):
        warning += f" Git LFS files go where .lfsconfig says: {Redactor(workspace.environment).widely(address)!a}."
    return Destination(remote, url, gh, warning, uses_lfs)


async def open_pull_request(plan: MergePlan, steps: MergeSteps, message: str) -> str:
    """Returns what `gh` printed, which is the request's address."""
    destination = await asyncio.to_thread(destination_of, plan)
    worktree = await asyncio.to_thread(TreeGit, plan.source.worktree.root, plan.source.worktree.environment)
    async with steps.step_in_worktree() as git:
        await steps.commit_uncommitted(git)
        commit = await asyncio.to_thread(worktree.commit_id, "HEAD")
        await _run_push_hook(git, worktree, destination, plan.branch, commit)
        await git.finish(expected=plan.expected)
    return await asyncio.to_thread(_publish, plan, destination, commit, message)


async def _run_push_hook(
    git: ContainedGit, worktree: TreeGit, destination: Destination, branch: str, commit: str
) -> None:
    """Runs `pre-push` contained, with what git would give it. The push itself then runs no hook."""
    folder = await asyncio.to_thread(worktree.run, "config", "--path", "core.hooksPath", statuses=(0, 1))
    hook = worktree.root / (folder or worktree.common / "hooks") / "pre-push"
    if not os.access(hook, os.X_OK):
        return
    pushed = await asyncio.to_thread(worktree.commit_id, f"refs/remotes/{destination.remote}/{branch}")
    update = f"refs/heads/{branch} {commit} refs/heads/{branch} {pushed or '0' * len(commit)}"
    command = shlex.join([str(hook), destination.remote, destination.url])
    text = f"printf '%s\\n' {shlex.quote(update)} | {command}"
    # The hook has no logins, so Git LFS files are uploaded with the push.
    require(await git.run_text(text, variables={"GIT_LFS_SKIP_PUSH": "1"}), "The pre-push hook")


def _publish(plan: MergePlan, destination: Destination, commit: str, message: str) -> str:
    git = [git_program(_search_path(plan)), "-c", f"core.hooksPath={os.devnull}", "-c", "core.fsmonitor="]
    if destination.uses_lfs:
        upload = ["lfs", "push", "--", destination.remote, commit]
        _run(plan, [*git, *upload], "The work is committed, but its Git LFS files could not be uploaded")
    push = ["push", "--no-follow-tags", "--recurse-submodules=no", "--", destination.remote]
    _run(plan, [*git, *push, f"{commit}:refs/heads/{plan.branch}"], "The work is committed, but the push failed")
    title, _, body = message.partition("\n")
    body = body.strip() or "\n".join(f"- {subject}" for subject in plan.subjects)
    options = [f"--head={plan.branch}", f"--base={plan.source.into}", f"--title={title}", f"--body={body}"]
    return _run(plan, [destination.gh, "pr", "create", *options], f"{plan.branch} was pushed, but gh failed")


def _run(plan: MergePlan, command: list[str], failure: str) -> str:
    """Runs in the origin, with the person's logins and no terminal."""
    origin = plan.source.origin
    environment = {**origin.environment, "PATH": _search_path(plan), "GIT_TERMINAL_PROMPT": "0"}
    try:
        done = subprocess.run(
            command,
            cwd=origin.root,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=TIMEOUT_SECONDS,
            start_new_session=True,
        )
    except subprocess.TimeoutExpired:
        raise SessionError(f"{failure}: no answer came within {TIMEOUT_SECONDS // 60} minutes.") from None
    if done.returncode:
        raise SessionError(f"{failure}.\n{Redactor(origin.environment).widely(done.stderr).strip()}")
    return done.stdout.strip()


def _search_path(plan: MergePlan) -> str:
    """PATH without the folders of either tree, where the agent could have put a program."""
    trees = (plan.source.origin.root, plan.source.worktree.root)
    folders = plan.source.origin.environment.get("PATH", os.defpath).split(os.pathsep)
    absolute = [folder for folder in folders if os.path.isabs(folder)]
    return os.pathsep.join(each for each in absolute if not any(map(Path(each).resolve().is_relative_to, trees)))
