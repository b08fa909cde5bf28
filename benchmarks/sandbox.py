"""What the sandbox adds to a command: each runs with and without each back end, in a small tree and a large one.

Then what tracing its writes adds: the same work runs in the sandbox untraced and traced, in turn.
Last, whether the cost grows with the number of packages in the tree.
"""

import asyncio
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from uuid import uuid4

sys.path.append(str(Path(__file__).resolve().parents[1]))

from tables import print_table

from sentinel_tui.sandbox.backend_names import BACKENDS, BackendName
from sentinel_tui.sandbox.profile import SandboxProfile
from sentinel_tui.sandbox.sandbox import Sandbox
from sentinel_tui.workspace.policy_loader import locations_of
from sentinel_tui.workspace.sandbox_loader import build_sandbox
from sentinel_tui.workspace.workspace import Workspace
from tests.support.backends import INSTALLED

ROUNDS = 30
FILES_IN_A_FOLDER = 20
COPIED_FILES = 10_000
TEST_FILE = """\
import pytest

@pytest.mark.parametrize("number", range(9))
def test_sum(number):
    assert sum(range(number)) == number * (number - 1) // 2

def test_file(tmp_path):
    assert (tmp_path / "file").write_text("text") == 4
"""
WORK = {
    # The command, how often it is timed, and whether another shell starts it.
    "true": ("true", ROUNDS, False),
    "true, from an agent's shell": ("true", ROUNDS, True),
    "compile Sentinel's source": (f"{sys.executable} -m compileall -qf package", 5, False),
    "run 500 tests": (f"{sys.executable} -m pytest -q tests >/dev/null", 5, False),
    f"copy {COPIED_FILES:,} files": ("cp -r src copy", 5, False),
}


def make_tree(top: Path, files: int) -> Workspace:
    root = top / "tree"
    for number in range(files // FILES_IN_A_FOLDER):
        (folder := root / f"src/{number % 50}/{number}").mkdir(parents=True)
        for each in range(FILES_IN_A_FOLDER):
            (folder / f"{each}.py").touch()
    (root / ".gitignore").write_text(".env\ndist\ndata\n")
    extras = "tree/.env tree/src/1/.env tree/.mcp.json tree/package.json tree/data/db tree/migrations/1.sql"
    for name in f"{extras} home/.ssh/id_rsa home/.aws/credentials home/.netrc temp/file state/file".split():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).touch()
    folders = {"HOME": "home", "TMPDIR": "temp", "SENTINEL_HOME": "state"}
    environment = {name: str(top / folder) for name, folder in folders.items()}
    environment["PATH"] = f"{os.environ['PATH']}:{INSTALLED}"
    for words in (["init", "-q"], ["add", "-A"]):
        subprocess.run(["git", *words], cwd=root, env=environment, check=True)
    return Workspace.find(root, environment)


async def measure(workspace: Workspace, backend: BackendName) -> list[float]:
    """The milliseconds that each kind of command gains, and those of opening."""
    sandbox, root = build_sandbox(workspace, locations_of(workspace), backend), workspace.root
    began = time.perf_counter()
    if why := await sandbox.open(workspace.environment):
        raise SystemExit(why)
    opening, medians = (time.perf_counter() - began) * 1000, []
    profiles = (
        SandboxProfile(),
        SandboxProfile(is_strict=True),
        SandboxProfile(scope=(f"{root}/src/1",)),
        SandboxProfile(writes_git=True),
        SandboxProfile(is_sealed=True),
    )
    for profile in profiles:
        added = []
        for _ in range(ROUNDS):
            began = time.perf_counter()
            subprocess.run(["bash", "-c", "true"], env=workspace.environment, stdin=subprocess.DEVNULL, check=True)
            between = time.perf_counter()
            if profile.writes_git:
                # As after a real git command, nothing that was read from the index is still known to hold.
                os.utime(root / ".git/index")
            sandboxed = await sandbox.enter("true", root, profile)
            subprocess.run(sandboxed.argv, env=sandboxed.environment, stdin=subprocess.DEVNULL, check=True)
            await sandbox.leave(sandboxed, "", ok=True)
            added.append((time.perf_counter() - between - (between - began)) * 1000)
        medians.append(median(added))
    await sandbox.close()
    return [*medians, opening]


def backend_rows():
    for files in (1_000, 100_000):
        with tempfile.TemporaryDirectory() as folder:
            workspace = make_tree(Path(folder).resolve(), files)
            for backend in BACKENDS:
                yield f"{backend}, {files:,} files", *asyncio.run(measure(workspace, backend))


async def time_command(sandbox: Sandbox, command: str, trace_folder: Path | None, *, from_a_shell: bool) -> float:
    """In milliseconds, with the sandbox's work before and after."""
    root = Path(sandbox.root)
    began = time.perf_counter()
    sandboxed = await sandbox.enter(command, root, SandboxProfile(), trace_folder)
    if from_a_shell:
        process = subprocess.Popen(["bash", "-c", sandboxed.shell_text], env=sandboxed.environment)
    else:
        process = sandboxed.popen(sandboxed.argv, env=sandboxed.environment)
    if process.wait():
        raise SystemExit(f"{command} failed")
    await sandbox.leave(sandboxed, "", ok=True)
    return (time.perf_counter() - began) * 1000


async def measure_tracing(workspace: Workspace, traces: Path) -> None:
    sandbox, root = build_sandbox(workspace, locations_of(workspace)), workspace.root
    if why := await sandbox.open(workspace.environment) or sandbox.why_untraced:
        raise SystemExit(why)
    source = Path(__file__).parents[1] / "sentinel_tui"
    shutil.copytree(source, root / "package", ignore=shutil.ignore_patterns("__pycache__"))
    (root / "src/1/.env").unlink()
    for file in root.glob("src/*/*/*.py"):
        file.write_text("pass\n" * 200)
    (root / "tests").mkdir()
    for number in range(50):
        (root / f"tests/test_{number}.py").write_text(TEST_FILE)
    rows = []
    for name, (command, rounds, from_a_shell) in WORK.items():
        plain, traced = [], []
        for _ in range(rounds):
            for times, folder in ((plain, None), (traced, traces / uuid4().hex)):
                times.append(await time_command(sandbox, command, folder, from_a_shell=from_a_shell))
                if (root / "copy").exists():
                    # Some file systems are slow to make files where many were just removed.
                    (root / "copy").rename(traces / uuid4().hex)
        rows.append((name, median(plain), median(traced), median(traced) / median(plain)))
    await sandbox.close()
    print_table(("Work", "Untraced, ms", "Traced, ms", "Ratio"), rows)


async def measure_packages(top: Path, name: str, packages: int) -> float:
    """The median milliseconds of a traced `true`, where each package holds a file of this name."""
    workspace = make_tree(top, FILES_IN_A_FOLDER)
    with (workspace.root / ".gitignore").open("a") as ignore_file:
        ignore_file.write("node_modules\n")
    for number in range(packages):
        file = workspace.root / f"packages/{number}/{name}"
        file.parent.mkdir(parents=True)
        file.touch()
    sandbox = build_sandbox(workspace, locations_of(workspace))
    if why := await sandbox.open(workspace.environment) or sandbox.why_untraced:
        raise SystemExit(why)
    times = [
        await time_command(sandbox, "true", top / "state" / uuid4().hex, from_a_shell=False) for _ in range(ROUNDS)
    ]
    await sandbox.close()
    return median(times)


def package_rows():
    for name in ("node_modules/a.js", "key.pem", "migrations/1.sql"):
        times = []
        for packages in (30, 1_000):
            with tempfile.TemporaryDirectory() as folder:
                times.append(asyncio.run(measure_packages(Path(folder).resolve(), name, packages)))
        few, many = times
        yield name, few, many, many / few


if __name__ == "__main__":
    kinds = ("Default", "Unapproved code", "Write scope", "git", "Sealed")
    print_table(("Added, ms", *kinds, "Once, at the start"), backend_rows())
    with tempfile.TemporaryDirectory() as folder:
        top = Path(folder).resolve()
        asyncio.run(measure_tracing(make_tree(top, COPIED_FILES), top / "state"))
    print_table(("Each package holds", "30 packages, ms", "1,000 packages, ms", "Ratio"), package_rows())
