"""Copies, moves and links: which files each one reads, writes and deletes."""

import os

from sentinel_tui.shell.files import Files
from sentinel_tui.shell.roles.call import ProgramCall
from sentinel_tui.shell.segment_builder import SegmentBuilder
from sentinel_tui.shell.types import Access, Search, Touch
from sentinel_tui.shell.values import Value

TRANSFERS = ("copy", "move", "link")


def read_transfer(call: ProgramCall) -> None:
    kind, arguments, builder, files = call.program.operands[0], call.arguments, call.builder, call.files
    into: list[Value] = [flag.value or "" for flag in arguments.flags if flag.role == "into"]
    words = [*arguments.operands, *into[-1:]]
    names = [word for word in words if isinstance(word, str)]
    if len(names) < len(words) or arguments.doubtful:
        builder.confusion = "The files that it works on are only known at run time."
    if len(names) == 1 and kind == "link":
        names.append(".")
    is_symbolic = any(flag.name in ("-s", "--symbolic") for flag in arguments.flags)
    for source in names[:-1]:
        for target in _targets(source, names[-1], builder, files, many=bool(into) or len(names) > 2):
            if kind != "copy" and target.startswith("/dev/"):
                _add(target, "delete", builder, files)
            if kind == "link":
                _link(source, target, builder, files, is_symbolic=is_symbolic)
            else:
                _copy(source, target, builder, files, moves=kind == "move")


def _targets(source: str, destination: str, builder: SegmentBuilder, files: Files, *, many: bool) -> list[str]:
    inside = f"{destination}/{os.path.basename(source.rstrip('/'))}"
    if not (many or destination.endswith("/") or any(map(files.is_folder, files.leads_to(destination, builder.cwd)))):
        return [destination]
    # BSD copies the contents of `folder/`, an unknown flag may be -T, and the folder may be gone by then.
    is_unsure = source.endswith("/") or builder.flags or files.has_removed
    is_folder = any(map(files.is_folder, files.leads_to(source, builder.cwd)))
    if is_unsure or (is_folder and not os.path.isdir(destination)):
        return [inside, destination]
    return [inside]


def _add(path: str, access: Access, builder: SegmentBuilder, files: Files) -> list[Touch]:
    if access == "search":
        search = Search(follows_links=True)
    else:
        search = None
    touches = files.touches(path, builder.cwd, access, search)
    builder.touches += touches
    if access in ("write", "delete"):
        for touch in touches:
            files.note(touch)
    return touches


def _copy(source: str, target: str, builder: SegmentBuilder, files: Files, *, moves: bool) -> None:
    origins = files.leads_to(source, builder.cwd)
    folders = [origin for origin in origins if files.is_folder(origin)]
    if folders:
        _add(source, "search", builder, files)
    else:
        _add(source, "read", builder, files)
    for name in [f"/{name}" for folder in folders for name in files.beneath(folder)] or [""]:
        if moves:
            _add(source.rstrip("/") + name, "delete", builder, files)
        _add(target + name, "write", builder, files)
    if folders or os.path.islink(os.path.join(builder.cwd, source)) or len(origins) > 1:
        for place in files.leads_to(target, builder.cwd):
            for origin in origins:
                files.note_move(place, origin)


def _link(source: str, target: str, builder: SegmentBuilder, files: Files, *, is_symbolic: bool) -> None:
    if is_symbolic:
        source = os.path.join(os.path.dirname(target), source)
    origins = _add(source, "name", builder, files)
    if not is_symbolic:
        # A hard link is the same file under a name that no check knows.
        _add(source, "write", builder, files)
    for place in _add(target, "write", builder, files):
        for origin in origins:
            files.note_move(place.path, origin.path)
