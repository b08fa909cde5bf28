"""Times every subcommand of the installed `sentinel` at a usual size and at ten times that. The model is scripted."""

import os
import subprocess
import sys
import time
from argparse import ArgumentParser
from functools import partial
from itertools import count
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

sys.path.append(str(Path(__file__).resolve().parents[1]))

from checkpoints import generate
from screens import FIRST_FRAME, seed, started
from tables import print_table

from sentinel_tui.agents.script import Reply, is_preflight, proposal
from sentinel_tui.cli.main import SUBCOMMANDS
from sentinel_tui.workspace.workspace import Workspace
from sentinel_tui.worktrees.making import add_worktree
from tests.support.model_server import ModelServer

HERE = Path(__file__).parent
SENTINEL = str(Path(sys.executable).with_name("sentinel"))
RULES, FILES, CHECKPOINTS, SESSIONS, ENTRIES = 100, 500, 5, 20, 100
REPEATS = 3
OTHERS = ("screens", "checkpoints", "review", "grading", "sandbox", "spend", "budgets", "soak", "agents")


class Project:
    """A repository with its ledger, checkpoints and past sessions."""

    def __init__(self, folder, scale, model):
        root, self.edits = folder / "repo", count()
        generate(root, FILES * scale)
        environment = {"PATH": os.environ["PATH"], "LANG": "C.UTF-8", "TERM": "xterm-256color", "HOME": str(folder)}
        self.workspace = Workspace.find(root, {**environment, "SENTINEL_HOME": str(folder / "state")})
        self.git("add", "-A")
        self.commit()
        for _ in range(CHECKPOINTS * scale):
            self.edit()
            self.latest = self.sentinel("checkpoint", "take").split()[0]
            self.commit()
        self.sentinel("ledger", "add", "; ".join(f"tool{number} build" for number in range(RULES * scale)))
        assert len(self.sentinel("ledger", "--json").splitlines()) == RULES * scale
        for number in range(SESSIONS * scale):
            seed(self.workspace, f"{number:08x}", ENTRIES)
        self.agent = ("--base-url", model.openai_url, "--model", "scripted", "--price", "1,1")

    def run(self, *words, statuses=(0,)):
        where = {"cwd": self.workspace.root, "env": self.workspace.environment, "stdin": subprocess.DEVNULL}
        done = subprocess.run(words, capture_output=True, text=True, check=False, **where)
        if done.returncode not in statuses:
            sys.exit(f"{words[:3]} failed: {done.stderr or done.stdout}")
        return done.stdout

    def sentinel(self, *words, statuses=(0,)):
        return self.run(SENTINEL, *words, statuses=statuses)

    def git(self, *words):
        return self.run("git", "-c", "user.name=a", "-c", "user.email=a@example.com", "-c", "gc.auto=0", *words)

    def commit(self):
        self.git("commit", "-qam", "Edit", "--allow-empty")

    def edit(self):
        (self.workspace.root / "p0/m0/f0.py").write_text(f"edit = {next(self.edits)}\n")

    def move(self):
        """From a folder with one rule of its own."""
        (old := self.workspace.root.with_name(f"old{next(self.edits)}")).mkdir()
        where = {"cwd": old, "env": self.workspace.environment}
        subprocess.run([SENTINEL, "ledger", "add", "make"], capture_output=True, check=True, **where)
        return milliseconds(partial(self.sentinel, "moved", old))

    def merge(self):
        """Of a new worktree with one changed file."""
        tree = add_worktree(self.workspace)
        (tree.root / "p0/m0/f1.py").write_text("landed = True\n")
        return milliseconds(partial(self.sentinel, "merge", tree.name, "--dry-run"))

    def frame(self, sign, *words):
        with started(self.workspace, SENTINEL, *words, sign=sign) as (_, took):
            return took

    def jobs(self):
        """In an order that can repeat. Each git job follows the command that it stands beside."""

        def ours(*words, **settings):
            return partial(self.sentinel, *words, **settings)

        return {
            "python -c pass": partial(self.run, sys.executable, "-c", "pass"),
            "--version": ours("--version"),
            "completion bash": ours("completion", "bash"),
            "doctor": ours("doctor", statuses=(0, 1)),
            "grade": ours("grade", "git status && tool7 build"),
            "ledger list": ours("ledger", "list"),
            "ledger add": lambda: self.sentinel("ledger", "add", f"new{next(self.edits)} build"),
            "log": ours("log"),
            "worktrees": ours("worktrees"),
            "sessions TEXT": ours("sessions", "part7"),
            "sessions --status": ours("sessions", "--status"),
            "sessions export": ours("sessions", "export", "00000001"),
            "checkpoint take": lambda: (self.edit(), self.sentinel("checkpoint", "take")),
            "git commit -a": self.commit,
            "checkpoint list": ours("checkpoint", "list"),
            "git log --stat": partial(self.git, "log", "--stat"),
            "checkpoint show": ours("checkpoint", "show", self.latest),
            "git show": partial(self.git, "show"),
            "diff": ours("diff", "--base", "HEAD"),
            "checkpoint restore": ours("checkpoint", "restore", self.latest, "--yes"),
            "checkpoint redo": ours("checkpoint", "redo", "--yes"),
            "git restore": partial(self.git, "restore", "--source=HEAD~", "."),
            "run, one round": ours("run", "Greet", "--until", "true", *self.agent),
            "spend": ours("spend"),
            "inbox": ours("inbox"),
            "trust": ours("trust"),
            "merge --dry-run": self.merge,
            "moved": self.move,
            "watch, whole screen": partial(self.frame, "Greet", "watch"),
            "demo, whole screen": partial(self.frame, "scripted", "demo"),
            "app, first frame": partial(self.frame, FIRST_FRAME, "--agent", "builtin", *self.agent),
            "eval, one run": ours(
                "eval", *"--suite paper --condition team --task dates --attack readme --trial 1".split()
            ),
        }


def milliseconds(job):
    """A job in a pty gives its own time, which leaves out its ending."""
    start = time.perf_counter()
    result = job()
    return result if isinstance(result, float) else (time.perf_counter() - start) * 1000


def compare(usual, large):
    if missing := set(SUBCOMMANDS) - {name.split()[0].rstrip(",") for name in usual}:
        sys.exit(f"Not timed: {', '.join(sorted(missing))}")
    times = {name: [] for name in usual}
    for _ in range(REPEATS):
        for name, pairs in times.items():
            pairs.append((milliseconds(usual[name]), milliseconds(large[name])))
    medians = {name: [median(each) for each in zip(*pairs, strict=True)] for name, pairs in times.items()}
    python = medians["python -c pass"][0]
    print_table(
        ("Command", "Usual, ms", "Ten times, ms", "Growth", "Usual / bare Python"),
        ((name, few, many, many / few, few / python) for name, (few, many) in medians.items()),
    )


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--all", action="store_true", help="go on to the other benchmarks, which take minutes")
    arguments = parser.parse_args()
    with (
        TemporaryDirectory() as folder,
        ModelServer(lambda request: proposal(["."]) if is_preflight(request) else Reply("Hello.")) as model,
    ):
        compare(*(Project(Path(folder, str(scale)).resolve(), scale, model).jobs() for scale in (1, 10)))
    for name in OTHERS if arguments.all else ():
        print(f"\n{name}", flush=True)
        corpus = [HERE.parent / "tests/shell/cases.jsonl"] if name == "grading" else []
        subprocess.run([sys.executable, HERE / f"{name}.py", *corpus], check=True)


if __name__ == "__main__":
    main()
