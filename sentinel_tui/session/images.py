"""Reads the images that a message names, to send with it."""

import os
import re
import shlex
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import unquote, urlsplit

from sentinel_tui.agents.controls import Image
from sentinel_tui.errors import SessionError
from sentinel_tui.repo.secret_files import is_secret

MAX_IMAGES = 8
MAX_BYTES = 3_750_000
"""5 MB once it is encoded, which is the most that every provider takes."""
MAX_DROP_CHARACTERS = 10_000
_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp")
_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"(?s)RIFF....WEBP",
}
_WORD = re.compile(r"""(?<!\S)(?:"([^"\n]{1,4096})"|'([^'\n]{1,4096})'|((?:\\ |\S)+))""")
_PATH_STARTS = ("@", "/", "~/", "./", "../", "file://")


def named_images(typed: str, pastes: Iterable[str]) -> list[str]:
    """Those that were typed as a path or after `@`, and those of a paste that holds nothing else, as a drop does.

    A path within other pasted text is left alone, since someone else may have written it.
    """
    words = (match[1] or match[2] or match[3].replace("\\ ", " ").rstrip(".,;:!?)") for match in _WORD.finditer(typed))
    named = [word for word in words if _is_image_path(word)]
    for paste in pastes:
        named += _dropped(paste.strip())
    return list(dict.fromkeys(named))


def read_images(named: Iterable[str], cwd: Path, home: Path) -> list[Image]:
    """A name with no file is only text, such as a file to be made. Raises SessionError for one that cannot be sent."""
    paths = [path for path in (_path_of(word, cwd, home) for word in named) if os.path.isfile(path)]
    if len(paths) > MAX_IMAGES:
        raise SessionError(f"That message has {len(paths)} images, and the limit is {MAX_IMAGES}")
    return [_read(path) for path in paths]


def _is_image_path(word: str) -> bool:
    return word.startswith(_PATH_STARTS) and word.lower().endswith(_SUFFIXES)


def _dropped(paste: str) -> list[str]:
    if len(paste) > MAX_DROP_CHARACTERS:
        return []
    try:
        words = shlex.split(paste)
    except ValueError:
        words = []
    if words and all(map(_is_image_path, words)):
        return words
    # Some terminals paste a path with spaces as it is.
    if _is_image_path(paste) and "\n" not in paste:
        return [paste]
    return []


def _path_of(word: str, cwd: Path, home: Path) -> Path:
    word = word.removeprefix("@")
    if word.startswith("file://"):
        return Path(unquote(urlsplit(word).path))
    if word.startswith("~/"):
        return home / word[2:]
    return cwd / word


def _read(path: Path) -> Image:
    try:
        if is_secret(os.path.abspath(path)) or is_secret(os.path.realpath(path)):
            raise SessionError(f"{path.name} is, or leads to, a secret file")
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise SessionError(f"Cannot read {path.name}: {error.strerror}") from error
    if len(data) > MAX_BYTES:
        raise SessionError(f"{path.name} is over the limit for an image, {MAX_BYTES / 1e6:g} MB")
    for media_type, signature in _SIGNATURES.items():
        if re.match(signature, data):
            return Image(path.name, media_type, data)
    raise SessionError(f"{path.name} is not a PNG, JPEG, GIF or WebP image")
