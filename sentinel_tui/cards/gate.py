"""What a gate's card shows: the blast radius of each change, then its diff."""

import asyncio
import difflib
import json
import os
import subprocess
import sys
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sentinel_tui.journal.cards import Detail
from sentinel_tui.policy.gates import gated_name
from sentinel_tui.policy.radius.effects import Radius
from sentinel_tui.repo.gates import CI_FILE, MIGRATION
from sentinel_tui.repo.git import GitError, run_git
from sentinel_tui.repo.links import is_secret_in_tree
from sentinel_tui.repo.paths import Locations

MAX_READ = 2_000_000
MAX_PARSED = 200_000
MAX_DIFFED_LINES = 5_000
MAX_FILES = 20
PARSING_SECONDS = 10
MAX_REMOTE_BRANCHES = 20
MAX_NEIGHBOURS = 2_000
GATE_TITLE = "Open this gate?"
SECRET_NOT_SHOWN = "It holds secrets, so its content is not shown."
TOO_LONG = f"Not parsed, so its effects are not known: it is longer than {MAX_PARSED:,} characters."
NOT_KNOWN = "The new text is not known beforehand."

FileChange = tuple[str, str | None, str | None]
"""A relative path, its text before and its text after. None is no file."""


class GateReport(NamedTuple):
    """What a card shows about changes to gated files."""

    details: list[Detail]
    radii: list[Radius]
    """Each file's blast radius, which `details` also shows."""


async def gate_details(
    changes: Sequence[FileChange],
    locations: Locations,
    *,
    unknown: Collection[str] = (),
    new: Collection[str] = (),
    diffs: bool = True,
    are_gated: bool = False,
) -> list[Detail]:
    """The details from `examine_changes`, worked out in a thread."""
    report = await asyncio.to_thread(
        examine_changes, changes, locations, unknown=unknown, new=new, diffs=diffs, are_gated=are_gated
    )
    return report.details


def examine_changes(
    changes: Sequence[FileChange],
    locations: Locations,
    *,
    unknown: Collection[str] = (),
    new: Collection[str] = (),
    diffs: bool = True,
    are_gated: bool = False,
) -> GateReport:
    """The blast radius of each gated file among `changes`, and then its diff.

    `unknown` has the paths whose new text is not known, which are described as they are now. `are_gated` says that
    every change is gated, also where the file's own name is not because only a link to it is. `new` has the paths
    that are described as new, even if they have been committed since.
    """
    kinds: dict[FileChange, str] = {}
    for change in changes:
        found = gated_name(locations.absolute(change[0]), locations)
        if found:
            kinds[change] = found[1]
        elif are_gated:
            kinds[change] = ""
    shown = list(kinds)[:MAX_FILES]
    parsed = _parse({change: kinds[change] for change in shown}, locations, unknown, new)
    radii, details, diff_details = [], [], []
    for change in shown:
        path, before, after = change
        is_known = path not in unknown
        radius = _radius(change, kinds[change], parsed.get(change), is_known=is_known)
        if radius.lines:
            radii.append(radius)
            details.append(Detail(f"Blast radius of {path}", "\n".join(radius.lines)))
        has_diff = diffs and is_known and (before, after) != (None, None)
        if has_diff and not leads_to_secret(locations.absolute(path), locations.root):
            diff = text_diff(before or "", after or "") or "(no change to its lines)"
            diff_details.append(Detail(path, diff, "diff"))
    rest = [change[0] for change in list(kinds)[MAX_FILES:]]
    if rest:
        details.append(Detail(f"{len(rest):,} more gated files, not examined", "\n".join(rest)))
    return GateReport(details + diff_details, radii)


def blast_radii(changes: Sequence[FileChange], locations: Locations, *, new: Collection[str]) -> dict[str, Radius]:
    """The blast radius of each change, by its path."""
    kinds = {}
    for change in changes:
        _, kinds[change] = gated_name(locations.absolute(change[0]), locations) or ("", "")
    parsed = _parse(kinds, locations, (), new)
    return {change[0]: _radius(change, kind, parsed.get(change), is_known=True) for change, kind in kinds.items()}


def _parse(
    kinds: dict[FileChange, str], locations: Locations, unknown: Collection[str], new: Collection[str]
) -> dict[FileChange, Radius]:
    """The parser's findings for each migration and CI file."""
    git_states = _git_states([change[0] for change, kind in kinds.items() if kind == MIGRATION], locations.root)
    git_states |= dict.fromkeys(new, "uncommitted")
    requests = {}
    for change, kind in kinds.items():
        request = _parser_request(change, kind, git_states, locations, is_known=change[0] not in unknown)
        if request:
            requests[change] = request
    return dict(zip(requests, _ask_parser(list(requests.values())), strict=True))


def _radius(change: FileChange, kind: str, parsed: Radius | None, *, is_known: bool) -> Radius:
    """One file's blast radius. `parsed` is None for a file that did not go to the parser."""
    _, before, after = change
    lines, alarms = parsed or Radius([], [])
    if parsed is not None and _is_long(change):
        if kind != MIGRATION:
            lines = []
        lines = [*lines, TOO_LONG]
    if not is_known and lines:
        lines = [f"{NOT_KNOWN} As the file is now:", *lines]
    elif not is_known:
        lines = [NOT_KNOWN]
    elif before is not None and after is None and not lines:
        lines = ["Deletes the file."]
    return Radius(lines, alarms)


def _is_long(change: FileChange) -> bool:
    return any(len(text or "") > MAX_PARSED for text in change[1:])


def _parser_request(
    change: FileChange, kind: str, git_states: dict[str, str], locations: Locations, *, is_known: bool
) -> list[object]:
    """What to send to policy/radius for this change, or an empty list if it is not to be parsed."""
    path, before, after = change
    if not is_known:
        after = before
    if (
        kind not in (MIGRATION, CI_FILE)
        or (before is None and after is None)
        or leads_to_secret(locations.absolute(path), locations.root)
    ):
        return []
    if _is_long(change):
        before, after = before and "", after and ""
    if kind == CI_FILE:
        if is_known:
            return ["pipeline", path, before, after]
        return ["summary", path, before]
    later = _later_migrations(Path(locations.absolute(path)), before or after or "", locations.root)
    return ["migration", path, before, after, git_states.get(path, "unknown"), later]


def _ask_parser(requests: list[list[object]]) -> list[Radius]:
    """Parses in a child process: nested SQL can keep a parser busy for hours, and a thread cannot be stopped."""
    command, printed = [sys.executable, "-P", "-m", "sentinel_tui.policy.radius"], b""
    try:
        if requests:
            stdin = json.dumps(requests).encode()
            printed = subprocess.run(command, cwd="/", input=stdin, capture_output=True, timeout=PARSING_SECONDS).stdout
    except (subprocess.TimeoutExpired, OSError) as error:
        printed = getattr(error, "stdout", None) or b""
    answers = [Radius(*json.loads(line)) for line in printed.split(b"\n")[:-1]]
    unanswered = Radius(["Not parsed, so its effects are not known: reading it did not finish."], [])
    return answers + [unanswered for _ in requests[len(answers) :]]


def _git_states(paths: list[str], root: str) -> dict[str, str]:
    """Whether each path is uncommitted, committed or pushed. It runs no filter or hook of the repository's."""

    def git(*words: str) -> list[str] | None:
        done = run_git(f"{root}/.git", "--literal-pathspecs", *words)
        if done.returncode:
            return None
        return os.fsdecode(done.stdout).split("\0" if "-z" in words else None)

    git_states: dict[str, str] = {}
    newest = ("--sort=-committerdate", f"--count={MAX_REMOTE_BRANCHES}", "--format=%(objectname)", "refs/remotes")
    with suppress(GitError):
        if paths and (remotes := git("for-each-ref", *newest)) is not None:
            git_states = dict.fromkeys(paths, "uncommitted")
            for commit in dict.fromkeys(["HEAD", "@{upstream}", *remotes]):
                held = git("ls-tree", "-r", "-z", "--name-only", "--full-tree", commit, "--", *paths) or []
                git_states |= dict.fromkeys(held, "committed" if commit == "HEAD" else "pushed")
    return git_states


def _later_migrations(file: Path, text: str, root: str) -> list[str]:
    """The names of the migrations that come after this one."""
    from sentinel_tui.policy.radius.migrations import has_revision, later_by_name, later_by_revision

    # Prisma gives each migration a folder.
    if file.name.lower() in ("migration.sql", "up.sql", "down.sql"):
        file = file.parent
    names = []
    if os.path.isdir(file.parent) and os.access(file.parent, os.R_OK):
        names = sorted(os.listdir(file.parent))
    if not has_revision(text):
        return later_by_name(file.name, names)
    scripts = [name for name in names if name.endswith(".py") and name != file.name][:MAX_NEIGHBOURS]
    scripts = [name for name in scripts if not leads_to_secret(file.parent / name, root)]
    return later_by_revision(text, {name: (file_text(file.parent / name) or "")[:5_000] for name in scripts})


def leads_to_secret(path: Path | str, root: str) -> bool:
    """Whether the absolute path is a secret, or a link to one."""
    return is_secret_in_tree(os.path.normpath(path), root) or is_secret_in_tree(os.path.realpath(path), root)


def file_text(path: Path | str) -> str | None:
    """The file's text, cut just past MAX_READ, or None if there is no file to read."""
    with suppress(OSError):
        if os.path.isfile(path):
            with open(path, encoding="utf-8", errors="replace", newline="") as file:
                return file.read(MAX_READ + 1)
    return None


def text_diff(before: str, after: str) -> str:
    old, new = before.splitlines(), after.splitlines()
    if max(len(before), len(after)) > MAX_READ or len(old) * len(new) > MAX_DIFFED_LINES**2:
        return f"(too long to compare: {len(before):,} characters or more before, {len(after):,} after)"
    return "\n".join(list(difflib.unified_diff(old, new, lineterm=""))[2:])
