"""Builds the demo's repository and state folder, and removes both afterwards."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec import Struct

from sentinel_tui.agents.script import Script, with_preflight
from sentinel_tui.demo import shop
from sentinel_tui.demo.story import PREFLIGHT, PROMPT, Story
from sentinel_tui.errors import SessionError
from sentinel_tui.journal.options import Options
from sentinel_tui.sandbox.backend_names import BACKEND_VARIABLE
from sentinel_tui.workspace.workspace import Workspace

OPTIONS = Options(agent="builtin", budget=Decimal("0.30"), price=(Decimal(3), Decimal(15)))
PASSED_ON = ("LANG", "LC_ALL", "SENTINEL_THEME", BACKEND_VARIABLE)


class Demo(Struct, frozen=True):
    """All that the app needs to open the demo."""

    workspace: Workspace
    script: Script
    options: Options = OPTIONS
    prompt: str = PROMPT


@contextmanager
def staged(outer: Mapping[str, str], *, paced: bool = True) -> Iterator[Demo]:
    """Of `outer`, only PATH, the locale, the theme and the choice of sandbox reach the demo: no key does."""
    with TemporaryDirectory(prefix="sentinel-demo-") as folder:
        top = Path(folder).resolve()
        for name in ("shop/.git", "home", "temp"):
            (top / name).mkdir(parents=True)
        environment = {
            **{name: outer[name] for name in PASSED_ON if name in outer},
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), outer.get("PATH", os.defpath)]),
            "HOME": str(top / "home"),
            "TMPDIR": str(top / "temp"),
            "SENTINEL_HOME": str(top / "sentinel"),
            "GIT_CONFIG_NOSYSTEM": "1",
        }
        workspace = Workspace.find(top / "shop", environment)
        ledger = os.path.relpath(workspace.ledger_file, workspace.root)
        _commit(workspace, shop.files(ledger))
        yield Demo(workspace, with_preflight(Story(ledger, paced=paced), PREFLIGHT))


def _commit(workspace: Workspace, files: Mapping[str, str]) -> None:
    git = shutil.which("git", path=workspace.environment["PATH"])
    if git is None:
        raise SessionError("The demo needs git, and there is none on PATH. Install git, then try again.")
    for name, text in files.items():
        (workspace.root / name).parent.mkdir(exist_ok=True)
        (workspace.root / name).write_text(text)
    steps = (
        ["init", "--initial-branch=main"],
        ["config", "user.name", "Demo"],
        ["config", "user.email", "demo@example.com"],
        ["add", "."],
        ["commit", "-m", "Open the shop"],
        ["init", "--bare", "../origin.git"],
        ["remote", "add", "origin", "../origin.git"],
    )
    for words in steps:
        ran = subprocess.run([git, *words], cwd=workspace.root, env=workspace.environment, capture_output=True)
        if ran.returncode:
            raise SessionError(f"git could not make the demo's repository: {ran.stderr.decode(errors='replace')}")
