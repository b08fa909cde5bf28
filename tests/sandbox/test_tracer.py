"""The tracer, through real commands in the sandbox."""

import asyncio
import os
import queue
import resource
import shlex
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from msgspec.structs import replace

from sentinel_tui.repo.write_log import file_stamp
from sentinel_tui.sandbox import process
from sentinel_tui.sandbox.denial import Denial
from sentinel_tui.sandbox.profile import SandboxProfile
from sentinel_tui.sandbox.tracer.client import Tracer
from tests.support.repo import git, write_files
from tests.support.tracing import traced_box
from tests.support.waiting import TIMEOUT, children_with, wait_until

PROGRAMS = Path(__file__).with_name("programs")


@pytest.fixture
async def box(repo, environment, tmp_path):
    async with traced_box(repo, environment, tmp_path / "traces") as opened:
        yield opened


@pytest.fixture
def rules(monkeypatch):
    """Fields to set on every command's write rules."""
    fields, original = {}, Tracer.watch

    def watch(tracer, mark, given, folder):
        return original(tracer, mark, replace(given, **fields), folder)

    monkeypatch.setattr(Tracer, "watch", watch)
    return fields


def python(code):
    return shlex.join([sys.executable, "-c", code])


def tracer_process():
    (found,) = children_with("tracer.server")
    return found


def stamp(path):
    return file_stamp(os.lstat(path))


async def test_each_write_is_logged_with_what_was_there(box, repo):
    write_files(repo, {"changed": "1", "removed": "2", "folder/deep/moved": "3", "replaced": "4", "untouched": "5"})
    await box.works(
        "echo more >>changed; rm removed; mv folder other; echo new >made; echo again >>made; sed -i s/4/x/ replaced;"
        "cat untouched; ln -s made link"
    )
    log = box.log
    saved = {path: log.saved(path).read_text() for path in ("changed", "removed", "folder/deep/moved", "replaced")}
    assert saved == {"changed": "1", "removed": "2", "folder/deep/moved": "3", "replaced": "4"}
    assert [before.kind for before in log.befores("made")] == ["absent"]
    assert "untouched" not in log.paths
    for path in ("changed", "made", "link", "other", "other/deep/moved", "replaced"):
        assert log.stamps[path] == stamp(repo / path)
    assert log.stamps["removed"] is log.stamps["folder/deep"] is None
    assert log.has_ended


async def test_another_shell_starts_a_command_traced(box, repo):
    (repo / "sub").mkdir()
    sandboxed = await box.enter('cd sub; echo "${LC_CTYPE-unset}" >made; yes | head -1; exit 3')
    ran = subprocess.run(
        ["bash", "-c", f"{sandboxed.shell_text}; echo $? $PWD"],
        env={"PATH": os.environ["PATH"]},
        capture_output=True,
        text=True,
    )
    await box.sandbox.leave(sandboxed, "", ok=True)
    assert (ran.stdout, ran.stderr) == (f"y\n3 {repo}/sub\n", "")
    assert (repo / "sub/made").read_text() == "unset\n"
    assert box.log.paths == {"sub/made"}


async def test_a_refused_write_fails_as_read_only_and_is_reported(box, repo):
    write_files(repo, {"src/in.py": "", "out.py": "kept"})
    ran = await box.run("mkdir -p src; echo x >src/in.py; echo x >out.py", SandboxProfile(scope=(f"{repo}/src",)))
    assert "out.py: Read-only file system" in ran.output
    assert box.blocked == [Denial("write", f"{repo}/out.py")]
    assert (repo / "out.py").read_text() == "kept"
    assert box.log.paths == {"src/in.py"}


async def test_a_guarded_file_can_be_opened_for_update_or_locked_but_not_changed(box, repo):
    write_files(repo, {".pre-commit-config.yaml": "kept", "tool.lock": ""})
    profile = SandboxProfile(scope=(f"{repo}/src",))
    ran = await box.run("cat <>.pre-commit-config.yaml && flock 9 9>tool.lock && echo ' locked'; exit 1", profile)
    assert (ran.output, box.blocked) == ("kept locked\n", [])
    await box.run("echo x 1<>.pre-commit-config.yaml", profile)
    assert box.blocked == [Denial("write", f"{repo}/.pre-commit-config.yaml")]
    assert (repo / ".pre-commit-config.yaml").read_text() == "kept"


async def test_git_works(box, repo):
    await box.works(
        "echo 1 >new && git add new && git commit -qm new && echo 2 >new && git stash -q && git stash pop && git gc -q",
        SandboxProfile(writes_git=True),
    )
    git(repo, "fsck")
    assert {".git/index", "new"} <= box.log.paths


@pytest.mark.parametrize("owner", [os.getuid(), 65534])
async def test_git_repacks_a_partial_clone(box, repo, owner):
    if owner != os.getuid() != 0:
        pytest.skip("Only root can give a file away")
    git(repo, "repack", "-adq")
    [pack] = repo.glob(".git/objects/pack/*.pack")
    marker = pack.with_suffix(".promisor")
    marker.touch(0o600)
    os.chown(marker, owner, owner)
    await box.works("echo 1 >new && git add new && git commit -qm new && git gc -q", SandboxProfile(writes_git=True))
    assert box.blocked == [] and not marker.exists()
    git(repo, "fsck")


@pytest.mark.parametrize("checks_reads", [False, True])
async def test_results_and_errors_are_those_of_an_untraced_command(box, repo, environment, rules, checks_reads):
    rules["checks_reads"] = checks_reads
    read_only = Path(environment["HOME"], "folder")
    write_files(read_only, {"file": "content"})
    results = []
    for is_traced in (False, True):
        (repo / "work").mkdir()
        await box.works(f"cd work; {sys.executable} {PROGRAMS}/every_call.py {read_only} >../out", is_traced=is_traced)
        results.append((repo / "out").read_text().splitlines())
        subprocess.run("chmod -R u+rwx work; rm -r work out", shell=True, cwd=repo, check=True)
    assert len(results[0]) > 1500
    differences = [f"{plain}\n{traced}" for plain, traced in zip(*results, strict=True) if plain != traced]
    assert not differences, "\n".join(differences)
    assert box.blocked == []


@pytest.mark.parametrize("swapped", ["text", "links", "descriptors"])
async def test_racing_a_path_gains_nothing(box, repo, swapped):
    write_files(repo, {"open/file": "", "shut/file": "kept"})
    before = stamp(repo / "shut/file")
    output = await box.works(f"{sys.executable} {PROGRAMS}/race.py {swapped}", SandboxProfile(scope=(f"{repo}/open",)))
    written, refused = map(int, output.split())
    assert written and refused
    assert stamp(repo / "shut/file") == before


@pytest.mark.skipif(os.uname().machine != "x86_64" or not shutil.which("gcc"), reason="needs gcc on x86-64")
async def test_a_32_bit_program_is_traced(box, repo):
    times = {"utime": 2_000_000_000, "utimes": 3_000_004_000, "utimensat": 3_000_000_004, "time64": 3_000_000_005}
    write_files(repo, dict.fromkeys([*times, "removed"], "before"))
    build = ["gcc", "-m32", "-nostdlib", "-static", "-fno-pie", "-fno-stack-protector", "-o", repo / "program"]
    subprocess.run([*build, PROGRAMS / "calls_32.c"], check=True)
    await box.works("./program")
    assert [(repo / name).read_text() for name in ("folder/moved", "utime", "utimes")] == ["hello", "be", "bef"]
    assert {name: (repo / name).stat().st_mtime_ns for name in times} == times
    assert box.log.paths == {*times, "removed", "made", "folder", "folder/moved", "socket"}
    assert {box.log.saved(name).read_text() for name in [*times, "removed"]} == {"before"}


async def test_openat2_fails_as_on_an_older_kernel(box, repo):
    code = (
        "import ctypes, os, struct; how = struct.pack('3Q', os.O_WRONLY | os.O_CREAT, 0o644, 0)\n"
        "opened = ctypes.CDLL(None, use_errno=True).syscall(437, -100, b'made', how, ctypes.c_long(24))\n"
        "print(opened, os.strerror(ctypes.get_errno()))"
    )
    assert await box.works(python(code)) == "-1 Function not implemented\n"
    assert not (repo / "made").exists()


async def test_each_new_file_gets_the_umask_of_that_moment(box, repo):
    await box.works("umask 022; : >a; umask 077; : >b; (umask 027; : >c); : >d")
    assert [(repo / name).stat().st_mode & 0o777 for name in "abcd"] == [0o644, 0o600, 0o640, 0o600]


async def test_pipes_terminals_and_new_programs_work(box):
    in_terminal = python("import pty; pty.spawn(['sh', '-c', 'echo terminal >/dev/tty'])")
    output = await box.works(
        "mkfifo pipe; (sleep 0.1; cat pipe) & echo fifo >pipe; wait; echo out >/dev/stdout;"
        "tee >(cat) >/dev/null <<<in;"
        f"sleep 0.1; timeout 0.1 sh -c 'echo >pipe'; echo $?; {in_terminal};"
        "for each in $(seq 30); do cp /bin/true program; ./program || exit; done"
    )
    assert output.split() == ["fifo", "out", "in", "124", "terminal"]


async def test_a_signal_interrupts_the_wait_for_a_fifo(box):
    code = "import signal, sys; signal.signal(14, lambda *_: sys.exit(7)); signal.setitimer(0, 0.1); open('pipe', 'w')"
    assert (await box.run(f"mkfifo pipe; {python(code)}")).exit_code == 7


async def test_signals_never_make_a_call_happen_twice(box):
    code = (
        "import os, signal; signal.signal(14, lambda *_: None); signal.siginterrupt(14, False)\n"
        "signal.setitimer(0, 0.0003, 0.0003)\n"
        "for _ in range(500): os.mkdir('made'); os.close(os.open('made/a', os.O_CREAT | os.O_EXCL | os.O_WRONLY));"
        " os.unlink('made/a'); os.rmdir('made')\n"
        "signal.setitimer(0, 0)"
    )
    await box.works(python(code))


async def test_one_command_cannot_reach_into_another_through_the_tracer(box, rules):
    rules["checks_reads"] = True
    other = (await box.works("sleep 60 >/dev/null 2>&1 & echo $!")).strip()
    for command in (f"cat /proc/{other}/environ", f": <>/proc/{other}/mem", f"touch /proc/{other}/cwd/made"):
        assert "Permission denied" in (await box.run(command)).output
    assert "sleep" in await box.works(f"cat /proc/{other}/cmdline /proc/self/environ")


async def test_a_file_is_the_commands_until_its_last_descriptor_closes(box, repo):
    await box.works(
        "echo 1 >closed; (exec 3>held; echo 1 >>held;"
        "until [ -e go ]; do sleep 0.02; done; echo 2 >>closed) &>/dev/null &"
    )
    await asyncio.to_thread(wait_until, lambda: "held" in box.log.paths and (repo / "held").read_text())
    left = stamp(repo / "closed")
    for name in ("closed", "held"):
        with (repo / name).open("a") as file:
            file.write("the person's\n")
    assert box.log.stamps == {"closed": left}
    assert not box.log.has_ended
    (repo / "go").touch()
    await asyncio.to_thread(wait_until, lambda: box.log.has_ended)
    assert box.log.stamps["held"] == stamp(repo / "held")
    assert (box.log.folder / box.log.befores("closed")[1].saved).read_text() == "1\nthe person's\n"


async def test_a_file_that_the_person_puts_in_place_of_an_open_one_is_saved(box, repo):
    await box.works("exec 3>held; (until [ -e go ]; do sleep 0.02; done; echo x >held) &>/dev/null &")
    (repo / "go.new").write_text("the person's")
    (repo / "go.new").replace(repo / "held")
    (repo / "go").touch()
    await asyncio.to_thread(wait_until, lambda: box.log.has_ended)
    assert (box.log.folder / box.log.befores("held")[1].saved).read_text() == "the person's"


async def test_a_file_that_is_renamed_while_open_stays_the_commands(box, repo):
    await box.works("exec 3>first; mv first second; echo late >&3")
    assert box.log.stamps == {"first": None, "second": stamp(repo / "second")}


async def test_a_saved_file_cannot_be_changed_through_another_name(box, repo):
    write_files(repo, {"plain": "1", "reopened": "2", "twin": "3", "linked": "4", "locked/file": "5"})
    os.link(repo / "twin", repo / "other")
    inode = (repo / "plain").stat().st_ino
    await box.works(
        "rm plain; exec 3<reopened; rm reopened; echo x >/dev/fd/3; rm twin; echo x >other; ln linked new; echo x >new;"
        "chmod 500 locked; rm -f locked/file; chmod 700 locked; echo x >locked/file"
    )
    names = ("plain", "reopened", "twin", "linked", "locked/file")
    assert [box.log.saved(name).read_text() for name in names] == ["1", "2", "3", "4", "5"]
    assert box.log.saved("plain").stat().st_ino == inode
    assert box.log.stamps["linked"] == stamp(repo / "linked")


async def test_a_write_to_a_hard_link_is_saved_under_each_name(box, repo):
    write_files(repo, {"first": "before", "data/keep": "", ".gitignore": "data\n"})
    for name in ("second", "data/third"):
        os.link(repo / "first", repo / name)
    await box.works("echo x >first")
    for name in ("first", "second", "data/third"):
        assert box.log.saved(name).read_text() == "before"
        assert box.log.stamps[name] == stamp(repo / name)
    await box.works("mv data moved; exec 3<first; rm first; echo y >/dev/fd/3")
    assert box.log.saved("second").read_text() == "x\n"
    assert box.log.stamps["moved/third"] == stamp(repo / "second")


async def test_a_hard_link_is_no_way_round_a_refusal(box, repo, environment):
    guarded = {"protected": ".mcp.json", "gated": "migrations/1.sql", "hook": ".git/hooks/pre-push", "scoped": "other"}
    write_files(repo, dict.fromkeys(guarded.values(), "kept") | {"open/file": ""})
    write_files(Path(environment["HOME"]), {"notes": "kept"})
    files = {name: repo / path for name, path in guarded.items()} | {"outside": Path(environment["HOME"], "notes")}
    for name, file in files.items():
        os.link(file, repo / "open" / name)
    stamps = [stamp(file) for file in files.values()]
    attempts = (
        "echo x >>$each; chmod 777 $each; mkdir -p inner/.git;"
        "for new in new inner/.git/new; do ln $each $new && echo x >$new; rm -f $new; done;"
        "ln $each new && mv new inner/.git/new && echo x >inner/.git/new; rm -f new inner/.git/new"
    )
    profile = SandboxProfile(scope=(f"{repo}/open", f"{repo}/migrations", f"{repo}/.mcp.json"), guards_gates=True)
    await box.run(f"cd open; for each in {' '.join(files)}; do {attempts}; done", profile)
    assert [stamp(file) for file in files.values()] == stamps
    assert {Denial("write", f"{repo}/{path}") for path in (".mcp.json", "migrations/1.sql")} <= set(box.blocked)
    await box.run("echo x >open/outside")
    assert box.blocked == [Denial("write", f"{repo}/open/outside")]
    await box.works("echo x >open/outside", SandboxProfile(writable={f"{repo}/open/outside"}))
    assert files["outside"].read_text() == "x\n"


@pytest.mark.parametrize("is_in_use", [False, True])
async def test_a_database_is_saved_whole_before_its_first_write(box, repo, tmp_path, is_in_use):
    script = "PRAGMA journal_mode=WAL; CREATE TABLE t(a); INSERT INTO t VALUES (1)"
    fill = f"import os, sqlite3; db = sqlite3.connect('app.db'); db.executescript('{script}'); os._exit(0)"
    subprocess.run([sys.executable, "-c", fill], cwd=repo, check=True)
    with closing(sqlite3.connect(repo / "app.db" if is_in_use else ":memory:")) as server:
        server.execute("SELECT * FROM sqlite_master").fetchall()
        await box.works(python("import sqlite3; sqlite3.connect('app.db').executescript('DELETE FROM t')"))
    for name in ("app.db", "app.db-wal", "app.db-shm"):
        if box.log.befores(name)[0].saved:
            shutil.copy(box.log.saved(name), tmp_path / name)
    with closing(sqlite3.connect(tmp_path / "app.db")) as restored:
        assert restored.execute("SELECT a FROM t").fetchall() == [(1,)]
        assert restored.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


@pytest.mark.parametrize(
    ("answer", "left", "is_saved"), [("save", "x\n", True), ("skip", "x\n", False), ("refuse", "large", False)]
)
async def test_a_write_past_the_limit_waits_alone_for_an_answer(
    repo, environment, tmp_path, rules, answer, left, is_saved
):
    rules["max_saved_bytes"] = 4
    write_files(repo, {"data": "large"})
    asked = queue.SimpleQueue()
    async with traced_box(repo, environment, tmp_path / "traces", asked.put) as box:
        sandboxed = await box.enter("echo x >data & until [ -e go ]; do sleep 0.02; done; touch beside; wait")
        running = asyncio.create_task(box.finish(sandboxed))
        assert await asyncio.to_thread(asked.get, timeout=TIMEOUT) == (sandboxed.mark, f"{repo}/data", 5)
        (repo / "go").touch()
        await asyncio.to_thread(wait_until, (repo / "beside").exists)
        assert (repo / "data").read_text() == "large"
        await box.sandbox.answer_write(sandboxed.mark, answer)
        await running
    assert (repo / "data").read_text() == left
    assert any(before.saved for before in box.log.befores("data")) == is_saved
    assert box.blocked == ([Denial("unsaved", f"{repo}/data")] if answer == "refuse" else [])


async def test_a_write_that_cannot_be_saved_is_refused(box, repo):
    write_files(repo, {"data": "x" * 100_000})
    tracer_process().rlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
    if (await box.run("echo x >data")).exit_code == 0:
        pytest.skip("this file system saves by reflink, which needs no room")
    assert "No space left on device" in (await box.run("echo x >data")).output
    assert (repo / "data").stat().st_size == 100_000
    assert os.listdir(box.log.folder) == ["log"]


async def test_commands_end_with_the_tracer_and_the_next_gets_a_new_one(box, repo):
    write_files(repo, {"file": "before"})
    running = asyncio.create_task(box.finish(await box.enter("echo x >file; touch ready; sleep 60")))
    await asyncio.to_thread(wait_until, (repo / "ready").exists)
    tracer_process().kill()
    assert (await running).exit_code not in (0, None)
    await asyncio.to_thread(wait_until, lambda: box.log.has_ended)
    assert box.log.saved("file").read_text() == "before"
    await box.works("touch next")
    assert box.log.paths == {"next"}


async def test_secrets_without_mounts_can_be_neither_read_nor_moved_into_view(repo, environment, tmp_path):
    write_files(repo, {f"app{number}/.env": "TOKEN=hidden" for number in range(50)} | {".gitignore": ".env\n"})
    async with traced_box(repo, environment, tmp_path / "traces") as box:
        for command in ("cat app7/.env", "mv app7/.env a", "ln app7/.env a", "mv app7 b", "ln -s app7/.env c; cat c"):
            ran = await box.run(command)
            assert ran.exit_code and "hidden" not in ran.output
            assert Denial("secret", f"{repo}/app7/.env") in box.blocked
        assert await box.run("echo once; cat .gitignore; exit 1") == process.Ran("once\n.env\n", 1)


def test_a_listener_that_is_already_there_is_the_reason_given(tmp_path):
    code = (
        "import sys, pathlib; from sentinel_tui.sandbox.tracer import attach, client, filter\n"
        "allow_all = bytes.fromhex('060000000000ff7f')\n"
        "attach.install_filter(filter.call_numbers()['seccomp'], allow_all)\n"
        "print(client.Tracer(pathlib.Path(sys.argv[1]), on_death=print).start())"
    )
    assert "already listens" in subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True)
