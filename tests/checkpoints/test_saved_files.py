"""Undo of what no tree holds. Real commands run under the real tracer, and databases are real."""

import asyncio
import itertools
import os
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, closing, contextmanager

import pytest

from sentinel_tui.checkpoints import disk_usage, pruning
from sentinel_tui.checkpoints.history import History
from sentinel_tui.checkpoints.leases import ANYWHERE, StepLease
from sentinel_tui.checkpoints.records import CheckpointMetadata, HistoryError
from sentinel_tui.checkpoints.saved_writer import SavedWriter
from sentinel_tui.repo.write_log import TRACES, Shared, read_records
from sentinel_tui.sandbox.profile import SandboxProfile
from tests.checkpoints.test_read_only_folders import undo_the_latest
from tests.support.tracing import traced_box
from tests.support.waiting import wait_until

IGNORED = "data/\nout/\ntarget/\ndist/\nnode_modules/\n__pycache__/\n*.sqlite3*\n"
SQL = "import sqlite3, sys; c = sqlite3.connect(sys.argv[1], isolation_level=None); c.executescript(sys.argv[2])"
MIGRATE = "create table extra(x); insert into t select randomblob(900) from t"


@pytest.fixture
def run(project, environment):
    """Runs a script as one traced step, and returns its checkpoint."""
    project.commit({".gitignore": IGNORED, "main.py": "one\n"})
    numbers = itertools.count(1)  # as the box numbers its trace folders

    def run(script, lasting=(), turn=0, **profile):
        history, number = project.history, next(numbers)
        if not history.log():
            project.start()
        note = CheckpointMetadata("step", "a command", session="s", step=f"s/{number}", lasting=lasting, turn=turn)
        history.begin_step(StepLease(note, ANYWHERE, trace=str(number)))
        runner.run(box.works(f"set -e; {script}", SandboxProfile(**profile)))
        history.end_step(note.step)
        return next((each for each in history.log() if each.note.step == note.step), None)

    with asyncio.Runner() as runner:
        stack = AsyncExitStack()
        box = runner.run(stack.enter_async_context(traced_box(project.root, environment, project.store / TRACES)))
        yield run
        runner.run(stack.aclose())


def redo(project):
    return project.history.apply(project.history.plan_redo())


def files(project):
    return {path: each for path, each in project.state().items() if path.split("/")[0] != ".git"}


def conflicts(project, *checkpoints):
    return {each.path: each.why for each in project.plan(*checkpoints).conflicts}


def undo_with(project, checkpoint, **options):
    return project.history.apply(project.history.plan_undo([checkpoint.id], **options))


def fill(project):
    project.write(
        {
            "data/raw/a.csv": "TOP SECRET\n",
            "data/raw/deep/b.csv": "b\n",
            "out/results.csv": "a week of results\n",
            "blob.sqlite3": os.urandom(2 << 20),
        }
    )
    (project.root / "data/raw/a.csv").chmod(0o640)
    (project.root / "data/empty").mkdir(0o750)
    (project.root / "data/latest").symlink_to("raw/a.csv")


@pytest.mark.parametrize(
    "script",
    [
        ": > blob.sqlite3; : > out/results.csv",
        "rm -r data out blob.sqlite3",
        "mv data/raw raw",
        "mv data kept",
        "mv main.py data/",
        "chmod 700 data/raw; chmod 755 data/raw/a.csv; ln -sf nowhere data/latest",
        "rm -r data; echo a file > data",
        "rm -r data; ln -s out data",
        "rm data/raw/a.csv; mkdir data/raw/a.csv; echo x > data/raw/a.csv/inner",
        "mkdir -p new/data/x; echo y > new/data/x/y; echo z > new/z",
        "echo changed > data/raw/a.csv; : > .gitignore",
        "mkdir sub; cd sub; git init -q; echo x > x",
        "printf x > \"$(printf 'data/\\377\\nodd')\"",
    ],
)
def test_undo_redo_and_restore_give_back_every_byte(project, run, script):
    fill(project)
    start, before = project.start(), files(project)
    step = run(script)
    after = files(project)
    assert all(change.covered for change in step.changes)

    plan = project.plan(step)
    assert plan.lasting == ()
    project.history.apply(plan)
    assert files(project) == before
    redo(project)
    assert files(project) == after
    project.history.apply(project.history.plan_restore(start.id))
    assert files(project) == before
    assert project.history.take(CheckpointMetadata("person"), scan=True) is None


def test_an_untracked_file_past_the_size_limit_comes_back(project, run):
    contents = os.urandom(1 << 20) * 40
    project.write({"video.bin": contents})
    step = run("truncate -s 10 video.bin")
    assert [(each.path, each.covered) for each in step.changes] == [("video.bin", True)]
    project.undo(step)
    assert (project.root / "video.bin").read_bytes() == contents
    assert project.history.take(CheckpointMetadata("person"), scan=True) is None


def test_a_rewritten_file_is_stored_only_if_its_new_parts_fit(project, run, monkeypatch):
    project.write({"data/huge": os.urandom(1_200_000)})
    monkeypatch.setattr(pruning, "MAX_BYTES", 2 << 20)
    assert conflicts(project, run("echo more >> data/huge")) == {}
    before = (project.root / "data/huge").read_bytes()
    step = run("head -c 1200000 /dev/urandom > data/huge")
    assert disk_usage.measure(project.store / "chunks") < 2 << 20
    undo_with(project, step, prefer="undo")
    assert (project.root / "data/huge").read_bytes() == before


def test_hard_links_that_change_together_stay_linked(project, run):
    project.write({"a": "0", "data/c": "0"})
    pairs = [(project.root / "a", project.root / "b"), (project.root / "data/c", project.root / "data/d")]
    for one, other in pairs:
        os.link(one, other)
    project.undo(run("echo 1 > a; echo 1 > data/c; echo 1 > data/d"))
    for one, other in pairs:
        assert one.samefile(other) and other.read_text() == "0"


def test_a_new_file_that_the_history_has_no_room_for_is_removed_only_on_request(project, run, monkeypatch):
    monkeypatch.setattr(pruning, "MAX_BYTES", 2 << 20)
    step = run("mkdir data; head -c 3000000 /dev/urandom > data/huge")
    assert "no redo" in conflicts(project, step)["data/huge"]
    assert disk_usage.measure(project.store / "chunks") < 1 << 20
    undo_with(project, step, prefer="undo")
    assert not (project.root / "data").exists()


def test_a_child_that_goes_on_writing_has_a_checkpoint_for_each_part(project, run):
    fill(project)
    wait = "while [ ! -e data/go ]; do sleep 0.02; done"
    first = run(f"echo 1 > out/results.csv; ({wait}; echo 2 > out/results.csv; rm data/go) >/dev/null 2>&1 &")
    (project.root / "data/go").touch()
    while (project.root / "data/go").exists():
        time.sleep(0.02)
    project.history.take(CheckpointMetadata("person"))
    second = project.history.log()[-1]
    undo_with(project, second, paths=["out"])
    assert project.read("out/results.csv") == "1\n"
    project.undo(first)
    assert project.read("out/results.csv") == "a week of results\n"


def test_several_steps_are_taken_back_together_or_by_file(project, run):
    fill(project)
    before = files(project)
    steps = [run(f"echo {number} >> data/raw/a.csv; echo {number} > out/results.csv") for number in range(3)]
    assert conflicts(project, steps[0]).keys() == {"data/raw/a.csv", "out/results.csv"}
    project.history.apply(project.history.plan_undo([each.id for each in steps], paths=["out"]))
    assert (project.read("out/results.csv"), project.read("data/raw/a.csv")[-2:]) == ("a week of results\n", "2\n")
    project.undo(*steps)
    assert files(project) == before


def test_a_later_change_is_a_conflict_and_a_later_log_stays(project, run):
    fill(project)
    step = run("echo step > out/results.csv; echo step > out/run.log; echo two > main.py")
    project.write({"out/results.csv": "mine\n", "out/run.log": "later\n"})
    assert conflicts(project, step) == {"out/results.csv": "it was changed later"}

    undo_with(project, step, prefer="keep")
    assert [project.read(name) for name in ("out/results.csv", "main.py")] == ["mine\n", "one\n"]
    undo_with(project, step, prefer="undo")
    assert [project.read(name) for name in ("out/results.csv", "out/run.log")] == ["a week of results\n", "later\n"]
    redo(project)
    assert project.read("out/results.csv") == "mine\n"


def test_a_change_after_the_plan_stops_the_undo(project, run):
    fill(project)
    plan = project.plan(run("echo step > out/results.csv; echo two > main.py"))
    project.write({"out/results.csv": "mine\n"})
    with pytest.raises(HistoryError, match="has changed since"):
        project.history.apply(plan)
    assert [project.read(name) for name in ("out/results.csv", "main.py")] == ["mine\n", "two\n"]


def test_nothing_is_restored_through_a_link(project, run, tmp_path):
    fill(project)
    step = run("rm data/raw/deep/b.csv")
    (tmp_path / "elsewhere").mkdir()
    (project.root / "data/raw/deep").rmdir()
    (project.root / "data/raw/deep").symlink_to(tmp_path / "elsewhere")
    for prefer in (None, "undo"):
        with pytest.raises(HistoryError, match="no longer a folder"):
            undo_with(project, step, prefer=prefer)
    assert not list((tmp_path / "elsewhere").iterdir())


def test_contents_stay_out_of_diffs_and_long_lists_out_of_the_commit(project, run):
    fill(project)
    step = run("echo ALSO SECRET > data/raw/a.csv; mkdir data/many; for n in $(seq 300); do : > data/many/$n; done")
    shown = project.history.diff(step.id) + project.plan(step).diff
    assert "SECRET" not in shown
    assert "Saved files: 300 added" in shown
    assert [(each.path, each.private) for each in step.changes] == [("data/many", True), ("data/raw", True)]


@pytest.mark.parametrize("writes", range(7))
def test_an_undo_that_is_killed_is_rolled_back(project, run, monkeypatch, writes):
    fill(project)
    make_database(project, "data/app.db")
    sql(project, "data/app.db", "insert into t values (1)", checkpoints=False)
    step = run(f"rm -r out; ln -s data out; mv data/raw raw; {migration('data/app.db', checkpoints=False)}")
    after = {path: each for path, each in files(project).items() if "app.db" not in path}
    project.history.close()
    if (child := os.fork()) == 0:
        renames, rename = itertools.count(), SavedWriter._rename_draft

        def rename_or_die(*arguments):
            if next(renames) == writes:
                os._exit(0)
            rename(*arguments)

        monkeypatch.setattr(SavedWriter, "_rename_draft", rename_or_die)
        history = History(project.root, project.store)
        monkeypatch.setattr("sentinel_tui.checkpoints.store.HistoryStore.advance", lambda *_: os._exit(0))
        try:
            history.apply(history.plan_undo([step.id]))
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    project.reopen()
    assert project.history.log()[-1] == step
    assert {path: each for path, each in files(project).items() if "app.db" not in path} == after
    assert contents(project, "data/app.db") == (["extra", "t"], 102)


def test_build_output_is_removed_and_never_conflicts(project, run):
    project.write({"target/CACHEDIR.TAG": ""})
    os.utime(project.root / "target/CACHEDIR.TAG", (0, 0))
    project.write({"target/old.o": "1", "target/untouched": "1"})
    step = run("echo two > main.py; mkdir target/debug; echo 2 | tee target/old.o target/debug/app target/again")
    assert [(each.path, each.generated) for each in step.changes] == [("main.py", False), ("target", True)]
    project.write({"target/again": "the person's build"})
    plan = project.plan(step)
    assert "Run the build" in plan.lasting[0]
    project.history.apply(plan)
    assert sorted(os.listdir(project.root / "target")) == ["CACHEDIR.TAG", "again", "untouched"]


@pytest.mark.parametrize(
    "script", ["rm -r target", "rm -r target/*/", "echo more | tee -a target/*.txt target/*/*.json"]
)
def test_what_no_build_made_comes_back_to_a_builds_folder(project, run, script):
    project.write({"target/CACHEDIR.TAG": ""})
    own = {"target/notes.txt": "mine", "target/criterion/estimates.json": "[1]"}
    project.write(own | {"target/debug/deps/app-1f": "built"})
    later = time.time() + 60
    for path in (*own, "target/debug/deps/app-1f"):
        os.utime(project.root / path, (later, later))
    project.undo(run(script))
    assert {path: project.read(path) for path in own} == own
    assert (project.root / "target/debug/deps/app-1f").exists() == script.startswith("echo")


def test_a_file_that_undo_rewrites_keeps_its_extended_attributes(project, run):
    project.write({"data/a.csv": "one\n"})
    paths = [project.root / "main.py", project.root / "data/a.csv"]
    try:
        for path in paths:
            os.setxattr(path, "user.tag", b"mine")
    except OSError:
        pytest.skip("this file system has no extended attributes")
    project.undo(run("echo two | tee main.py data/a.csv"))
    assert [(path.read_text(), os.getxattr(path, "user.tag")) for path in paths] == [("one\n", b"mine")] * 2


def test_a_later_build_is_no_conflict(project, run):
    project.write({"target/CACHEDIR.TAG": "", "target/report.txt": "1"})
    step = run("echo 2 > target/report.txt; echo two > main.py")
    project.write({"target/report.txt": "3"})
    project.undo(step)
    assert (project.read("main.py"), project.read("target/report.txt")) == ("one\n", "3")


@pytest.mark.parametrize("path", ["main.py", "data/a.csv"])
@pytest.mark.parametrize("is_edited", [True, False])
def test_an_edit_to_a_file_that_the_command_holds_open_is_a_conflict(project, run, path, is_edited):
    project.write({"data/a.csv": "one\n", "data/turns": ""})
    turns = project.root / "data/turns"

    def edit():
        wait_until(turns.read_text)
        if is_edited:
            with (project.root / path).open("a") as file:
                file.write("mine\n")
        turns.unlink()

    with ThreadPoolExecutor() as pool:
        pool.submit(edit)
        wait = "echo > data/turns; while [ -e data/turns ]; do sleep 0.01; done"
        step = run(f"exec 3>>{path}; echo two >&3; echo three >>{path}; {wait}; echo four >&3")
    assert (path in conflicts(project, step)) == is_edited


def test_so_is_one_while_a_job_still_holds_it(project, run):
    run("exec 3>>main.py; sleep 300 >/dev/null 2>&1 &")
    with (project.root / "main.py").open("a") as file:
        file.write("mine\n")
    wait_until(lambda: any(isinstance(each, Shared) for each, _ in read_records(project.store / TRACES / "1")))
    run("true")
    project.step()
    [edited] = [each for each in project.history.log()[1:] if each.changes]
    assert list(conflicts(project, edited)) == ["main.py"]


def test_a_cache_alone_makes_no_checkpoint(project, run):
    assert run("mkdir __pycache__; echo x > __pycache__/main.pyc") is None
    step = run("echo y > __pycache__/other.pyc; echo two > main.py")
    assert [each.path for each in step.changes] == ["main.py"]
    project.undo(step)
    assert os.listdir(project.root / "__pycache__") == ["main.pyc"]


def test_undo_names_the_command_that_rebuilds_dependencies(project, run):
    project.write({"web/pnpm-lock.yaml": "1", "web/node_modules/a/index.js": "1"})
    step = run("cd web; echo 2 | tee pnpm-lock.yaml node_modules/a/index.js", installs=True)
    [sentence] = project.plan(step).lasting
    assert sentence.endswith("run `pnpm install --frozen-lockfile` in web")


def script_for(*, checkpoints):
    if checkpoints:
        return f"{SQL}; c.close()"
    return f"{SQL}; import os; os._exit(0)"


def migration(path, *, checkpoints=True):
    return f"{sys.executable} -IS -c '{script_for(checkpoints=checkpoints)}' {path} '{MIGRATE}'"


def sql(project, path, statements, *, checkpoints=True):
    command = [sys.executable, "-IS", "-c", script_for(checkpoints=checkpoints), path, statements]
    subprocess.run(command, cwd=project.root, check=True)


def make_database(project, path, mode="wal"):
    (project.root / path).parent.mkdir(exist_ok=True)
    rows = ", ".join(["(randomblob(900))"] * 50)
    sql(project, path, f"pragma journal_mode={mode}; create table t(x); insert into t values {rows}")


def contents(project, path):
    """The tables of a sound database, and the rows in the first."""
    with closing(sqlite3.connect(project.root / path)) as connection:
        assert connection.execute("pragma integrity_check").fetchall() == [("ok",)]
        tables = sorted(name for (name,) in connection.execute("select name from sqlite_master"))
        return tables, connection.execute("select count(*) from t").fetchone()[0]


@contextmanager
def server(project, path, statements="select * from t"):
    script = f"{SQL}; print(flush=True); sys.stdin.read(); c.close()"
    command = [sys.executable, "-IS", "-c", script, path, statements]
    with subprocess.Popen(command, cwd=project.root, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        yield


@pytest.fixture(params=["data/app.db", "db.sqlite3", "tracked.db"])
def database(project, run, request):
    make_database(project, request.param)
    if request.param == "tracked.db":
        project.git("add", "tracked.db")
    return request.param


@pytest.mark.parametrize("checkpoints", [True, False])
def test_a_database_comes_back_whole_after_a_read_and_a_checkpoint(project, run, database, checkpoints):
    sql(project, database, "insert into t values ('only in the log')", checkpoints=False)
    step = run(migration(database, checkpoints=checkpoints), lasting=("changed a database", "pushed to a remote"))
    sql(project, database, "select * from t; pragma wal_checkpoint(truncate)")
    plan = project.plan(step)
    assert plan.lasting == step.note.lasting == ("pushed to a remote",)
    project.history.apply(plan)
    assert contents(project, database) == (["t"], 51)
    redo(project)
    assert contents(project, database) == (["extra", "t"], 102)


def test_a_later_write_that_is_only_in_the_log_is_a_conflict(project, run, database):
    step = run(migration(database))
    sql(project, database, "insert into t values (1)", checkpoints=False)
    assert conflicts(project, step) == {database: "the database was written to later"}
    undo_with(project, step, prefer="undo")
    assert contents(project, database) == (["t"], 50)
    redo(project)
    assert contents(project, database) == (["extra", "t"], 101)


def test_a_database_is_not_swapped_while_it_is_open(project, run, database):
    with server(project, database, "insert into t values (1)"):
        step = run(migration(database))
        assert "is open in" in conflicts(project, step)[database]
        with pytest.raises(HistoryError, match="is open in"):
            undo_with(project, step, prefer="undo")
    project.undo(step)
    assert contents(project, database) == (["t"], 51)


def test_steps_beside_a_server_are_taken_back_together(project, run, database):
    read = f"{sys.executable} -IS -c '{SQL}; c.close()' {database} 'select * from t'"
    with server(project, database, "insert into t values (1)"):
        project.history.take(CheckpointMetadata("person"))
        reading = run(read)
        assert reading is None or project.plan(reading).is_empty
        steps = [run(migration(database)), run(read.replace("select * from t", "delete from t"))]
    plan = project.plan(*steps)
    assert "another program" in plan.doubts[0]
    project.history.apply(plan)
    assert contents(project, database) == (["t"], 51)


def test_an_idle_connection_without_a_log_counts_as_open(project, run):
    make_database(project, "data/app.db", "delete")
    plan = project.plan(run(migration("data/app.db")))
    with server(project, "data/app.db"), pytest.raises(HistoryError, match="is open in"):
        project.history.apply(plan)
    project.history.apply(plan)
    assert contents(project, "data/app.db") == (["t"], 50)


def test_a_removed_database_comes_back_with_what_its_log_held(project, run, database):
    sql(project, database, "insert into t values (1)", checkpoints=False)
    project.undo(run(f"rm {database}*"))
    assert contents(project, database) == (["t"], 51)


def test_a_step_that_only_reads_a_database_changes_nothing(project, run):
    make_database(project, "data/app.db")
    sql(project, "data/app.db", "insert into t values (1)", checkpoints=False)
    assert run(f"{sys.executable} -IS -c '{SQL}; c.close()' data/app.db 'select * from t'") is None


def test_a_database_is_one_thing_in_a_step_that_was_not_traced(project):
    project.commit({".gitignore": IGNORED})
    make_database(project, "db.sqlite3")
    project.start()
    sql(project, "db.sqlite3", MIGRATE)
    step = project.step(lasting=("changed a database",))
    assert project.plan(step).lasting == ()
    sql(project, "db.sqlite3", "insert into t values (1)", checkpoints=False)
    assert conflicts(project, step) == {"db.sqlite3": "the database was written to later"}
    undo_with(project, step, prefer="undo")
    assert contents(project, "db.sqlite3") == (["t"], 50)


def test_pruning_keeps_the_contents_that_an_undo_needs(project, run, monkeypatch):
    fill(project)
    project.start()
    for number in range(3):
        project.step({"main.py": str(number)})
    before = files(project)
    step = run("rm -r data out blob.sqlite3")
    monkeypatch.setattr(pruning, "ALWAYS_KEPT", 1)
    monkeypatch.setattr(pruning, "OLDEST_SECONDS", 0)
    project.reopen()
    project.history.prune()
    assert len(project.history.log()) == 2
    project.undo(step)
    assert files(project) == before


def test_undoing_a_turn_removes_the_caches_that_its_test_runs_made(project, run):
    project.write({"old/a.py": ""})
    before = files(project)
    assert run("mkdir old/__pycache__; touch old/__pycache__/a.pyc", turn=1) is None
    step = run("mkdir new; touch new/b.py", turn=1)
    assert (
        run("mkdir -p new/__pycache__ .pytest_cache/v; touch new/__pycache__/b.pyc .pytest_cache/v/x", turn=1) is None
    )
    project.undo(step)
    assert files(project) == before
    redo(project)
    assert os.listdir(project.root / "new") == ["b.py"]


def test_undo_of_an_untraced_step_removes_only_bytecode_from_its_new_caches(project):
    project.start({"old/a.py": ""})
    made = ["new/b.py", "new/__pycache__/b.pyc", "old/__pycache__/a.pyc", "old/__pycache__/notes"]
    project.undo(project.step(dict.fromkeys(made, "")))
    assert sorted(project.state()) == ["old", "old/__pycache__", "old/__pycache__/notes", "old/a.py"]


def test_in_a_full_history_undo_keeps_the_edit_that_only_the_tracer_saved(project, run, monkeypatch):
    versions = [os.urandom(100_000) for _ in range(2)]
    project.start({"large": versions[0]})
    monkeypatch.setattr(pruning, "MAX_BYTES", 0)
    project.write({"large": versions[1]})
    run("echo two > main.py")
    assert [[change.path for change in each.changes] for each in project.history.log()] == [[], ["main.py"]]
    project.undo(run("echo gone > large"))
    assert (project.root / "large").read_bytes() == versions[1]


def test_saved_files_come_back_in_a_read_only_folder_that_stays(project, run):
    project.write({"data/fixed/a": "1"})
    (project.root / "data/fixed").chmod(0o555)
    before = files(project)
    run("cd data/fixed; chmod u+w .; rm a; echo 2 > b; chmod u-w .")
    undo_the_latest(project)
    assert files(project) == before
