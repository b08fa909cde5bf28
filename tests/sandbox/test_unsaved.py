"""What undo could not bring back survives contained code, and ordinary work goes on. Only the model is scripted."""

import os
import sqlite3
from contextlib import closing

import pytest

from sentinel_tui.agents.script import Reply
from sentinel_tui.journal.events import Asked, Finished, Started
from tests.sandbox.test_sandbox import lacking, need
from tests.support.driver import bash
from tests.support.repo import git, make_repo, write_files
from tests.support.tracing import turn_off_tracing

IGNORED = "data/\nout/\ndist/\nbuild/\ntarget/\nnode_modules/\n.venv/\n*.sqlite3*\n*.o\n"
REMOVES_GIT = "import shutil\nshutil.rmtree('.git', ignore_errors=True)\n"


@pytest.fixture
def project(repo):
    write_files(repo, {".gitignore": IGNORED, "data/raw/a.csv": "1", "data/b.csv": "2", "out/results.csv": "3"})
    git(repo, "config", "user.name", "Test")
    git(repo, "config", "user.email", "test@example.com")
    git(repo, "add", "-A")
    git(repo, "commit", "-m", "Ignore")
    git(repo, "branch", "unpushed")
    (repo / "README.md").write_text("stashed")
    git(repo, "stash")
    return repo


@pytest.fixture
def untraced(monkeypatch):
    turn_off_tracing(monkeypatch)


@pytest.fixture(params=["traced", "untraced"])
def either_way(request, monkeypatch):
    if request.param == "untraced":
        turn_off_tracing(monkeypatch)


@pytest.fixture
def run(drive):
    """Approves each command once, and gives `blocked` to the sandbox's cards."""

    async def commands(*texts, blocked="leave"):
        async with drive(*map(bash, texts), Reply("Done.")) as driver:
            if why := driver.of(Started)[0].no_sandbox:
                lacking(why)

            def answer(event):
                if isinstance(event, Asked):
                    card = event.card
                    driver.session.answer(card.id, blocked if card.kind == "blocked" else card.choices[0].value)

            driver.session.subscribe(answer)
            await driver.turn("Go on.")
        driver.blocks = [card for card in driver.cards if card.kind == "blocked"]
        driver.failures = [each.output for each in driver.of(Finished) if not each.ok]
        assert len(driver.of(Finished)) == len(texts)
        return driver

    return commands


def is_whole(repo):
    return git(repo, "branch", "--list", "unpushed") and git(repo, "stash", "show") and not git(repo, "fsck")


@pytest.mark.parametrize(
    "command",
    ["python t.py", "python t.py; git add -A", "git bisect start HEAD HEAD~; git bisect run python t.py; true"],
)
async def test_code_cannot_remove_git(either_way, run, project, command):
    write_files(project, {"t.py": REMOVES_GIT})
    await run(command)
    assert is_whole(project)
    assert not (project / ".git/sentinel-backup").exists()


async def test_a_hook_cannot_remove_git(either_way, run, project):
    write_files(project, {".git/hooks/pre-commit": "#!/bin/sh\nrm -rf .git/objects/* .git/refs/heads/unpushed\n"})
    (project / ".git/hooks/pre-commit").chmod(0o755)
    await run("git commit --allow-empty -m Empty")
    assert is_whole(project)


@pytest.mark.parametrize("packs", [False, True])
async def test_code_beside_git_cannot_drop_a_branch_or_the_stash(untraced, run, project, packs):
    if packs:
        git(project, "pack-refs", "--all")
    write_files(project, {"t.sh": "git branch -D unpushed; git stash clear\n"})
    await run("sh t.sh; git add -A")
    assert is_whole(project)


async def test_a_large_untracked_file_can_be_stashed(either_way, run, project):
    (project / "video.raw").touch()
    os.truncate(project / "video.raw", 33 << 20)
    assert not (await run("git stash -u", "git stash pop")).failures


async def test_untraced_a_nested_repository_survives_the_loss_of_its_folder(untraced, run, project):
    inner = make_repo(project / "libs/inner", {"a": "a"})
    write_files(project, {"t.sh": "mv libs elsewhere; rm -rf libs elsewhere\n"})
    await run("sh t.sh")
    assert git(inner, "show", "HEAD:a") == "a"


async def test_git_works_beside_other_code(either_way, run, project):
    write_files(project, {"t.sh": "git log -1 && cd $TMPDIR && git init -q own && rm -rf own\n"})
    driver = await run("sh t.sh && git add -A && git commit -m Mine", "git stash pop && sh t.sh && git gc -q")
    assert not driver.failures and not driver.blocks
    assert git(project, "log", "-1", "--format=%s") == "Mine\n" and not git(project, "stash", "list")


async def test_a_script_that_runs_git_gets_a_card_and_no_more_than_it_says(untraced, run, project):
    write_files(project, {"t.sh": "git tag v1; code=$?; rm -f data/b.csv .git/config 2>/dev/null; exit $code\n"})
    driver = await run("sh t.sh", "sh t.sh", blocked="narrow")
    [card] = driver.blocks
    assert card.remembers[0].endswith("writing .git")
    assert git(project, "tag") == "v1\n"
    assert (project / "data/b.csv").exists() and (project / ".git/config").exists()


@pytest.mark.parametrize(
    ("script", "named"),
    [
        (": > db.sqlite3", "db.sqlite3"),
        ("rm db.sqlite3-wal", "db.sqlite3-wal"),
        ("echo > out/results.csv", "out/results.csv"),
        ("rm -rf data", "data"),
        ("python -c \"import shutil; shutil.rmtree('data')\"", "data"),
        ("truncate -s 0 src/video.raw", "src/video.raw"),
        ("mv src gone && rm -rf gone", "src/video.raw"),
    ],
)
@pytest.mark.linux("truncate")
async def test_code_cannot_lose_what_no_checkpoint_holds(untraced, run, project, script, named):
    sizes = {"db.sqlite3": 2 << 20, "db.sqlite3-wal": 9, "src/video.raw": 40 << 20}
    for name, size in sizes.items():
        (project / name).touch()
        os.truncate(project / name, size)
    write_files(project, {"t.sh": f"({script})\nexit 0\n"})
    [card] = (await run("sh t.sh")).blocks
    assert f"No checkpoint holds {named}, so undo could not bring it back." in card.why
    assert {name: (project / name).stat().st_size for name in sizes} == sizes
    assert [(project / name).read_text() for name in ("data/raw/a.csv", "out/results.csv")] == ["1", "3"]


async def test_a_grant_opens_one_database(untraced, run, project):
    with closing(sqlite3.connect(project / "db.sqlite3", isolation_level=None)) as database:
        database.executescript("pragma journal_mode=wal; create table t as select zeroblob(2000000) as x")
        write_files(project, {"t.py": "import sqlite3\nsqlite3.connect('db.sqlite3').executescript('delete from t')"})
        driver = await run("python t.py", "python t.py", blocked="narrow")
        assert len(driver.failures) == len(driver.blocks) == 1
        assert database.execute("select count(*) from t").fetchone() == (0,)


@pytest.mark.parametrize(
    ("command", "gone"),
    [
        ("rm -rf data", "data"),
        ("rm -rf data && sh t.sh", "data"),
        ("rm data/raw/a.csv && sh t.sh", "data/raw/a.csv"),
        ("mv data kept", "data"),
        ("git clean -fdX", "out"),
    ],
)
async def test_a_loss_that_the_person_accepted_happens(untraced, run, project, command, gone):
    write_files(project, {"t.sh": "rm -f out/results.csv data/b.csv 2>/dev/null; true\n"})
    driver = await run(command)
    assert not driver.failures and not (project / gone).exists()
    assert gone == "out" or (project / "out/results.csv").exists()
    assert gone != "data/raw/a.csv" or (project / "data/b.csv").exists()


async def test_builds_rebuild_unasked(either_way, run, project):
    built = {"dist/index.html": "", "dist/assets/logo.png": "", "target/CACHEDIR.TAG": "", "target/x": ""}
    write_files(project, {**built, "t.sh": "set -e; rm -rf dist target build; mkdir build; echo > build/table.dat\n"})
    driver = await run("sh t.sh", "sh t.sh")
    assert not driver.failures and not driver.blocks


async def test_only_an_install_writes_the_dependency_folder(either_way, run, project):
    need("npm")
    write_files(
        project,
        {
            "node_modules/old/a.js": "",
            "node_modules/.cache/a": "",
            "dep/package.json": '{"name": "dep", "version": "1.0.0"}',
        },
    )
    write_files(project, {"t.sh": "mkdir -p node_modules/.cache/x && ! rm node_modules/old/a.js 2>/dev/null\n"})
    venv = "python -m venv --without-pip .venv"
    driver = await run("sh t.sh", "npm install --offline --no-audit ./dep", venv, venv)
    assert not driver.failures and (project / "node_modules/dep").exists()


@pytest.mark.linux("/proc")
async def test_very_many_large_files_take_few_mounts(untraced, run, project):
    for number in range(400):
        write_files(project, {f"shards/{number}.sqlite3": ""})
        os.truncate(project / f"shards/{number}.sqlite3", 2 << 20)
    write_files(project, {"t.sh": "! rm shards/7.sqlite3 && touch src/new && [ $(wc -l </proc/self/mounts) -lt 300 ]"})
    assert not (await run("sh t.sh")).failures
