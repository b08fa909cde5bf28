"""The roles that name files: to read, search, change or delete, or to choose what runs."""

import os

from sentinel_tui.shell.files import GLOB
from sentinel_tui.shell.roles.call import BULK_DELETE, ProgramCall
from sentinel_tui.shell.types import Search
from sentinel_tui.shell.values import Matched

MAX_PATTERNS = 100
"""Past this, a search counts as opening every file."""
SEARCHES = {
    "all": Search(),
    "links": Search(follows_links=True),
    "visible": Search(hidden=False, ignored=False),
    "unignored": Search(ignored=False),
    "tracked": Search(untracked=False),
}


def as_search(call: ProgramCall, value: str, flag: str) -> None:
    call.search = call.search or _search_of(call)
    if value != "-":
        call.touch(value, "search", call.search)


def _search_of(call: ProgramCall) -> Search:
    include: list[str] = []
    exclude: list[str] = []
    excludes_files = False
    for each in call.arguments.flags:
        pattern = ""
        if isinstance(each.value, str):
            pattern = each.value
        if each.role == "exclude":
            if "dir" in each.name:
                exclude.append(f"{pattern}/")
            else:
                exclude.append(pattern)
                excludes_files = True
        elif each.role == "include" and pattern.startswith("!"):
            bare = pattern[1:].removeprefix("**/").removesuffix("/**")
            if bare == pattern[1:]:
                exclude += [bare, bare.rstrip("/") + "/"]
            else:
                exclude += [bare + "/"]
        elif each.role == "include":
            # After a first --exclude, grep reads every file that no pattern names.
            if pattern and (include or not excludes_files):
                include.append(pattern)
            else:
                include.append("*")
    kind, unignores = SEARCHES[call.program.searches], call.files.has_changed_ignores
    hidden, ignored = kind.hidden or unignores, kind.ignored or unignores
    if len(include) + len(exclude) > MAX_PATTERNS:
        return Search(follows_links=kind.follows_links)
    return Search(
        hidden=hidden,
        ignored=ignored,
        untracked=kind.untracked,
        follows_links=kind.follows_links,
        include=tuple(include),
        exclude=tuple(exclude),
    )


def as_change(call: ProgramCall, value: str, flag: str) -> None:
    """Rewritten in place, so read as well."""
    call.touch(value, "read")
    call.touch(value, "write", rewrites=call.program.grade != "run")


def as_delete(call: ProgramCall, value: str, flag: str) -> None:
    if isinstance(value, Matched):
        call.builder.raise_to("destroy", BULK_DELETE)
    call.touch(value, "delete")


def as_tree(call: ProgramCall, value: str, flag: str) -> None:
    touches = call.touch(value, "write", rewrites=False)
    is_pattern = isinstance(value, Matched) or GLOB.search(value) or value.startswith(":")
    if is_pattern or value.endswith(("/", ".")) or any(call.files.is_folder(each.path) for each in touches):
        call.builder.raise_to("destroy", "It discards the changes to many files at once.")


def as_file(call: ProgramCall, value: str, flag: str) -> None:
    touches = call.touch(value, "read")
    if not touches:
        call.builder.confusion = "It takes its instructions from another command."
    for touch in touches:
        call.builder.files.append(touch.path)
        call.builder.keep(call.locations.shown(touch.path), flag)


def read_if_file(call: ProgramCall, value: str) -> None:
    """For a word that is usually no path, but that some build of the program would open."""
    if "\n" not in value and value.count("/") < 100:
        for path in call.files.leads_to(value, call.builder.cwd):
            if os.path.isfile(path):
                call.touch(value, "read")
