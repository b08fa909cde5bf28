"""Carries out a landing, with git's hooks, filters and merge drivers contained.

All commits are made in the worktree, and taken back there if anything fails. The origin then only moves forward to
the result. Git does that beside unrelated staged work, which it refuses for a real merge.
"""

import asyncio
import os
import shlex
from time import time

from msgspec import Struct

from sentinel_tui.checkpoints.git_repository import as_path_list
from sentinel_tui.clipping import end_of
from sentinel_tui.errors import SessionError
from sentinel_tui.workspace.contained_git import ContainedGit, GitResult
from sentinel_tui.worktrees import merge_wording
from sentinel_tui.worktrees.merge_git import TreeGit
from sentinel_tui.worktrees.merge_plan import MergePlan, overlaps

MAX_OUTPUT = 4000
LANDED_REFS = "refs/sentinel/landed"
LANDED_KEPT = 20
LANDED_SECONDS = 30 * 24 * 3600
# The branch's own settings could otherwise stash the person's work, or stop before the commit.
_MERGE = ("merge", "--no-autostash", "--no-squash", "--no-overwrite-ignore", "--no-stat")


class MergeConflict(SessionError):
    """Nothing was changed. `prompt` asks the agent to resolve it."""

    def __init__(self, plan: MergePlan, paths: tuple[str, ...]) -> None:
        super().__init__(merge_wording.conflict(plan.target, paths))
        self.prompt = merge_wording.prompt_for_agent(plan, paths)


class Landed(Struct, frozen=True):
    """A landing that was made."""

    commit: str
    checkpoint: str
    """In the origin's history."""
    warnings: tuple[str, ...]


class MergeSteps:
    """One attempt at a plan."""

    def __init__(self, plan: MergePlan, message: str, *, may_run_uncontained: bool) -> None:
        self._plan = plan
        self._message = message
        self._may_run_uncontained = may_run_uncontained
        source = plan.source
        self._worktree = TreeGit(source.worktree.root, source.worktree.environment)
        self._origin = TreeGit(source.origin.root, source.origin.environment)

    async def land(self) -> Landed:
        plan = self._plan
        async with self.step_in_worktree() as git:
            await self.commit_uncommitted(git)
            await self._join(git)
            await git.finish(expected=plan.expected)
            try:
                return await self._advance_origin(await self._head())
            except BaseException:
                await git.take_back()
                raise

    def step_in_worktree(self) -> ContainedGit:
        return ContainedGit(
            self._plan.source.worktree,
            merge_wording.heading(self._plan),
            may_run_uncontained=self._may_run_uncontained,
        )

    async def commit_uncommitted(self, git: ContainedGit) -> None:
        if not self._plan.uncommitted:
            return
        paths = git.scratch / "paths"
        paths.write_bytes(os.fsencode(as_path_list(self._plan.unstaged)))
        add = git.command("update-index", "--add", "--remove", "--replace", "-z", "--stdin")
        require(await git.run_text(f"{add} < {shlex.quote(str(paths))}"), "Adding the worktree's files")
        # A squash replaces this commit, and runs the hooks then.
        options = self._interim_options()
        require(await git.run("commit", "--quiet", *options, "-m", self._message), "Committing the worktree's files")

    def _interim_options(self) -> tuple[str, ...]:
        if self._plan.method == "squash":
            return ("--no-verify", "--no-gpg-sign")
        return ()

    async def _join(self, git: ContainedGit) -> None:
        """Leaves the worktree on the commit that is to land, which builds on the origin's."""
        plan, work = self._plan, await self._head()
        has_diverged = await asyncio.to_thread(self._worktree.base_of, plan.origin_tip, work) != plan.origin_tip
        if has_diverged and plan.method == "rebase":
            options = ("--no-autostash", "--no-autosquash", "--no-fork-point", *self._without_other_branches())
            await self._require_no_conflict(await git.run("rebase", "--quiet", *options, plan.origin_tip))
        elif has_diverged:
            subject = f"Merge branch '{plan.branch or work[:12]}' into {plan.target}"
            options = ("--no-ff", "--commit", "--no-edit", "--no-log", *self._interim_options())
            await self._require_no_conflict(await git.run(*_MERGE, *options, "-m", subject, plan.origin_tip))
        if plan.method == "squash":
            require(await git.run("reset", "--soft", plan.origin_tip), "Squashing")
            require(await git.run("commit", "--quiet", "-m", self._message), "Committing the squashed work")
        elif plan.method == "merge" and has_diverged:
            await self._put_origin_first(git, work)

    def _without_other_branches(self) -> tuple[str, ...]:
        """Only a git that has the setting knows the option."""
        if "rebase.updaterefs" in self._worktree.settings:
            return ("--no-update-refs",)
        return ()

    async def _put_origin_first(self, git: ContainedGit, work: str) -> None:
        """Makes the merge commit again with its parents swapped, as if it had been made in the origin."""
        read = self._worktree.run
        message = await asyncio.to_thread(read, "log", "-1", "--no-show-signature", "--format=%B")
        options = ["-p", self._plan.origin_tip, "-p", work, "-m", message.strip()]
        if await asyncio.to_thread(read, "config", "--bool", "commit.gpgsign", statuses=(0, 1)) == "true":
            options.append("-S")
        made = git.scratch / "commit"
        command = f"{git.command('commit-tree', *options, 'HEAD^{tree}')} > {shlex.quote(str(made))}"
        require(await git.run_text(command, ["commit-tree"]), "Making the merge commit")
        require(await git.run("reset", "--soft", made.read_text().strip()), "Making the merge commit")

    async def _require_no_conflict(self, result: GitResult) -> None:
        """Finds those that no trial could: a merge driver's, or any under an old git."""
        if not result.ok:
            unmerged = await asyncio.to_thread(self._worktree.run, "ls-files", "-z", "--unmerged")
            paths = tuple(dict.fromkeys(row.partition("\t")[2] for row in unmerged.split("\0")[:-1]))
            if paths:
                raise MergeConflict(self._plan, paths)
        require(result, f"The {self._plan.method}")

    async def _advance_origin(self, commit: str) -> Landed:
        plan = self._plan
        label = merge_wording.heading(plan)
        async with ContainedGit(plan.source.origin, label, may_run_uncontained=self._may_run_uncontained) as git:
            await asyncio.to_thread(self._require_origin_ready, commit)
            require(await git.run(*_MERGE, "--quiet", "--ff-only", commit), f"Updating {plan.target}")
            made = await git.finish(expected=commit)
        # An undo in the origin must not leave the work without a ref, once its own branch has gone.
        await asyncio.to_thread(self._origin.run, "update-ref", f"{LANDED_REFS}/{commit[:12]}", commit)
        await asyncio.to_thread(prune_landed_refs, self._origin)
        return Landed(commit, made[-1].id, tuple(git.warnings))

    def _require_origin_ready(self, commit: str) -> None:
        """Hooks take time, in which the person may have gone on working."""
        plan, origin = self._plan, self._origin
        if (origin.branch(), origin.commit_id("HEAD")) != (plan.source.into, plan.origin_tip):
            raise SessionError(f"{plan.target} moved meanwhile, so nothing was changed. Try again.")
        if paths := overlaps(origin, origin.changes(plan.origin_tip, commit)):
            raise SessionError(merge_wording.overlap(tuple(paths)))

    async def _head(self) -> str:
        return await asyncio.to_thread(self._worktree.commit_id, "HEAD")


def prune_landed_refs(origin: TreeGit) -> None:
    """Deletes old refs whose work the branch holds. That of an undone landing may be the only one, so it stays."""
    options = ("--merged=HEAD", "--sort=-committerdate", "--format=%(committerdate:unix) %(refname)")
    rows = [line.split() for line in origin.run("for-each-ref", *options, LANDED_REFS).splitlines()]
    old = [name for date, name in rows[LANDED_KEPT:] if int(date) < time() - LANDED_SECONDS]
    if old:
        origin.run("update-ref", "--no-deref", "--stdin", stdin="".join(f"delete {name}\n" for name in old))


def require(result: GitResult, action: str) -> None:
    if not result.ok:
        raise SessionError(f"{action} failed, so nothing was changed.\n{end_of(result.output, MAX_OUTPUT).strip()}")
