"""Making, setting up and removing Sentinel's own worktrees. Only the model is scripted."""

import asyncio
import json
from contextlib import closing
from decimal import Decimal
from urllib.request import urlopen

import pytest

from sentinel_tui.errors import SessionError
from sentinel_tui.journal.events import Asked
from sentinel_tui.journal.options import Options
from sentinel_tui.loop.remote import Remote
from sentinel_tui.loop.runner import Loop
from sentinel_tui.session.session import Session
from sentinel_tui.worktrees.entering import workspace_for
from sentinel_tui.worktrees.leftovers import leftovers_of
from sentinel_tui.worktrees.making import add_worktree
from sentinel_tui.worktrees.removal import remove
from tests.support.command import run_sentinel
from tests.support.driver import Driver, bash
from tests.support.model_server import replies
from tests.support.repo import git, write_files

OPTIONS = Options(worktree=True, write=(".",), price=(Decimal(1),) * 2)


@pytest.fixture(autouse=True)
def committed(repo):
    git(repo, "config", "user.name", "Test")
    git(repo, "config", "user.email", "test@example.com")
    files = {".gitignore": ".env\n*.db\n.venv\nnode_modules\n", ".worktreeinclude": ".env\n", ".env": "A=1\n"}
    write_files(repo, {**files, ".sentinel.toml": 'setup = "echo $SENTINEL_PORT > port.db"\n'})
    git(repo, "add", ".")
    git(repo, "commit", "-qm", "Ignore")


def test_a_new_worktree_uses_its_own_code_and_runs_nothing(workspace, repo):
    pth, hook = ".venv/lib/site-packages/app.pth", ".git/hooks/post-checkout"
    write_files(repo, {".venv/pyvenv.cfg": "", pth: f"{repo}/src\n{repo}2\n", "node_modules/a": "", "my.db": ""})
    write_files(repo, {hook: f"#!/bin/sh\ntouch {repo}/ran\n", ".git/info/attributes": "* filter=x\n"})
    (repo / hook).chmod(0o755)
    for way in ("clean", "smudge"):
        git(repo, "config", f"filter.x.{way}", f"touch {repo}/ran; cat")
    (repo / "node_modules/app").symlink_to(repo)
    tree = add_worktree(workspace)
    assert (tree.root / pth).read_text() == f"{tree.root}/src\n{repo}2\n"
    assert (tree.root / "node_modules/app").resolve() == tree.root
    assert (tree.root / "node_modules/a").stat().st_nlink == 1
    assert (tree.root / ".env").exists() and not (tree.root / "my.db").exists()
    assert not leftovers_of(tree) and not (repo / "ran").exists()
    assert add_worktree(workspace).port != tree.port


def test_cleaning_keeps_whatever_only_a_worktree_holds(workspace, repo, environment):
    unused, *kept = (add_worktree(workspace) for _ in range(6))
    for tree, name in zip(kept, ("new.py", "new.db", ".env"), strict=False):
        (tree.root / name).write_text("work")
    git(kept[3].root, "commit", "--allow-empty", "-qm", "Work")
    for words in ("checkout -q --detach", "commit --allow-empty -qm Detached", "checkout -q -"):
        git(kept[4].root, *words.split())
    run_sentinel(repo, environment, "worktrees", "clean")
    listed = run_sentinel(repo, environment, "worktrees", "--json").stdout.splitlines()
    assert {json.loads(line)["name"] for line in listed} == {tree.name for tree in kept}
    assert not unused.root.exists() and unused.branch not in git(repo, "branch")
    assert "new.db" in run_sentinel(repo, environment, "worktrees", "remove", kept[1].name).stderr
    run_sentinel(repo, environment, "worktrees", "remove", kept[1].name, "--yes")
    assert not kept[1].root.exists()


async def test_the_set_up_runs_after_a_card_and_an_open_worktree_stays(workspace):
    session = Session(workspace_for(workspace, OPTIONS, None), OPTIONS, script=replies())
    tree, cards = session.worktree, []

    def answer(event):
        if isinstance(event, Asked):
            cards.append((event.card.title, (tree.root / "port.db").exists()))
            session.answer(event.card.id, "once")

    session.subscribe(answer)
    session.send("one")
    session.send("two")
    await session.idle()
    with pytest.raises(SessionError, match="is open"):
        remove(workspace, tree, is_confirmed=True)
    await session.close()
    assert cards == [("Set up this worktree?", False)]
    assert (tree.root / "port.db").read_text() == f"{tree.port}\n"
    assert workspace_for(workspace, Options(), "").root == tree.root


async def test_a_loop_parks_the_set_up(workspace):
    inside = workspace_for(workspace, OPTIONS, None)
    options = Options(loop=True, write=(".",), price=OPTIONS.price)
    session = Session(inside, options, script=replies(), attended=False)
    await Loop(session, "Go").run()
    assert not (inside.root / "port.db").exists()
    with closing(Remote(workspace)) as remote:
        (question,) = remote.waiting()
        remote.answer(question.id, "once")
    await Loop(Session(inside, options, script=replies(), attended=False, resume=session.id), None).run()
    assert (inside.root / "port.db").exists()


async def test_an_allowed_set_up_runs_before_a_loops_first_check(workspace):
    inside = workspace_for(workspace, OPTIONS, None)
    options = Options(loop=True, write=(".",), price=OPTIONS.price, until="test -f port.db || ! echo x >> early.db")
    session = Session(inside, options, script=replies(), attended=False)
    await Loop(session, "Go").run()
    (inside.root / "early.db").unlink()
    with closing(Remote(workspace)) as remote:
        (question,) = remote.waiting()
        remote.answer(question.id, "once")
    ended = await Loop(Session(inside, options, script=replies(), attended=False, resume=session.id), None).run()
    assert ended.outcome == "done" and not (inside.root / "early.db").exists()


def test_results_in_a_folder_named_like_build_output_are_kept(workspace, repo):
    write_files(repo, {".git/info/exclude": "out/\ndist/\n*.o\n"})
    tree = add_worktree(workspace)
    write_files(tree.root, {"package.json": "{}", "out/results.csv": "1", "dist/index.js": "", "dist/a/b.json": ""})
    write_files(tree.root, {"main.o": ""})
    assert leftovers_of(tree).ignored == ("out/results.csv",)
    write_files(tree.root, dict.fromkeys(("out/CMakeCache.txt", "out/Makefile", "out/CMakeFiles/a.make"), ""))
    assert leftovers_of(tree).ignored == ("out/results.csv",)


async def test_two_servers_on_one_port_each_serve_their_own_worktree(workspace, repo):
    git(repo, "rm", "-q", ".sentinel.toml")
    git(repo, "commit", "-qm", "No set-up")
    serve = "python3 -m http.server 8123 >/dev/null 2>&1 & until curl -sf localhost:8123; do sleep 0.1; done"
    one, two = (
        Session(workspace_for(workspace, OPTIONS, None), OPTIONS, script=replies(bash(f"echo {name} > name; {serve}")))
        for name in ("one", "two")
    )
    served = []
    async with Driver(one, ["once"]) as first, Driver(two, ["once"]) as second:
        await asyncio.gather(first.turn("Serve"), second.turn("Serve"))
        for session in (one, two):
            port = await session.commands.sandbox.publish_port(8123)
            with await asyncio.to_thread(urlopen, f"http://localhost:{port}/name") as reply:
                served.append(await asyncio.to_thread(reply.read))
    assert served == [b"one\n", b"two\n"]
