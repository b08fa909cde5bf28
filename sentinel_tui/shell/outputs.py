"""What a program prints, where a later part of the command uses it."""

import os

from msgspec import structs

from sentinel_tui.repo.paths import Locations
from sentinel_tui.shell.arguments import Arguments
from sentinel_tui.shell.files import Files
from sentinel_tui.shell.segment_builder import SegmentBuilder, Site
from sentinel_tui.shell.types import Search, Touch
from sentinel_tui.shell.values import DIGITS, UNKNOWN, Unknown, Value, is_number

FRESH_NAME = "tmp.XXXXXXXXXX"


def output_of(arguments: Arguments, builder: SegmentBuilder, site: Site, locations: Locations, files: Files) -> Value:
    if arguments.has_unknown_flag or builder.confusion:
        return UNKNOWN
    operands = arguments.operands
    only = None
    if len(operands) == 1 and isinstance(operands[0], str) and not arguments.flags:
        only = operands[0]
    if arguments.program.prints_path:
        return locations.absolute(arguments.program.prints_path)
    match arguments.program.prints:
        case "number":
            return DIGITS
        case "token":
            return Unknown(is_token=True)
        case "cwd":
            return builder.cwd
        case "root" if _is_top_of(builder.cwd, locations.root):
            return locations.root
        case "temp":
            path = f"{locations.temp[0]}/{FRESH_NAME}"
            files.made_folders.add(path)
            return path
        case "basename" if only:
            return os.path.basename(only.rstrip("/")) or "/"
        case "dirname" if only:
            return os.path.dirname(only.rstrip("/") or "/") or "."
        case "names":
            if arguments.program.searches == "tracked":
                tracked = Search(untracked=False)
            else:
                tracked = None
            paths = [touch for touch in builder.touches if touch.access != "variable"]
            if arguments.program.operands == ("rev",):
                return names_in([Touch(locations.root, "search", Search(untracked=False))], locations.root)
            return names_in([structs.replace(each, search=each.search or tracked) for each in paths], builder.cwd)
        case "input" if not builder.touches:
            return _passed_on(site.stdin, is_whole=arguments.program.name == "cat" and not arguments.flags)
    return UNKNOWN


def names_in(searches: list[Touch], cwd: str) -> Unknown:
    found = tuple(
        Touch(each.path, "search", structs.replace(each.search or Search(), as_words=True, follows_links=True))
        for each in searches
    )
    return Unknown(found=found, found_in=cwd)


def _passed_on(stdin: Value | None, *, is_whole: bool) -> Value:
    """A filter keeps or reorders whole lines, so numbers stay numbers and names stay names."""
    if isinstance(stdin, str):
        if is_whole or is_number(stdin):
            return stdin
        return UNKNOWN
    if stdin and not stdin.start:
        return stdin
    return UNKNOWN


def _is_top_of(cwd: str, root: str) -> bool:
    while cwd != root and cwd != "/" and not os.path.lexists(f"{cwd}/.git"):
        cwd = os.path.dirname(cwd)
    return cwd == root
