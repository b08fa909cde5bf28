"""Tries a harmless sed script or a patch on copies, in a scratch folder, to learn the text that it would leave."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from sentinel_tui.cards.gate import MAX_READ, file_text
from sentinel_tui.repo.git import GitError, git_program
from sentinel_tui.repo.system_programs import SYSTEM_PATH
from sentinel_tui.shell.languages import sed_only_edits_its_stream

TIMEOUT_SECONDS = 3
# A sed script can loop while it doubles its text. macOS has no limit on memory, so there the time bounds it.
_BOUNDED = 'ulimit -v 1000000 2>/dev/null; ulimit -f 8000; exec "$@"'


class CannotPreview(Exception):
    """What the command writes cannot be told from its text alone."""


def read_sed(arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    """The flags and scripts of a `sed -i`, less the `-i`, and its files."""
    words = list(arguments)
    flags, scripts, operands = [], [], []
    in_place = False
    while words:
        word = words.pop(0)
        if word in ("-e", "--expression") and words:
            scripts.append(words.pop(0))
        elif word.startswith(("-i", "--in-place", "-Ei", "-ri")):
            in_place = True
            if word[1] in "Er":
                flags.append("-E")
            if sys.platform == "darwin" and word.endswith("i"):
                del words[:1]  # There the backup's suffix is a word of its own.
        elif word in ("-E", "-r", "-n"):
            flags.append(word)
        elif word.startswith("-"):
            raise CannotPreview
        else:
            operands.append(word)
    if not scripts:
        scripts, operands = operands[:1], operands[1:]
    if not (in_place and all(map(sed_only_edits_its_stream, [*scripts, "\n".join(scripts)]))):
        raise CannotPreview
    return [*flags, *(word for script in scripts for word in ("-e", script))], operands


def after_sed(flags: Sequence[str], text: str) -> str:
    return _run(["sed", "-i.old", *flags, "file"], {"file": text}, "")["file"] or ""


def after_patch(patch: str, strip: str, files: dict[str, str | None]) -> dict[str, str | None]:
    """The text of `files` after the patch. They are all that it may touch, by relative path."""
    if "120000" in patch:  # git's mode for a symbolic link
        raise CannotPreview
    try:
        git = git_program(os.environ.get("PATH", SYSTEM_PATH))
    except GitError as error:
        raise CannotPreview from error
    return _run([git, "apply", strip, "-"], files, patch)


def _run(command: list[str], files: dict[str, str | None], stdin: str) -> dict[str, str | None]:
    with TemporaryDirectory(prefix="sentinel-") as scratch:
        folder = Path(scratch, "copy")
        environment = {name: os.environ[name] for name in ("LANG", "LC_ALL", "LC_CTYPE") if name in os.environ}
        environment |= {"PATH": SYSTEM_PATH, "GIT_DIR": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
        try:
            folder.mkdir()
            for name, text in files.items():
                if text is not None:
                    (folder / name).parent.mkdir(parents=True, exist_ok=True)
                    (folder / name).write_bytes(text.encode())
            subprocess.run(
                ["/bin/sh", "-c", _BOUNDED, "sh", *command],
                cwd=folder,
                env=environment,
                input=stdin.encode(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                timeout=TIMEOUT_SECONDS,
                check=True,
            )
        except (OSError, ValueError, subprocess.SubprocessError) as error:
            raise CannotPreview from error
        after = {name: file_text(folder / name) for name in files}
    if any(len(text or "") > MAX_READ for text in after.values()):
        raise CannotPreview
    return after
