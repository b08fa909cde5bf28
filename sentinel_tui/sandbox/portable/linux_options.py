"""Adjusts the library's options for bubblewrap, so that its settings mean on Linux what they mean to Seatbelt."""

import os
from functools import partial
from itertools import takewhile

from sentinel_tui.repo.paths import within
from sentinel_tui.sandbox.mount_table import Option

_OPERANDS = {"--bind": 2, "--ro-bind": 2, "--setenv": 2, "--tmpfs": 1}
_LEFT_OUT = ("--die-with-parent", "--new-session", "--setenv")
"""Jobs outlive their command, and Sentinel sets the session and the variables itself."""


def for_a_session(words: list[str]) -> list[Option]:
    """Raises OSError where the library has moved the mounts to a file, for want of room."""
    if words[1] == "-c":
        raise OSError("the tree has too many secret and protected files for the portable sandbox")
    options, mounts, at = [Option(words[:1])], [], 1
    while words[at] != "--dev":
        option = words[at : at + 1 + _OPERANDS.get(words[at], 0)]
        at += len(option)
        # The other is a mount of the proxy's socket, which the command's folder shows already.
        if option[0] in _LEFT_OUT or (option[0] == "--bind" and not os.path.isabs(option[-1])):
            continue
        if os.path.isabs(option[-1]):
            mounts.append(Option(option, while_exists=option[-1]))
        else:
            options.append(Option(option))
    _put_parents_first(mounts)
    return [*options, *mounts, *_closing_hidden_folders(mounts), Option(words[at:])]


def _put_parents_first(mounts: list[Option]) -> None:
    """In a hidden folder the library mounts writable paths first, where a readable one above would cover them."""
    for at, mount in enumerate(mounts):
        if mount.words[0] == "--tmpfs":
            top = mount.words[-1]
            shown = list(takewhile(partial(_is_shown_in, top), mounts[at + 1 :]))
            mounts[at + 1 : at + 1 + len(shown)] = sorted(shown, key=lambda each: each.words[-1])


def _is_shown_in(folder: str, mount: Option) -> bool:
    return mount.words[0] != "--tmpfs" and within(mount.words[-1], folder)


def _closing_hidden_folders(mounts: list[Option]) -> list[Option]:
    """Each is an empty tmpfs, in which a write would seem to work and be lost."""
    hidden: list[str] = []
    for kind, *_, path in (mount.words for mount in mounts):
        hidden = [each for each in hidden if not within(each, path)]
        if kind == "--tmpfs":
            hidden.append(path)
    return [Option(["--remount-ro", path], while_exists=path) for path in hidden]
