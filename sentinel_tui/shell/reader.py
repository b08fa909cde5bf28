"""Reads one plain command. Anything else is opaque, and so is asked about by its exact text."""

import re

from sentinel_tui.shell.places import Places
from sentinel_tui.shell.reading import Segment, Touch

_PLAIN = re.compile(r"[\w./:@%+,-]+(?: +[\w./:=@%+,-]+)*", re.ASCII)
_LOOKS = {"pwd", "git status", "git status --short", "git log", "git log --oneline", "git diff", "git diff --stat"}
_DESTROYS = re.compile(r"\b(rm|shred|dd)\b|--force|--hard|\bclean\b")


def read_command(command: str, places: Places, cwd: str) -> tuple[Segment, ...]:
    span, text = (0, len(command)), command.strip()
    if _DESTROYS.search(text):
        return (Segment(span, "destroy", text, "It may delete or overwrite work."),)
    if not _PLAIN.fullmatch(text):
        return (Segment(span, "opaque", text, "Sentinel cannot tell what this text does."),)
    program, *words = text.split()
    if text in _LOOKS:
        return (Segment(span, "look", text, "It only reads.", (Touch(cwd, "list"),)),)
    if program in ("ls", "cat", "head", "tail", "wc") and all(re.fullmatch(r"-[al1]+|[^-].*", w) for w in words):
        paths = [places.resolved(word, cwd) for word in words if word[0] != "-"] or [cwd]
        touches = tuple(Touch(path, "list" if program == "ls" else "read") for path in paths)
        return (Segment(span, "look", program, "It only reads.", touches),)
    named = tuple(Touch(places.resolved(word, cwd), "read") for word in words if word[0] != "-")
    return (Segment(span, "run", " ".join([program, *words]), "It runs a program not yet approved here.", named),)
