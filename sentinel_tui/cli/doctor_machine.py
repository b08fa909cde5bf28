"""The doctor's checks of the machine: the state folder, git, SQLite and the sandbox."""

import shutil
import sqlite3
import subprocess
import tempfile
from collections.abc import Sequence
from typing import Literal, NamedTuple

from sentinel_tui.errors import SessionError
from sentinel_tui.policy.levels import ASKS_ABOUT, CANNOT_HOLD, level_in_force
from sentinel_tui.sandbox.advice import Fix, Machine, how_to_install, sandbox_fixes, tracing_fixes
from sentinel_tui.sandbox.backend_names import BackendName
from sentinel_tui.sandbox.sandbox import WITHOUT_TRACING
from sentinel_tui.sandbox.walls import WALL_NAMES
from sentinel_tui.workspace.config import load_config
from sentinel_tui.workspace.policy_loader import locations_of
from sentinel_tui.workspace.sandbox_loader import build_sandbox
from sentinel_tui.workspace.workspace import Workspace

OLDEST_SQLITE = (3, 24)
# The releases that mend https://sqlite.org/wal.html#walresetbug, each with the first that it does not cover.
_WAL_RESET_MENDED = (((3, 44, 6), (3, 45)), ((3, 50, 7), (3, 51)), ((3, 51, 3), (4,)))


class Finding(NamedTuple):
    level: Literal["ok", "note", "fault"]
    """A note is something that Sentinel can run without."""
    subject: str
    text: str
    fixes: Sequence[Fix] = ()


def check_state(workspace: Workspace) -> Finding:
    try:
        workspace.prepare()
        tempfile.TemporaryFile(dir=workspace.state).close()
    except SessionError as error:
        return Finding("fault", "State folder", str(error))
    except OSError as error:
        text = f"Cannot write to {workspace.state}: {error.strerror}. Set SENTINEL_HOME."
        return Finding("fault", "State folder", text)
    return Finding("ok", "State folder", str(workspace.state))


def check_git(workspace: Workspace) -> Finding:
    program = shutil.which("git")
    if not program:
        return Finding("fault", "git", f"Not installed, and checkpoints need it: {how_to_install('git')}")
    ran = subprocess.run([program, "--version"], capture_output=True, text=True)
    if ran.returncode:
        return Finding("fault", "git", f"It does not run: {program}: {ran.stderr.strip()}")
    kind = "a plain folder,"
    if (workspace.root / ".git").exists():
        kind = "the repository"
    return Finding("ok", "git", f"{ran.stdout.strip().removeprefix('git ')}, in {kind} {workspace.root}")


def check_sqlite(version: tuple[int, ...] = sqlite3.sqlite_version_info) -> Finding:
    name = ".".join(map(str, version))
    newer = [Fix("SQLite comes with Python. For a newer one, reinstall with `uv tool install --managed-python`.")]
    if version < OLDEST_SQLITE:
        return Finding("fault", "SQLite", f"{name} is too old for the journal, which needs 3.24.", newer)
    if not any(first <= version < end for first, end in _WAL_RESET_MENDED):
        text = f"{name} has a rare bug, mended in 3.51.3, that can damage the journal. Checkpoints do not use it."
        return Finding("note", "SQLite", text, newer)
    return Finding("ok", "SQLite", name)


async def check_sandbox(workspace: Workspace, machine: Machine, wanted: BackendName | None = None) -> list[Finding]:
    """The first finding is of the sandbox itself."""
    sandbox = build_sandbox(workspace, locations_of(workspace), wanted)
    why, backend = await sandbox.open(workspace.environment), sandbox.backend
    await sandbox.close()
    if backend is None:
        return [_with_fixes("Sandbox", f"None, so more is asked. {why}", machine), _level(workspace, can_hold=False)]
    found = [Finding("ok", "Sandbox", f"the {backend.name} back end ran a contained command in this tree")]
    if sandbox.why_no_bubblewrap:
        found.append(_with_fixes("bubblewrap", sandbox.why_no_bubblewrap, machine))
    for wall, name in WALL_NAMES.items():
        failure = sandbox.walls.failures.get(wall)
        found.append(Finding("note" if failure else "ok", "Wall", f"{name} {failure or 'was stopped'}"))
    if why := sandbox.why_untraced:
        found.append(Finding("note", "Write tracing", f"{why} {WITHOUT_TRACING}", tracing_fixes(why, machine)))
    else:
        found.append(Finding("ok", "Write tracing", "a contained command ran under the tracer"))
    return [*found, _level(workspace, can_hold=not sandbox.why_asks_more, why=sandbox.why_asks_more)]


def _with_fixes(subject: str, why: str, machine: Machine) -> Finding:
    """The reason may end by pointing to the doctor."""
    return Finding("note", subject, why.partition(" `sentinel doctor`")[0], sandbox_fixes(why, machine))


def _level(workspace: Workspace, *, can_hold: bool, why: str = "") -> Finding:
    try:
        wanted = load_config(workspace).ask
    except SessionError:
        wanted = None  # Reported with the settings.
    level = level_in_force(wanted, can_hold=can_hold)
    if wanted not in (None, level) or (why and not wanted):
        return Finding("note", "Ask", f"{level}. {why or CANNOT_HOLD}")
    return Finding("ok", "Ask", f"{level}: asks about {ASKS_ABOUT[level]}")
