"""The level `irreversible` where writes are not traced. Only the model is scripted."""

import asyncio
import os
import shutil
from contextlib import asynccontextmanager

import pytest

from sentinel_tui.agents.script import Reply
from sentinel_tui.journal.events import Asked, Finished, Started
from tests.sandbox.test_sandbox import lacking
from tests.support.backends import on_both
from tests.support.driver import bash
from tests.support.repo import git, make_repo, write_files
from tests.support.tracing import turn_off_tracing

IGNORED = "data/\nout/\ndist/\nmade/\nbuild/\nnode_modules/\n*.db\n"
MAKE = """
mkdir -p made/deep dist && if [ -d out/vendor ]; then cp -r out/vendor made; fi
echo 1 > made/deep/a.csv && ln -s deep made/link && echo 2 > dist/b.js
echo 3 > out/new.csv && echo 4 > new.txt && echo 5 > small.db && head -c 2000000 /dev/urandom > made.db
"""
SPOIL = """
import os
from contextlib import suppress
for top in (".", "../temp", "../home", "../elsewhere"):
    for folder, folders, files in os.walk(top, topdown=False):
        for number, name in enumerate(sorted(set(files) - {".gitignore"})):
            path = os.path.join(folder, name)
            with suppress(OSError), open(path, "r+b") as file:
                file.write(b"spoiled")
            with suppress(OSError):
                os.remove(path) if number % 2 else os.chmod(path, 0o600)
        with suppress(OSError), open(os.path.join(folder, "added"), "w") as file:
            file.write("added")
"""
NO = {"blocked": "leave", "aftercheck": "once"}


@pytest.fixture
def run(drive, monkeypatch):
    turn_off_tracing(monkeypatch)

    @asynccontextmanager
    async def commands(*texts, answer="reject"):
        """`answer` is for a card that comes before a command. Changes that are asked about afterwards are kept."""
        replies = [reply for text in texts for reply in (bash(text), Reply("Done."))]
        async with drive(*replies, ask="irreversible", write=(".",)) as driver:
            if why := driver.of(Started)[0].no_sandbox:
                lacking(why)
            driver.questions = []

            def on_event(event):
                if isinstance(event, Asked):
                    card = event.card
                    if card.kind not in NO:
                        driver.questions.append(" ".join(card.why))
                    driver.session.answer(card.id, NO.get(card.kind, answer))

            driver.session.subscribe(on_event)
            yield driver

    return commands


def contents(*tops):
    found = {}
    for path in (path for top in tops for path in top.rglob("*")):
        if path.is_symlink():
            found[path] = os.readlink(path)
        elif path.is_file():
            found[path] = path.stat().st_mode, path.read_bytes()
    return found


async def undo_turn(driver, turn):
    timeline = driver.session.timeline
    steps = [each.id for each in await timeline.checkpoints() if each.note.kind == "step" and each.note.turn == turn]
    plan = await timeline.plan_undo(steps)
    assert (plan.conflicts, plan.lasting) == ((), ())
    await timeline.apply(plan)


@on_both
@pytest.mark.parametrize("has_git", [True, False])
async def test_undo_brings_back_all_that_unasked_code_can_change(run, repo, tmp_path, has_git, backend):
    persons = ["data/a.csv", "out/results.csv", "dist/index.js", "dist/notes.md", "build/kept/a.csv", "notes.txt"]
    if has_git:  # Outside git, it passes for a dependency folder, whose new files undo leaves.
        persons.append("out/vendor/a.csv")
    persons += ["node_modules/a/index.js", ".venv/bin/tool", ".env", ".mcp.json", "own/a.csv", "migrations/1.sql"]
    write_files(repo, {".gitignore": IGNORED, ".venv/.gitignore": "*", "own/.gitignore": "*", "make.sh": MAKE})
    write_files(repo, dict.fromkeys(persons, "the person's") | {"large.db": "0" * 2_000_000, "spoil.py": SPOIL})
    write_files(tmp_path, {"temp/theirs/a": "1", "temp/b": "2", "home/notes": "3", "elsewhere/linked": "4"})
    os.utime(repo / "build/kept", (0, 0))
    write_files(repo, {"build/CACHEDIR.TAG": ""})
    os.link(tmp_path / "elsewhere/linked", repo / "linked")
    make_repo(repo / "inner", {"a": "a"})
    if not has_git:
        shutil.rmtree(repo / ".git")
    around = [tmp_path / name for name in ("temp/theirs", "home", "elsewhere")]

    def state():
        found = contents(repo, *around) | {tmp_path: (tmp_path / "temp/b").read_text()}
        # Undo leaves what is in a tool's own folder.
        return {path: each for path, each in found.items() if path.parent != repo / "build"}

    at_first = state()
    async with run("sh make.sh", "python spoil.py") as driver:
        await driver.turn("Make.")
        made = state()
        await driver.turn("Spoil.")
        assert [each.output for each in driver.of(Finished) if not each.ok] == []
        assert driver.questions == []
        assert state()[repo / "made/deep/a.csv"] != made[repo / "made/deep/a.csv"]
        await undo_turn(driver, 2)
        assert state() == made
        await undo_turn(driver, 1)
    assert state() == at_first


async def test_what_is_too_much_to_copy_is_read_only(run, repo, monkeypatch):
    monkeypatch.setattr("sentinel_tui.sandbox.clones.MAX_BYTES", 1_000_000)
    write_files(repo, {".gitignore": IGNORED, "out/a": "", "make.sh": MAKE, "spoil.py": SPOIL})
    async with run("sh make.sh", "python spoil.py") as driver:
        await driver.turn("Make.")
        made = (repo / "made.db").read_bytes()
        await driver.turn("Spoil.")
    assert (repo / "made.db").read_bytes() == made and (repo / "made/added").exists()


async def test_git_alone_runs_unasked_and_is_undone(run, repo):
    (repo / "README.md").write_text("edited")
    author = "git -c user.name=A -c user.email=a@example.com"

    def state():
        return [git(repo, *words.split()) for words in ("for-each-ref", "status -sb", "stash list", "diff")]

    before = state()
    async with run(f"git switch -c new && git add -A && {author} commit -qm Edit && git tag v1") as driver:
        await driver.turn("Commit.")
        assert driver.questions == [] and git(repo, "log", "-1", "--format=%s", "v1") == "Edit\n"
        await undo_turn(driver, 1)
    assert state() == before


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("git stash; python t.py", "could change git's folder"),
        ("git commit -m x", "git's hooks"),
        ("git -C inner add -A", "may not take back what it does in git"),
        ("git sparse-checkout set src", "may not take back what it does in git"),
        ("GIT_EDITOR=./t.py git tag -a v1", "may not take back what it does in git"),
        ("git --git-dir=inner/.git add -A", "may not take back what it does in git"),
        ("uv run pytest", "can change the dependency folders"),
        ("npm ci && python t.py", "could change the dependency folders"),
    ],
)
async def test_what_undo_cannot_cover_is_asked(run, repo, command, reason):
    make_repo(repo / "inner", {"a": "a"})
    write_files(repo, {".git/hooks/pre-commit": "#!/bin/sh\n", "t.py": "", "package.json": "{}"})
    async with run(command) as driver:
        await driver.turn("Go on.")
    assert reason in " ".join(driver.questions) and not driver.of(Finished)


async def test_build_output_goes_unasked_and_comes_back(run, repo):
    write_files(repo, {".gitignore": IGNORED, "dist/index.js": "1", "out/results.csv": "2"})
    async with run("rm -rf dist", "rm -rf out") as driver:
        await driver.turn("Clean.")
        assert driver.questions == [] and not (repo / "dist").exists()
        await driver.turn("Clean more.")
        assert len(driver.questions) == 1 and (repo / "out/results.csv").exists()
        await undo_turn(driver, 1)
    assert (repo / "dist/index.js").read_text() == "1"


async def test_cleaning_up_after_a_build_needs_no_card(run, repo):
    build = "mkdir -p build/debug made; touch build/CACHEDIR.TAG build/debug/app; echo 1 | tee made/a.csv > test.db"
    write_files(repo, {".gitignore": IGNORED, "Makefile": f"all:\n\t{build}\nclean:\n\trm -rf build made test.db\n"})
    async with run("make", "make clean") as driver:
        await driver.turn("Build.")
        await driver.turn("Clean.")
    assert [card.why for card in driver.cards] == [] and not (repo / "build").exists()


async def test_new_files_beside_a_tracked_one_in_an_ignored_folder_are_undone(run, repo):
    write_files(repo, {".gitignore": IGNORED, "data/.gitkeep": "", "data/a.csv": "1", "spoil.py": SPOIL})
    git(repo, "add", "-f", "data/.gitkeep")
    before = contents(repo / "data")
    async with run("git clean -n; python spoil.py", answer="once") as driver:
        await driver.turn("Spoil.")
        assert (repo / "data/added").exists() and (repo / "data/a.csv").read_text() == "1"
        await undo_turn(driver, 1)
    assert contents(repo / "data") == before


@pytest.mark.parametrize(("answer", "stays"), [("reject", False), ("once", True)])
@pytest.mark.linux("setsid")
async def test_a_job_stays_only_with_a_yes(run, repo, answer, stays):
    write_files(repo, {"serve.sh": "setsid sleep 60 >/dev/null 2>&1 &"})
    async with run("sh serve.sh", answer=answer) as driver:
        await driver.turn("Go on.")
        assert ["still running" in each for each in driver.questions] == [True]
        assert driver.session.commands.sandbox.is_empty() != stays


async def test_the_sessions_temp_files_stay_writable(run, tmp_path):
    async with run(
        "python -c 'print(1)' > $TMPDIR/log; mktemp -d > dir", "sh -c 'echo 2 >> $TMPDIR/log; touch $(cat dir)/a'"
    ) as driver:
        await driver.turn("Write.")
        await driver.turn("Again.")
    assert (tmp_path / "temp/log").read_text() == "1\n2\n" and list(tmp_path.glob("temp/*/a"))


@pytest.mark.skipif(not shutil.which("npm"), reason="npm is not installed")
async def test_a_registry_on_loopback_is_reached_after_a_yes(run, repo):
    requested = []

    async def serve(reader, writer):
        requested.append(await reader.readline())
        writer.write(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n")
        writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1") as server:
        settings = f"registry=http://127.0.0.1:{server.sockets[0].getsockname()[1]}/\nfetch-retries=0\n"
        write_files(repo.parent, {"home/.npmrc": settings + "update-notifier=false\n"})
        async with run("npm view left-pad", answer="once") as driver:
            await driver.turn("Look it up.")
    assert driver.questions and b"/left-pad" in requested[0]
