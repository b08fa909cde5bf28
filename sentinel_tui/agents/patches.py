"""An `apply_patch` text, as effects. Codex and OpenCode share the format."""

import os
import re
from contextlib import suppress
from pathlib import Path

from sentinel_tui.agents.edits import PREVIEW_LIMIT
from sentinel_tui.policy.calls import Effect, Read, Write

_HEADER = re.compile(r"\*\*\* (Add File|Update File|Delete File|Move to):(.*)", re.DOTALL)
_MARKERS = ("*** Begin Patch", "*** End Patch", "*** End of File")
_PADDING = re.compile(r"\A[\s\ufeff]*")


def patch_effects(patch: str, cwd: str) -> list[Effect]:
    """All that the patch reads and writes, by absolute path. It reads those files, so call it off the event loop.

    Raises ValueError, worded for the model, wherever two readers of the format could disagree on a file.
    """
    sections = _sections(patch, cwd)
    paths = [path for _, path, _ in sections]
    effects: list[Effect] = []
    for index, (verb, path, lines) in enumerate(sections):
        if verb == "Add File":
            is_plain = all(line.startswith("+") for line in lines)
            effects.append(Write(path, "".join(f"{line[1:]}\n" for line in lines) if is_plain else None))
        elif verb == "Delete File":
            effects.append(Write(path, deletes=True))
        elif verb == "Move to":
            if not index or sections[index - 1][0] != "Update File" or sections[index - 1][2]:
                raise ValueError("`*** Move to:` must come straight after `*** Update File:`.")
            source = paths[index - 1]
            after = None
            if paths.count(source) == 1:
                after = _updated(source, lines)
            effects[-1:] = [Write(source, deletes=True), Write(path, after)]
        else:
            after = None
            if paths.count(path) == 1:
                after = _updated(path, lines)
            effects += [Read(path), Write(path, after)]
    return effects


def patch_summary(effects: list[Effect], cwd: str) -> str:
    paths = dict.fromkeys(Path(effect.path) for effect in effects if isinstance(effect, Write))
    return ", ".join(str(path.relative_to(cwd) if path.is_relative_to(cwd) else path) for path in paths)


def _sections(patch: str, cwd: str) -> list[tuple[str, str, list[str]]]:
    sections: list[tuple[str, str, list[str]]] = []
    for line in patch.strip().replace("\r\n", "\n").split("\n"):
        bare = _PADDING.sub("", line).rstrip()
        if header := _HEADER.fullmatch(bare):
            if not line.startswith("*"):
                raise ValueError(f"The line {bare!r} is indented, so it could be a header or context. Leave it out.")
            sections.append((header[1], _path(line.partition(":")[2].removeprefix(" "), cwd), []))
        elif bare in _MARKERS[:2]:
            continue
        elif (line if sections else bare).startswith("***") and bare not in _MARKERS:
            raise ValueError(f"The patch has an unknown header: {bare!r}.")
        elif sections:
            sections[-1][2].append(line)
    if not sections:
        raise ValueError("The patch names no file. Use `*** Add File:`, `*** Update File:` or `*** Delete File:`.")
    return sections


def _path(text: str, cwd: str) -> str:
    # Behind a link, `name/..` is one place to the system and another to a program that folds it first.
    backtracks = ".." in re.sub(r"\A(\.\.?/)*", "", text).split("/")
    is_address = text.lower().startswith(("~", "file:"))
    if not text or text != text.strip() or not text.isprintable() or is_address or backtracks:
        raise ValueError(f"The path {text!r} is ambiguous. Give a plain relative or absolute path.")
    return os.path.normpath(os.path.join(cwd, text))


def _updated(path: str, patch: list[str]) -> str | None:
    """The file after its hunks, or None unless each matches exactly: the agents' looser matching is not imitated."""
    with suppress(OSError, ValueError):
        if os.path.isfile(path) and os.path.getsize(path) <= PREVIEW_LIMIT:
            return _applied(Path(path).read_bytes().decode().removesuffix("\n").split("\n"), patch)
    return None


def _applied(lines: list[str], patch: list[str]) -> str:
    position = 0
    for hunk in filter(None, re.split(r"^(?=@@)", "".join(f"{line}\n" for line in patch), flags=re.MULTILINE)):
        body = hunk.split("\n")[:-1]
        if body[0].startswith("@@"):
            heading = body.pop(0)[3:]
            if heading:
                position = lines.index(heading, position) + 1
        old = [line[1:] for line in body if line[:1] in ("", " ", "-")]
        new = [line[1:] for line in body if line[:1] in ("", " ", "+")]
        if not body:
            continue
        last = len(lines) - len(old)
        if not old or _MARKERS[2] in body:
            position = max(last, position)  # The hunk belongs at the end of the file.
        starts = range(position, last + 1)
        start = next((start for start in starts if lines[start : start + len(old)] == old), None)
        if start is None:
            raise ValueError("no exact match")
        lines[start : start + len(old)] = new
        position = start + len(new)
    return "".join(f"{line}\n" for line in lines)
