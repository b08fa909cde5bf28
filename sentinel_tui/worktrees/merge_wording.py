"""What the person and the agent are told about a landing."""

import shlex

from sentinel_tui.clipping import name_some
from sentinel_tui.worktrees.merge_plan import LandingFile, MergePlan, MergeSource

MAX_NAMED = 20
_STATUSES = {"A": "new", "D": "deleted"}


def heading(plan: MergePlan) -> str:
    if plan.method == "pull request":
        return f"Open a pull request from {plan.branch} into {plan.target}"
    return f"{plan.method.title()} {plan.branch or plan.tip[:12]} into {plan.target}"


def contents(plan: MergePlan) -> list[str]:
    """What lands and what does not, apart from the list of files."""
    lines = [f"Commit: {subject}" for subject in plan.subjects[-MAX_NAMED:]]
    if len(plan.subjects) > MAX_NAMED:
        lines.insert(0, f"{len(plan.subjects) - MAX_NAMED:,} earlier commits")
    if plan.uncommitted:
        lines.append(f"Not yet committed, and lands too: {name_some(plan.uncommitted, 5)}")
    if plan.staying:
        lines.append(f"Does not land, as a secret or a nested repository: {name_some(plan.staying, MAX_NAMED)}")
    return lines


def file_size(file: LandingFile) -> str:
    return f"{_STATUSES.get(file.status, '')} +{file.lines_added} -{file.lines_removed}".strip()


def nothing_to_land(plan: MergePlan) -> str:
    return f"Nothing to land: {plan.target} already has all the work in {plan.source.worktree.root}."


def success(source: MergeSource, commit: str, checkpoint: str) -> str:
    return (
        f"Landed on {source.into or 'HEAD'}, as {commit[:12]}."
        f" To take it back, run `sentinel checkpoint undo {checkpoint}` in {source.origin.root}."
    )


def obstacle(plan: MergePlan) -> str:
    """Why the plan cannot be carried out, or ''."""
    if plan.conflicts:
        return conflict(plan.target, plan.conflicts)
    if plan.overlaps:
        return overlap(plan.overlaps)
    return ""


def conflict(target: str, paths: tuple[str, ...]) -> str:
    return f"This work conflicts with {target} in {name_some(paths, MAX_NAMED)}. Nothing was changed."


def overlap(paths: tuple[str, ...]) -> str:
    return (
        f"Landing would overwrite your uncommitted work in {name_some(paths, MAX_NAMED)}. Nothing was changed."
        " Commit, stash or move that first."
    )


def prompt_for_agent(plan: MergePlan, paths: tuple[str, ...]) -> str:
    """File names are the agent's own words, so none of this may count as typed."""
    target = shlex.quote(plan.target)
    if plan.method == "rebase":
        steps = f"run `git rebase {target}`. Resolve each conflict, `git add` it, and run"
        steps += " `GIT_EDITOR=true git rebase --continue`."
    else:
        steps = f"run `git merge {target}`. Resolve each conflict, `git add` it, and run `git commit --no-edit`."
    return (
        f"Your work cannot land yet: it conflicts with {plan.target} in {name_some(list(map(ascii, paths)), 100)}."
        f" In this worktree, commit any uncommitted work, then {steps} Keep what both sides meant, leave no conflict"
        f" markers, and run the tests. Do not push, and do not move {plan.target}."
    )
