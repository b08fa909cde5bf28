"""Turns what the tracer refused into what a person could grant."""

import os
from collections.abc import Iterable, Sequence

from sentinel_tui.repo.build_output import kind_by_name
from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.repo.paths import upwards, within, within_any
from sentinel_tui.sandbox.denial import Denial
from sentinel_tui.sandbox.diagnosis import MAX_FINDINGS
from sentinel_tui.sandbox.gitdirs import control_file
from sentinel_tui.sandbox.write_rules import WriteRules

_NOT_OPEN_FOR_WRITING = lazy(r"(?i)bad file descriptor|EBADF")


def worth_reporting(
    refused: Sequence[Denial], guessed: Iterable[Denial], rules: WriteRules, output: str, *, ok: bool
) -> list[Denial]:
    """`guessed` is what the output suggests. It counts only for what the tracer does not rule on."""
    refused = _attempted(refused, output)
    found = [_widened(denial, rules) for denial in refused if not _is_routine(denial, rules, output, ok=ok)]
    # The mounts cannot explain the tracer's refusals, so the guess falls on the program whose name begins the error.
    speakers = {line.partition(": ")[0] for line in output.splitlines()} if found else set()
    for denial in guessed:
        if denial.kind == "write" and denial.target in speakers:
            continue
        is_ruled_on = any(within(denial.target, top) for top in (rules.root, *rules.git_folders))
        if not (is_ruled_on and denial.kind in ("write", "git")):
            found.append(denial)
    return list(dict.fromkeys(found))[:MAX_FINDINGS]


def _attempted(refused: Sequence[Denial], output: str) -> list[Denial]:
    """The tracer does not see a write to a file that it gave for reading alone. Only the program's error tells."""
    found = [each for each in refused if not each.is_only_opened]
    if _NOT_OPEN_FOR_WRITING.search(output):
        opened = [Denial(each.kind, each.target) for each in refused if each.is_only_opened]
        found += [each for each in opened if os.path.basename(each.target) in output] or opened
    return found


def _is_routine(denial: Denial, rules: WriteRules, output: str, *, ok: bool) -> bool:
    """Whether programs try this as a matter of course, and do as well without."""
    if denial.kind == "secret":
        return ok  # as a search does
    git_folder = _git_folder(denial.target, rules)
    if not git_folder:
        is_in_temp = within_any(denial.target, rules.temp) and not within(denial.target, rules.root)
        return is_in_temp and ok and os.path.basename(denial.target) not in output  # Tools tidy up after each other.
    if denial.target.endswith("/index.lock"):
        return "index.lock" not in output  # `git status` refreshes the index if it can.
    # `git push -u` and `git branch -d` tidy the settings.
    return ok and rules.runs_git and denial.target in (f"{git_folder}/config", f"{git_folder}/config.lock")


def _widened(denial: Denial, rules: WriteRules) -> Denial:
    """One file of a git folder or a dependency folder is of no use alone."""
    path = denial.target
    if denial.kind == "dependency":
        folders = [each for each in upwards(path) if each.startswith(f"{rules.root}/")]
        tops = [each for each in folders if kind_by_name(each, is_highest=True) == "dependencies"]
        return Denial("dependency", min(tops, key=len, default=path))
    git_folder = _git_folder(path, rules)
    if denial.kind == "git":
        return Denial("git", git_folder or path)
    if denial.kind == "write" and git_folder:
        return Denial("write", control_file(path, git_folder) or path)
    return denial


def _git_folder(path: str, rules: WriteRules) -> str:
    """The highest git folder that holds the path, or ''."""
    folders = [each for each in upwards(path) if each in rules.git_folders or os.path.basename(each) == ".git"]
    return min(folders, key=len, default="")
