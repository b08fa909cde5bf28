"""The roles that only git's arguments have: revisions, branches, staged paths and patches."""

import os
import re
from pathlib import Path

from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.shell.files import GLOB
from sentinel_tui.shell.roles.call import ProgramCall
from sentinel_tui.shell.roles.operands import as_path
from sentinel_tui.shell.types import Search, Touch
from sentinel_tui.shell.values import Unknown, Value

MAX_PATCH = 2_000_000

_DELETED_BY_PATCH = lazy(r"^--- (.*)\n\+\+\+ /dev/null|^rename from (.*)|^diff --git \S+ (.*)\ndeleted file", re.M)
_NAMED_BY_PATCH = lazy(r"^(?:(?:---|\+\+\+) (?!/dev/null)|(?:rename|copy) (?:from|to) |diff --git \S+ )(.*)", re.M)


def checkout_role(call: ProgramCall, position: int, operand: Value) -> str:
    """`git checkout` takes a revision, or paths whose changes it discards, or one and then the other."""
    if _is_path(call, position, operand) or (isinstance(operand, Unknown) and not operand.is_token):
        call.builder.shape, call.builder.why = "git restore", "It discards the changes to the files that it names."
        return "tree"
    return "rev"


def reset_role(call: ProgramCall, position: int, operand: Value) -> str:
    """Given a revision and no path, `git reset` moves the branch."""
    is_alone = len(call.arguments.operands) == 1
    if is_alone and operand not in ("HEAD", "@") and not _is_path(call, position, operand):
        call.builder.raise_to("destroy", "It moves the branch, which rewrites history.")
    return "rev"


def _is_path(call: ProgramCall, position: int, operand: Value) -> bool:
    dashes = call.arguments.dashes_at
    if dashes is not None:
        return position >= dashes
    if position > 0 or not isinstance(operand, str):
        return position > 0
    is_named = os.path.lexists(os.path.join(call.builder.cwd, operand))
    return is_named or re.search(r"[*?\[]|^[.:/]|/$|(?<!\d)\.x$|\.(?!x$)[a-z]{1,5}$", operand) is not None


def as_rev(call: ProgramCall, value: str, flag: str) -> None:
    if call.program.name in ("git checkout", "git switch"):
        call.files.switched_to.append(value)
    if call.program.keep and re.search(call.program.keep, value):
        call.builder.keep(value, flag)
    if ":" in value:
        value = re.sub(r"^\(.*?\)", "", re.sub(r"^:\d(?=:)", "", value).partition(":")[2]).lstrip("/!^")
    call.touch(value, "read")


def as_branch(call: ProgramCall, value: str, flag: str) -> None:
    """A branch to push. With none named, that is the one checked out."""
    if value not in ("HEAD", "@"):
        names = [value]
    else:
        names = call.files.branches(call.builder.cwd)
    for name in filter(re.compile(call.program.keep).search, names):
        call.builder.keep(name, flag)


def as_staged(call: ProgramCall, value: str, flag: str) -> None:
    """What git is given beneath a folder can later be printed or pushed."""
    as_path(call, value, flag)
    is_pattern = GLOB.search(value) or value.startswith(":")
    takes_ignored = call.files.has_changed_ignores or not call.builder.flags.isdisjoint(
        ("-f", "--force", "-a", "--all")
    )
    if is_pattern:
        folders = [call.locations.root]
    else:
        folders = call.files.leads_to(value, call.builder.cwd)
    for folder in folders:
        if call.files.is_folder(folder):
            call.builder.touches.append(Touch(folder, "search", Search(ignored=takes_ignored)))


def as_patch(call: ProgramCall, value: str, flag: str) -> None:
    builder = call.builder
    if "\n" not in value:
        call.touch(value, "read")
        path = os.path.join(builder.cwd, value)
        is_settled = call.files.rewritten.isdisjoint(call.files.leads_to(value, builder.cwd))
        is_small = os.path.isfile(path) and os.path.getsize(path) <= MAX_PATCH and os.access(path, os.R_OK)
        value = ""
        if is_settled and is_small:
            value = Path(path).read_text("utf-8", "replace")
        call.files.spend(value.count("\n") // 10)
    names = _NAMED_BY_PATCH.findall(value)
    is_unusual = "120000" in value or call.arguments.has_unknown_flag
    if not names or is_unusual or builder.cwd != call.locations.root or any('"' in name for name in names):
        builder.confusion = "The files that it changes are named inside a patch that Sentinel cannot read."
    gone = {"".join(found) for found in _DELETED_BY_PATCH.findall(value)}
    renamed = set(re.findall(r"(?m)^rename (?:from|to) (.*)", value))
    for name in dict.fromkeys(names):
        whole = name.partition("\t")[0].rstrip("\r")
        has_prefix = whole.startswith(("a/", "b/")) and name not in renamed
        if has_prefix:
            paths = {whole[2:]}
        else:
            paths = {whole, whole.partition("/")[2]}
        for path in paths:
            if name in gone:
                call.touch(path, "delete")
            else:
                call.touch(path, "write")
