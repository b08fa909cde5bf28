"""What the sandbox adds to a command: each is run with and without it, in turn, in a small tree and a large one."""

import asyncio
import os
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median, quantiles

from sentinel_tui.sandbox.profile import SandboxProfile
from sentinel_tui.workspace.policy_loader import locations_of
from sentinel_tui.workspace.sandbox_loader import build_sandbox
from sentinel_tui.workspace.workspace import Workspace

ROUNDS = 60
FILES_IN_A_FOLDER = 20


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
    environment = {"PATH": os.environ["PATH"], **{name: str(top / folder) for name, folder in folders.items()}}
    for words in (["init", "-q"], ["add", "-A"]):
        subprocess.run(["git", *words], cwd=root, env=environment, check=True)
    return Workspace.find(root, environment)


async def measure(workspace: Workspace, files: int) -> None:
    sandbox, root = build_sandbox(workspace, locations_of(workspace)), workspace.root
    began = time.perf_counter()
    if why := await sandbox.open(workspace.environment):
        raise SystemExit(why)
    print(f"{files:,} files: opens in {time.perf_counter() - began:.2f} s")
    profiles = {
        "default": SandboxProfile(),
        "strict": SandboxProfile(is_strict=True),
        "scoped": SandboxProfile(scope=(f"{root}/src/1",)),
        "git": SandboxProfile(writes_git=True),
    }
    for name, profile in profiles.items():
        added, bare = [], []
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
            bare.append((between - began) * 1000)
            added.append((time.perf_counter() - between) * 1000 - bare[-1])
        slow = quantiles(added, n=10)[-1]
        print(f"  {name:<8} bare {median(bare):4.1f} ms, adds {median(added):5.1f} ms (90th percentile {slow:.1f})")
    await sandbox.close()


if __name__ == "__main__":
    for size in (1_000, 100_000):
        with tempfile.TemporaryDirectory() as folder:
            asyncio.run(measure(make_tree(Path(folder).resolve(), size), size))
