"""Gets a person's attention: the terminal's bell, and a desktop notification."""

import os
import shutil
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from html import escape
from threading import Thread

from sentinel_tui.clipping import start_of
from sentinel_tui.printable import printable
from sentinel_tui.repo.environment import without_provider_keys

MAX_TEXT = 300
_APPLESCRIPT = "on run words_\ndisplay notification (item 2 of words_) with title (item 1 of words_)\nend run"


def alert(title: str, text: str, environment: Mapping[str, str], *, bell: bool = True) -> None:
    """Never waits and never fails. A view that owns the terminal rings its own bell."""
    if bell and os.isatty(2):
        with suppress(OSError):
            os.write(2, b"\a")
    title, text = (printable(start_of(" ".join(each.split()), MAX_TEXT), lines=False) for each in (title, text))
    if sys.platform == "darwin":
        name, words = "osascript", ["-e", _APPLESCRIPT, "--", title, text]
    else:
        # notify-send reads backslash escapes in the body, and the desktop reads markup there.
        name, words = "notify-send", ["--app-name=Sentinel", "--", title, escape(text, False).replace("\\", "\\\\")]
    if program := shutil.which(name, path=_installed(environment.get("PATH", ""))):
        with suppress(OSError):
            quiet = subprocess.DEVNULL
            notifier = subprocess.Popen(
                [program, *words], env=without_provider_keys(environment), stdin=quiet, stdout=quiet, stderr=quiet
            )
            Thread(target=notifier.wait, daemon=True).start()


def _installed(path: str) -> str:
    """The notifier runs outside the sandbox, so it comes only from a folder that no agent can have written."""
    folders = path.split(os.pathsep)
    return os.pathsep.join(each for each in folders if os.path.realpath(each).startswith(("/usr/", "/nix/store/")))
