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

from sentinel_tui.journal.cards import Detail
from sentinel_tui.policy.gates import CI_FILE, MIGRATION, gated_name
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
RADIUS = "Blast radius of"
SECRET_NOT_SHOWN = "It holds secrets, so its content is not shown."
NOT_KNOWN = "The new text is not known beforehand."

FileChange = tuple[str, str | None, str | None]
"""A relative path, its text before and its text after. None is no file."""


async def gate_details(
    changes: Sequence[FileChange],
    locations: Locations,
    *,
    unknown: Collection[str] = (),
    diffs: bool = True,
    are_gated: bool = False,
) -> list[Detail]:
    """Paths in `unknown` are shown as they are. With `are_gated`, one that only a link gates is not passed over."""
    return await asyncio.to_thread(_details, changes, locations, unknown, diffs, are_gated)


def _details(
    changes: Sequence[FileChange], locations: Locations, unknown: Collection[str], diffs: bool, are_gated: bool
) -> list[Detail]:
    gated = [(each, gated_name(locations.absolute(each[0]), locations)) for each in changes]
    kinds = {change: found[1] if found else "" for change, found in gated if found or are_gated}
    shown = list(kinds)[:MAX_FILES]
    standings = _standings([change[0] for change in shown if kinds[change] == MIGRATION], locations.root)
    questions = {
        change: question
        for change in shown
        if (question := _question(change, kinds[change], standings, locations, is_known=change[0] not in unknown))
    }
    answers = dict(zip(questions, _answers(list(questions.values())), strict=True))
    radii, texts = [], []
    for change in shown:
        path, before, after = change
        is_known, findings = path not in unknown, answers.get(change, [])
        if change in answers and _is_long(change):
            note = f"Not parsed, so its effects are not known: it is longer than {MAX_PARSED:,} characters."
            findings = [*(findings if kinds[change] == MIGRATION else ()), note]
        if before is not None and after is None and is_known:
            findings = findings or ["Deletes the file."]
        if not is_known:
            findings = [NOT_KNOWN + " As the file is now:" * bool(findings), *findings]
        if findings:
            radii.append(Detail(f"{RADIUS} {path}", "\n".join(findings)))
        if (
            diffs
            and is_known
            and (before, after) != (None, None)
            and not leads_to_secret(locations.absolute(path), locations.root)
        ):
            texts.append(Detail(path, text_diff(before or "", after or "") or "(no change to its lines)", "diff"))
    if rest := [change[0] for change in list(kinds)[MAX_FILES:]]:
        radii.append(Detail(f"{len(rest):,} more gated files, not examined", "\n".join(rest)))
    return radii + texts


def _is_long(change: FileChange) -> bool:
    return any(len(text or "") > MAX_PARSED for text in change[1:])


def _question(
    change: FileChange, kind: str, standings: dict[str, str], locations: Locations, *, is_known: bool
) -> list[object]:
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
    later = _later(Path(locations.absolute(path)), before or after or "", locations.root)
    return ["migration", path, before, after, standings.get(path, "unknown"), later]


def _answers(questions: list[list[object]]) -> list[list[str]]:
    """A few lines of nested SQL can keep a parser busy for hours, and a thread cannot be stopped."""
    command, printed = [sys.executable, "-P", "-m", "sentinel_tui.policy.radius"], b""
    try:
        if questions:
            fed = json.dumps(questions).encode()
            printed = subprocess.run(command, cwd="/", input=fed, capture_output=True, timeout=PARSING_SECONDS).stdout
    except (subprocess.TimeoutExpired, OSError) as error:
        printed = getattr(error, "stdout", None) or b""
    answers = [json.loads(line) for line in printed.split(b"\n")[:-1]]
    unanswered = ["Not parsed, so its effects are not known: reading it did not finish."]
    return answers + [unanswered] * (len(questions) - len(answers))


def _standings(paths: list[str], root: str) -> dict[str, str]:
    """Only trees and refs are read, so no filter, hook or helper of the repository's runs."""

    def git(*words: str) -> list[str] | None:
        done = run_git(f"{root}/.git", "--literal-pathspecs", *words)
        if done.returncode:
            return None
        return os.fsdecode(done.stdout).split("\0" if "-z" in words else None)

    standings: dict[str, str] = {}
    newest = ("--sort=-committerdate", f"--count={MAX_REMOTE_BRANCHES}", "--format=%(objectname)", "refs/remotes")
    with suppress(GitError):
        if paths and (remotes := git("for-each-ref", *newest)) is not None:
            standings = dict.fromkeys(paths, "uncommitted")
            for commit in dict.fromkeys(["HEAD", "@{upstream}", *remotes]):
                held = git("ls-tree", "-r", "-z", "--name-only", "--full-tree", commit, "--", *paths) or []
                standings |= dict.fromkeys(held, "committed" if commit == "HEAD" else "pushed")
    return standings


def _later(file: Path, text: str, root: str) -> list[str]:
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
    """None where there is no file to read. A long one is cut just past LARGEST_READ."""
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
