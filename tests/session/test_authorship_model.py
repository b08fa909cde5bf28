"""A person and two real `sentinel run`s work in one tree at random. Then each session is undone, and a model judges.

The agents' commands do what the test sends them, one action at a time. So the model knows who changed what, and in
which order. SENTINEL_TEST_SEEDS=200 runs the long form, and SENTINEL_TEST_FIRST_SEED moves its start.
"""

import hashlib
import json
import os
import queue
import random
import re
import sqlite3
import subprocess
from contextlib import ExitStack, closing, suppress
from itertools import count
from pathlib import Path

import psutil
import pytest

from sentinel_tui.agents.script import Reply
from tests.support.command import run_sentinel, start_sentinel
from tests.support.driver import bash, write
from tests.support.model_server import ModelServer
from tests.support.repo import GIT_ENVIRONMENT, git, make_repo, write_files
from tests.support.waiting import alive, children_with, wait_until

FIRST = int(os.environ.get("SENTINEL_TEST_FIRST_SEED", "0"))
SEEDS = [0, 1, 8062]  # In the last, one command changes a large file that another, still running, has made.
if "SENTINEL_TEST_SEEDS" in os.environ:
    SEEDS = range(FIRST, FIRST + int(os.environ["SENTINEL_TEST_SEEDS"]))
ACTIONS = 30
GIT, DATABASE = "(git)", "app.db"
FOLDERS = ["", "src/", "src/deep/", "docs/", "data/", "data/raw/"]
OBEY = """
import itertools, os, subprocess, time
orders = open(os.environ["ORDERS"] + "/next").read()
os.mkdir(orders + ".ready")
for number in itertools.count():
    while not os.path.exists(f"{orders}.{number}"):
        time.sleep(0.003)
    order = open(f"{orders}.{number}").read()
    if order == "exit" or (order == "detach" and os.fork()):
        break
    if order == "detach":
        for descriptor in (0, 1, 2):
            os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
        os.setsid()
    else:
        subprocess.run(["sh", "-c", order], capture_output=True)
    os.mkdir(f"{orders}.{number}.done")
"""
INSERT = """
import sqlite3, sys
database = sqlite3.connect("app.db")
database.execute("INSERT INTO words VALUES (?)", sys.argv[1:])
database.commit()
database.close()
"""
TRACKED = {
    ".gitignore": "data/\n*.db*\n*.bin\n",
    "obey.py": OBEY,
    "insert.py": INSERT,
    **{name: f"{name}\n" for name in ("f0", "f1", "f2", "src/f0", "src/f1", "src/deep/f0", "docs/f0", "docs/f1")},
}


@pytest.fixture
def repo(tmp_path):
    root = make_repo(tmp_path / "repo", TRACKED)
    git(root, "config", "user.name", "Test")
    git(root, "config", "user.email", "test@example.com")
    git(root, "switch", "-qc", "other")
    write_files(root, {"docs/f1": "other\n", "docs/f2": "other\n"})
    git(root, "add", "-A")
    git(root, "commit", "-qm", "Other")
    git(root, "switch", "-q", "main")
    git(tmp_path, "clone", "-q", "repo", "teammate")
    git(root, "remote", "add", "origin", "../teammate")
    write_files(root, {"data/f0": "results\n", "data/raw/f0": "raw\n", "model.bin": "weights\n" * 200_000})
    with closing(sqlite3.connect(root / DATABASE)) as database:
        database.executescript("PRAGMA journal_mode=WAL; CREATE TABLE words (word)")
    return root


def state(root):
    """Each file's mode and contents, each folder, the database's rows, and git's state as one thing."""
    found = {}
    for folder, folders, files in os.walk(root):
        folders[:] = [name for name in folders if name != ".git"]
        for path in (Path(folder, name) for name in folders + files if not name.startswith(DATABASE)):
            if path.is_symlink():
                value = ("link", os.readlink(path))
            elif path.is_dir():
                value = ("folder", "")
            elif path.stat().st_size > 100_000:
                value = (path.stat().st_mode, hashlib.sha1(path.read_bytes()).hexdigest())
            else:
                value = (path.stat().st_mode, path.read_text())
            found[str(path.relative_to(root))] = value
    with closing(sqlite3.connect(f"file:{root / DATABASE}?immutable=1", uri=True)) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        found[DATABASE] = ("rows", " ".join(word for (word,) in database.execute("SELECT word FROM words")))
    listings = [("for-each-ref",), ("ls-files", "--stage"), ("stash", "list", "--format=%H")]
    found[GIT] = ("git", (root / ".git/HEAD").read_text() + "".join(git(root, *words) for words in listings))
    return found


def random_action(chance, model, word):
    """A line of shell, for an agent or the person. `word` is used nowhere else."""
    root = model.root
    paths = [name for name in sorted(model.now) if re.search(r"(^|/)(f\d|d\d)$", name)]
    file = chance.choice([name for name in paths if not (root / name).is_dir()] or ["f0"])
    folder = chance.choice([*(name for name in paths if (root / name).is_dir()), "src/deep", "data/raw"])
    new = f"{chance.choice(FOLDERS)}f{chance.randrange(6)}"
    if chance.random() < 0.25:
        return chance.choice(
            [
                f"git add {file}",
                f"git commit -qam {word} --allow-empty",
                f"git commit -q --amend -m {word} --allow-empty",
                f"git switch -q {chance.choice(['main', 'other'])}",
                f"git switch -qc {word}",
                f"git tag {word}",
                "git branch -D other",
                f"git stash -qm {word}",
                "git stash apply -q || git reset -q",
            ]
        )
    return chance.choice(
        [
            f"echo {word} > {new}",
            f"echo {word} >> {file}",
            f"echo {word} >> {file}",
            f"echo {word} > {file}.draft; mv {file}.draft {file}",
            f"mv -T {file} {new}",
            f"mv -T {folder} {chance.choice(FOLDERS)}d{chance.randrange(3)}",
            f"rm {file}",
            f"rm -r {folder}",
            f"rm {file}; mkdir {file}; echo {word} > {file}/f0",
            f"chmod 700 {file}",
            f"ln -s ../{word} {new}-link",
            f"echo {word} >> model.bin",
            f"truncate -s 33M large; echo {word} >> large" if chance.random() < 0.3 else "true",
            f"python insert.py {word}",
        ]
    )


def pull_action(chance, word):
    """A teammate commits, and the person pulls. The person gives up a rebase that stops."""
    file = f"{chance.choice(['', 'src/', 'docs/'])}f{chance.randrange(4)}"
    change = chance.choice([f"echo {word} >> {file}", f"echo {word} >> {file}", f"rm -f {file}"])
    teammate = f"(cd ../teammate; {change}; git add -A; git commit -qm {word} --allow-empty)"
    return f"{teammate}; git pull -q --rebase --autostash origin main || git rebase --abort"


class Command:
    """A running `obey.py`."""

    def __init__(self, orders):
        self._orders = orders
        self._numbers = count()

    def send(self, order):
        path = Path(f"{self._orders}.{next(self._numbers)}")
        (draft := Path(f"{self._orders}.draft")).write_text(order)
        draft.rename(path)
        if order != "exit":
            wait_until(Path(f"{path}.done").exists)


class Agent:
    """One `sentinel run`, whose model waits for the test to say what it replies."""

    def __init__(self, name, root, environment, stack):
        self.name = name
        self.foreground, self.background = None, []
        self._orders, self._numbers = Path(environment["ORDERS"]), count()
        self._asked, self._replies = queue.Queue(), queue.Queue()
        self._output = root.parent / f"{name}.jsonl"
        server = stack.enter_context(ModelServer(self._reply))
        words = ["run", "Go", "--json", "--base-url", server.openai_url, "--price", "0.01,0.01", "--write", "."]
        words += ["--exec", "python obey.py", "--exec", "git add"]
        output = stack.enter_context(self._output.open("w"))
        self.process = start_sentinel(root, environment, *words, stdout=output, stderr=output)
        stack.callback(self.kill)

    def _reply(self, request):
        self._asked.put(request)
        return self._replies.get()

    def wait_for_request(self):
        wait_until(lambda: not self._asked.empty() or self.process.poll() is not None)
        assert not self._asked.empty(), self._output.read_text()[-3000:]
        self._asked.get()

    def start_command(self):
        name = f"{self.name}{next(self._numbers)}"
        (self._orders / "next").write_text(str(self._orders / name))
        self._replies.put(bash("git add obey.py; python obey.py"))
        ready = self._orders / f"{name}.ready"
        wait_until(lambda: ready.exists() or not self._asked.empty() or self.process.poll() is not None)
        assert ready.exists(), self._output.read_text()[-3000:]
        self.foreground = Command(self._orders / name)

    def end_command(self, order="exit"):
        self.foreground.send(order)
        if order == "detach":
            self.background.append(self.foreground)
        self.foreground = None
        self.wait_for_request()

    def use_file_tool(self, path, text):
        self._replies.put(write(path, text))
        self.wait_for_request()

    @property
    def tracer(self):
        return next(iter(children_with("tracer.server", self.process.pid)), None)

    def kill_tracer(self):
        commands = [each.pid for each in children_with("obey.py", self.process.pid, recursive=True)]
        self.tracer.kill()
        wait_until(lambda: not any(map(alive, commands)))
        if self.foreground:
            self.wait_for_request()
        self.foreground, self.background = None, []

    def kill(self):
        family = self._family()
        self.process.kill()
        self.process.wait()
        self._replies.put(Reply("Done."))
        wait_until(lambda: not any(alive(each.pid) for each in family))

    def finish(self):
        if self.foreground:
            self.end_command()
        self._replies.put(Reply("Done."))
        self.process.wait(60)

    def _family(self):
        with suppress(psutil.NoSuchProcess):
            if self.process.poll() is None:
                return psutil.Process(self.process.pid).children(recursive=True)
        return []

    @property
    def session(self):
        return re.search(r'"session": ?"(\w+)"', self._output.read_text())[1]


class Model:
    """Who changed each path, in order, and what was there before each change."""

    def __init__(self, root):
        self.root = root
        self.now = state(root)
        self.changes = {}
        self._undone_by_others = set()
        self._stashed, self._applied, self._checked_out, self._undone = {}, {}, {}, set()

    def note(self, author, action):
        before, self.now = self.now, state(self.root)
        changed = sorted(path for path in before | self.now if before.get(path) != self.now.get(path))
        print(f"{author}: {action}  {changed}")
        if action.startswith("git stash -qm"):
            self._stashed.setdefault(author, set()).update(changed)
        for path in changed:
            brought = words_in(self.now.get(path)) - words_in(before.get(path))
            if action.startswith("git stash apply"):
                self._applied.setdefault((author, path), set()).update(brought)
            elif action.startswith(("git stash -qm", "git switch")):
                self._checked_out.setdefault((author, path), set()).update(brought)
            self.changes.setdefault(path, []).append((author, before.get(path)))

    def authors(self, path):
        return [author for author, _ in self.changes.get(path, [])]

    def is_shared(self, path, name):
        """Whether somebody else changed it after that agent did, or changed a path above it or beneath."""
        authors = self.authors(path)
        if name in authors and set(authors[authors.index(name) :]) != {name}:
            return True
        related = [each for each in self.changes if each.startswith(f"{path}/") or path.startswith(f"{each}/")]
        return any(set(self.authors(each)) - {name} for each in related)

    def check_undo(self, name, conflicts):
        before, self.now = self.now, state(self.root)
        self._undone.add(name)
        kept = set()
        for conflict in conflicts:
            path = conflict["path"]
            if path not in self.changes:
                path = GIT
            # What the agent changed in a folder cannot go back once another has put a file in the folder's place.
            own = [each for each in self.changes if f"{each}/".startswith(f"{path}/") and name in self.authors(each)]
            assert any(self.is_shared(each, name) or each in self._undone_by_others for each in own), conflict
            kept.add(path)
            if path in self._stashed.get(name, ()):  # the stash entry stays along with the file
                kept.add(GIT)
        first_found = {
            path: changes[self.authors(path).index(name)][1]
            for path, changes in self.changes.items()
            if name in self.authors(path)
        }
        for path in sorted(before | self.now | self.changes):
            authors = self.authors(path)
            if name in authors and not self.is_shared(path, name) and path not in kept:
                earlier = self.changes[path][authors.index(name)][1]
                if earlier is None and self._holds_a_restored_path(path, first_found):
                    earlier = ("folder", "")
                assert self.now.get(path) == earlier, f"{path} was not restored"
                del self.changes[path][authors.index(name) :]
                self._undone_by_others.add(path)
            elif name in authors:
                self._check_others_work(path, name, before)
                self.changes[path].append(("an undo", None))
            elif self.now.get(path) != before.get(path):
                is_new_folder = self.now.get(path) == ("folder", "") and path not in before
                is_gone_folder = before.get(path) == ("folder", "") and path not in self.now
                assert is_new_folder or (is_gone_folder and self._is_left_over(path)), f"{path} was not the agent's"
                self.changes.setdefault(path, []).append(("an undo", None))

    def _holds_a_restored_path(self, folder, first_found):
        """What comes back needs its folder, even if somebody removed that while it was empty."""
        return any(found and path.startswith(f"{folder}/") for path, found in first_found.items())

    def _is_left_over(self, folder):
        """Whether an agent that has been undone made it. It then stayed only for what others had put in it."""
        authors = set(self.authors(folder)) - {"an undo"}
        return bool(authors) and authors <= self._undone and self.changes[folder][0][1] is None

    def _check_others_work(self, path, name, before):
        """What somebody else put there since the agent's first change is still there."""
        earlier = self.changes[path][self.authors(path).index(name)][1]
        by_others = {word for word in words_in(before.get(path)) - words_in(earlier) if not word.startswith(name)}
        moved_here = {
            word for changes in self.changes.values() for who, was in changes if who == name for word in words_in(was)
        }
        # What the agent took from a stash may go again, if the stash still has it or its author has been undone.
        in_stash = words_in(("stash", git(self.root, "stash", "list", "--patch", "--format=")))
        applied = self._applied.get((name, path), ())
        may_go = {word for word in applied if word in in_stash or word.partition("-")[0] in self._undone}
        # So may what it checked out, if a commit still has it.
        in_commits = words_in(("log", git(self.root, "log", "--all", "--patch", "--format=", "--", path)))
        may_go |= in_commits.intersection(self._checked_out.get((name, path), ()))
        assert by_others - moved_here - may_go <= words_in(self.now.get(path)), f"{path} lost somebody else's work"


def words_in(value):
    if value is None:
        return set()
    return set(re.findall(r"\b(?:person|ann|bob)-\d+", value[1]))


def act(chance, model, agent, word):
    """One move of one agent. Returns whether the agent lives on."""
    luck, commands = chance.random(), [each for each in (agent.foreground, *agent.background) if each]
    if luck < 0.02:
        agent.kill()
        model.note(agent.name, "is killed")
        return False
    if luck < 0.04 and agent.tracer:
        agent.kill_tracer()
        model.note(agent.name, "loses its tracer")
    elif luck < 0.2 and agent.foreground:
        order = chance.choice(["exit", "exit", "detach"])
        agent.end_command(order)
        model.note(agent.name, order)
    elif luck < 0.2:
        path = f"f{chance.randrange(6)}"
        agent.use_file_tool(path, f"{word}\n")
        model.note(agent.name, f"file tool writes {path}")
    else:
        if not commands or (luck < 0.5 and not agent.foreground):
            agent.start_command()
            commands = [agent.foreground]
            print(f"{agent.name}: starts a command")
        command, action = chance.choice(commands), random_action(chance, model, word)
        command.send(action)
        model.note(agent.name, action + " (in the background)" * (command is not agent.foreground))
    return True


def undo(model, environment, agent):
    def attempt(*options):
        ran = run_sentinel(
            model.root, environment, "checkpoint", "undo", "--session", agent.session, "--json", *options
        )
        print(f"undo {agent.name} {options}: {ran.stderr}")
        if not ran.stdout:
            assert re.search("nothing to undo|No session", ran.stderr), ran.stderr
            return {"conflicts": [], "doubts": [], "id": None}
        plan = json.loads(ran.stdout)
        assert plan["conflicts"] or not ran.returncode, ran.stderr
        return plan

    first = last = attempt()
    if first["conflicts"]:
        assert state(model.root) == model.now
        last = attempt("--prefer", "keep")
        assert not last["conflicts"]
    model.check_undo(agent.name, first["conflicts"])
    return last["id"]


@pytest.mark.parametrize("seed", SEEDS)
def test_an_undo_takes_back_all_of_one_sessions_work_and_nobody_elses(seed, repo, workspace, environment):
    chance, model = random.Random(seed), Model(repo)
    environment["ORDERS"] = environment["TMPDIR"]
    with ExitStack() as stack:
        agents = [Agent(name, repo, environment, stack) for name in ("ann", "bob")]
        for agent in agents:
            agent.wait_for_request()
        if not agents[0].tracer:
            pytest.skip("writes cannot be traced here")
        living = list(agents)
        for number in range(ACTIONS):
            agent = chance.choice([None, *living])
            if agent is None:
                if chance.random() < 0.15:
                    action = pull_action(chance, f"person-{number}")
                else:
                    action = random_action(chance, model, f"person-{number}")
                variables = GIT_ENVIRONMENT | {"PATH": environment["PATH"]}
                subprocess.run(["sh", "-c", action], cwd=repo, env=variables, capture_output=True)
                model.note("person", action)
            elif not act(chance, model, agent, f"{agent.name}-{number}"):
                living.remove(agent)
        for agent in living:
            agent.finish()
    assert state(repo) == model.now
    print(run_sentinel(repo, environment, "checkpoint", "list").stdout)
    chance.shuffle(agents)
    for agent in agents:
        before = model.now
        has_undone = undo(model, environment, agent)
    if has_undone:
        redone = run_sentinel(repo, environment, "checkpoint", "redo")
        assert state(repo) == before, redone.stderr
    git(repo, "fsck", "--connectivity-only")
    assert not [*workspace.history_folder.glob("steps/*"), *workspace.history_folder.glob("traces/*")]
