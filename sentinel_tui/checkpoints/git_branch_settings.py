"""Reads and writes the settings of a repository's branches, such as their upstreams."""

from sentinel_tui.checkpoints.git_repository import GitRepository

BranchSettings = tuple[tuple[str, str], ...]
"""Each variable of one branch with its value, in order."""


def branch_settings(repository: GitRepository) -> dict[str, BranchSettings]:
    """By the branch's name."""
    listed = repository.try_run(*_config(repository), "-z", "--get-regexp", r"^branch\..+\.") or ""
    found: dict[str, BranchSettings] = {}
    for row in listed.split("\0")[:-1]:
        name, has_value, value = row.partition("\n")
        branch, _, variable = name.removeprefix("branch.").rpartition(".")
        found[branch] = (*found.get(branch, ()), (variable, value if has_value else "true"))
    return found


def write_branch_settings(
    repository: GitRepository, before: dict[str, BranchSettings], after: dict[str, BranchSettings]
) -> None:
    """Changes those of each branch that are still as they were before."""
    now = branch_settings(repository)
    for branch, settings in before.items():
        if now.get(branch, ()) != settings:
            continue
        if settings:
            repository.run(*_config(repository), "--remove-section", f"branch.{branch}")
        for variable, value in after[branch]:
            repository.run(*_config(repository), "--add", f"branch.{branch}.{variable}", value)


def _config(repository: GitRepository) -> tuple[str, ...]:
    return ("config", "--file", str(repository.common / "config"))
