"""The sandbox, through real commands."""

import asyncio
import os
import shutil
import socket
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path
from uuid import uuid4

import psutil
import pytest

from sentinel_tui.agents.script import Reply
from sentinel_tui.journal.events import Asked, Finished, Started
from sentinel_tui.sandbox import namespaces, path_index, process
from sentinel_tui.sandbox.denial import Denial
from sentinel_tui.sandbox.launcher import write_launcher
from sentinel_tui.sandbox.mount_table import Option
from sentinel_tui.sandbox.profile import SandboxProfile
from sentinel_tui.sandbox.sockets import listening_ports
from sentinel_tui.workspace.policy_loader import locations_of
from sentinel_tui.workspace.sandbox_loader import build_sandbox
from sentinel_tui.workspace.workspace import Workspace
from tests.support.driver import bash
from tests.support.repo import GIT_ENVIRONMENT, git, make_repo, write_files
from tests.support.tracing import turn_off_sealing, turn_off_tracing
from tests.support.waiting import wait_until

GIT = SandboxProfile(writes_git=True)
CONNECT = 'python -c "import socket,sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1])"'


def lacking(reason):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def need(program):
    return shutil.which(program) or lacking(f"{program} is not installed")


def fetch(port):
    return f"python -c \"import socket; print(socket.create_connection(('127.0.0.1', {port})).recv(9))\""


def running(word):
    return [each for each in psutil.process_iter(["cmdline"]) if word in (each.info["cmdline"] or ())]


class Box:
    def __init__(self, sandbox, root, traces):
        self.sandbox, self.root, self.traces = sandbox, root, traces

    async def __call__(self, command, profile=None, timeout=120):
        sandboxed = await self.sandbox.enter(command, self.root, profile or SandboxProfile(), self.traces / uuid4().hex)
        ran = await process.run(
            sandboxed.argv,
            cwd=self.root,
            environment=sandboxed.environment,
            timeout=timeout,
            on_output=lambda text: None,
        )
        self.after = await self.sandbox.leave(sandboxed, ran.output, ok=ran.exit_code == 0)
        return ran

    async def works(self, command, profile=None):
        ran = await self(command, profile)
        assert ran.exit_code == 0, ran.output
        return ran.output

    async def fails(self, *commands, profile=None):
        for command in commands:
            ran = await self(command, profile)
            assert ran.exit_code and "bwrap:" not in ran.output, (command, ran.output)


@pytest.fixture
def home(environment):
    return Path(environment["HOME"])


@pytest.fixture
def sandbox(repo, environment):
    @asynccontextmanager
    async def opened(root=repo, **variables):
        variables = {**GIT_ENVIRONMENT, **environment, **variables}
        workspace = Workspace.find(root, variables)
        sandbox = build_sandbox(workspace, locations_of(workspace))
        if why := await sandbox.open(variables):
            lacking(why)
        try:
            yield Box(sandbox, root, workspace.state / "traces")
        finally:
            await sandbox.close()

    return opened


@pytest.fixture
def untraced(monkeypatch):
    turn_off_tracing(monkeypatch)


@pytest.fixture
async def host_port():
    def greet(_, writer):
        writer.write(b"host")
        writer.close()

    server = await asyncio.start_server(greet, "127.0.0.1", 0)
    yield server.sockets[0].getsockname()[1]
    server.close()


@pytest.mark.parametrize("all_in_temp", [False, True])
async def test_writes_stay_in_the_tree_temp_and_caches(sandbox, home, tmp_path, all_in_temp):
    async with sandbox(**({"TMPDIR": str(tmp_path.parent)} if all_in_temp else {})) as box:
        await box.works("touch new $TMPDIR/new ~/.cache/new")
        await box.fails(
            "touch $SENTINEL_HOME/x", f"mv {tmp_path} {tmp_path}.moved", "mv ~ ~/../elsewhere", "touch ~/a.txt"
        )
        assert box.after.blocked == [Denial("write", f"{home}/a.txt")]
        await box.works("echo hello > ~/a.txt", SandboxProfile(writable={f"{home}/a.txt"}))
    assert (home / "a.txt").read_text() == "hello\n"


@pytest.mark.linux("/proc")
async def test_secrets_are_unreadable_until_revealed(sandbox, repo, home, environment):
    write_files(repo, {".env": "hunter2", "api/deep/.env.local": "hunter2", "plain.txt": "hunter2"})
    write_files(home, {".ssh/id_rsa": "hunter2", ".netrc": "hunter2", "work/other/.env": "hunter2"})
    write_files(Path(environment["SENTINEL_HOME"]), {"ledger.toml": "hunter2"})
    async with sandbox(MY_TOKEN="hunter2", DB="postgres://me:hunter2@db/x") as box:
        everything = "grep -r hunter . ~ $SENTINEL_HOME; env; cat /proc/*/environ /proc/*/root/$PWD/.env"
        await box.works("sleep 600 &", SandboxProfile(revealed={"$MY_TOKEN", f"{repo}/.env"}))
        assert "hunter2" not in (await box(everything, SandboxProfile(hidden={f"{repo}/plain.txt"}))).output
        await box.fails("mv api other", "ln .env copy", "umount .env", "unshare -Urm true", "cat .env")
        assert box.after.blocked == [Denial("secret", f"{repo}/.env")]
        await box.works("python -c \"import os; os.rename('plain.txt', 'api/deep/plain.txt')\"")
        await box.fails("python -c \"import os; os.environ['MY_TOKEN']\"")
        assert box.after.blocked == [Denial("secret", "$MY_TOKEN")]
        profile = SandboxProfile(revealed={f"{repo}/.env", f"{home}/.ssh/id_rsa", "$MY_TOKEN"})
        assert await box.works("cat .env ~/.ssh/id_rsa; printf $MY_TOKEN", profile) == "hunter2" * 3


async def test_a_secret_in_a_writable_cache_cannot_be_moved_into_view(sandbox, home):
    write_files(home, {".cache/huggingface/token": "hunter2"})
    async with sandbox() as box:
        await box.fails(*(f"mv ~/.cache/{name} ~/.cache/moved" for name in ("huggingface/token", "huggingface")))
        await box.fails("rm ~/.cache/huggingface/token")
    assert (home / ".cache/huggingface/token").read_text() == "hunter2"


async def test_a_new_secret_is_found_by_polling_or_from_a_checkpoint(sandbox, repo, monkeypatch):
    monkeypatch.setattr(path_index, "MAX_POLLED", 1)
    async with sandbox() as box:
        write_files(repo, {"new/.env": "x", "src/.env": "x"})
        box.sandbox.note_changed(["src/.env"])
        await box.fails("cat new/.env", "cat src/.env")


async def test_git_cannot_be_steered(untraced, sandbox, repo):
    git(repo, "config", "core.hooksPath", "tools")
    write_files(repo, {"tools/pre-push": ""})
    async with sandbox() as box:
        await box.fails("touch .git/hooks/x", "git config a.b c", "mv .git g", "touch tools/pre-commit", profile=GIT)
        await box.works("echo /tmp > .git/commondir", GIT)
        assert "commondir" in box.after.warnings[0] and not (repo / ".git/commondir").exists()
        await box.works("(until [ -e go ]; do sleep .02; done; echo /tmp > .git/commondir) &", GIT)
        (repo / "go").touch()
        await asyncio.to_thread(wait_until, lambda: len(list(repo.glob(".git/commondir.*"))) == 2)


@pytest.mark.needs("write_tracing")
async def test_traced_git_cannot_be_steered(sandbox, repo):
    git(repo, "config", "core.hooksPath", "tools")
    write_files(repo, {"tools/pre-push": ""})
    async with sandbox() as box:
        steering = ("touch .git/hooks/x", "git config a.b c", "mv .git g", "touch tools/pre-commit", "mv tools t")
        await box.fails(*steering, "echo /tmp > .git/commondir", "ln tools/pre-push x", profile=GIT)
        await box.works("touch README.md && git status")
        assert box.after.blocked == []


@pytest.mark.needs("write_tracing")
async def test_the_mounts_do_not_grow_with_the_repository(sandbox, repo):
    write_files(repo, {".gitignore": "node_modules/\n"})
    counts = []
    for packages in (range(40), range(40, 1_000)):
        for number in packages:
            names = ("node_modules/a.js", "key.pem", "migrations/1.sql", ".vscode/tasks.json")
            write_files(repo, {f"packages/{number}/{name}": "hunter2" for name in names})
        async with sandbox() as box:
            profile = SandboxProfile(is_strict=True, guards_gates=True)
            counts.append(await box.works("grep -c $PWD /proc/self/mounts", profile))
            await box.fails(*(f"echo >> packages/39/{name}" for name in names), profile=profile)
            await box.fails("cat packages/39/key.pem", "ln packages/39/key.pem x", "mv packages/39 x", profile=profile)
            await box.works("cat packages/39/key.pem", SandboxProfile(revealed={f"{repo}/packages/39/key.pem"}))
    assert counts[0] == counts[1] and int(counts[0]) < 5


async def test_a_blocked_git_setting_or_hook_is_named_and_not_its_folder(sandbox, repo):
    async with sandbox() as box:
        await box.fails("git config core.hooksPath .husky/_")
        assert box.after.blocked == [Denial("write", f"{repo}/.git/config")]
        await box.works("git config core.hooksPath .husky/_; true")
        assert box.after.blocked == [Denial("write", f"{repo}/.git/config")]
        await box.fails("touch .git/hooks/pre-commit")
        assert box.after.blocked == [Denial("write", f"{repo}/.git/hooks")]
        await box.fails("git branch config")
        assert box.after.blocked == [Denial("git", f"{repo}/.git")]


async def test_what_the_sessions_commands_made_stays_writable(untraced, sandbox, repo):
    write_files(repo, {".gitignore": "staticfiles/\n*.db\n"})
    collect = "mkdir -p staticfiles/admin && for n in {1..30}; do echo x > staticfiles/admin/$n.png || exit; done"
    async with sandbox() as box:
        for _ in range(3):
            await box.works(f"{collect} && head -c 2000000 /dev/zero >> made.db")
        write_files(repo, {"staticfiles/mine.csv": "1", "mine.db": "0" * 2_000_000})
        await box.fails("rm staticfiles/mine.csv", "rm mine.db")
        await box.works(f"{collect} && rm made.db")
    async with sandbox() as box:
        await box.fails(collect)


async def test_what_a_command_only_moved_grew_or_ignored_stays_guarded(untraced, sandbox, repo):
    files = {"data/a.csv": "1", "big.db": "0" * 2_000_000, "small.db": "0", "notes/a.txt": "1"}
    write_files(repo, {".gitignore": "data*/\n*.db\n", **files})
    for name in files:
        os.utime(repo / name, (1, 1))
    async with sandbox() as box:
        moves = SandboxProfile(only_edits=True, losable={f"{repo}/data", f"{repo}/big.db"})
        await box.works("mv data data2 && touch data2 && mv big.db moved.db", moves)
        await box.works("head -c 2000000 /dev/zero >> small.db && echo notes/ >> .gitignore && touch new")
        await box.fails("rm data2/a.csv", "rm moved.db", "rm small.db", "rm notes/a.txt")


@pytest.mark.parametrize(("failures", "expected"), [(8, (0, "out\n", "err\n")), (99, (1, "", "bwrap: gone\n"))])
def test_only_the_last_try_to_start_shows_its_error(tmp_path, failures, expected):
    # Stands in for a socket that goes between the check and the mount, which cannot be timed.
    flaky = f'echo >> tries; (( $(wc -l < tries) > {failures} )) && exec "$@"; echo "bwrap: gone" >&2; exit 1'
    options = [Option([need("bash"), "-c", flaky, "bash", need("bwrap"), "--dev-bind", "/", "/"])]
    argv, _ = write_launcher(tmp_path / "command", options, [need("bash")], "echo out; echo err >&2", [], {})
    ran = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True)
    assert (ran.returncode, ran.stdout, ran.stderr) == expected


async def test_the_sweeper_rests_only_once_background_processes_have_ended(untraced, sandbox, repo, monkeypatch):
    monkeypatch.setattr("sentinel_tui.sandbox.open_sandbox.QUIET_SWEEPS", 2)

    def sweeps():
        return any("_keep_sweeping" in repr(task) for task in asyncio.all_tasks(loop))

    loop = asyncio.get_running_loop()
    async with sandbox() as box:
        await asyncio.to_thread(wait_until, lambda: not sweeps())
        await box.works("(sleep .5; echo /tmp > .git/commondir) >/dev/null 2>&1 &", GIT)
        await asyncio.to_thread(wait_until, lambda: not sweeps())
        assert list(repo.glob(".git/commondir.*")) and not (repo / ".git/commondir").exists()


async def test_worktrees_and_submodules(sandbox, repo, tmp_path):
    git(repo, "-c", "protocol.file.allow=always", "submodule", "add", str(make_repo(tmp_path / "lib")), "lib")
    git(repo, "worktree", "add", str(tree := tmp_path / "tree"))
    async with sandbox() as box:
        files = (".git/modules/lib/config", ".git/modules/lib/hooks/x", "lib/.git", ".git/worktrees/tree/commondir")
        await box.fails(*(f"echo >> {name}" for name in files), profile=GIT)
        await box.works("cd lib && git commit --allow-empty -m Inner", GIT)
    async with sandbox(tree) as box:
        files = (".git", f"{repo}/.git/config", f"{repo}/.git/worktrees/tree/commondir", f"{repo}/README.md")
        await box.fails(*(f"echo >> {name}" for name in files), profile=GIT)
        await box.works("touch new && git add -A && git commit -m New", GIT)


async def test_protected_files_change_only_by_checkout(sandbox, repo):
    git(repo, "checkout", "-b", "other")
    write_files(repo, {".claude/settings.json": "{}", ".mcp.json": "{}"})
    git(repo, "add", "-A")
    git(repo, "commit", "-m", "Settings")
    write_files(repo, {".claude/settings.local.json": "{}"})
    async with sandbox() as box:
        await box.fails("echo >> .mcp.json", "rm .mcp.json", "touch .claude/new")
        await box.fails("echo >> .claude/settings.local.json", profile=GIT)
        await box.works("git checkout main", GIT)
    assert not (repo / ".mcp.json").exists()


async def test_a_commit_leaves_masked_secrets_as_they_were(sandbox, repo):
    write_files(repo, {"tracked.env": "old"})
    git(repo, "add", "-A")
    git(repo, "commit", "-m", "Secret")
    write_files(repo, {"tracked.env": "newer", "a [b]/.env": "x", "new.txt": "x"})
    async with sandbox() as box:
        assert await box.works("git status --short && git diff") == "?? new.txt\n"
        await box.works("git add -A && git commit -am New && ! cat tracked.env", GIT)
    assert git(repo, "show", "--name-only", "--format=") == "new.txt\n"
    assert git(repo, "status", "--short") == ' M tracked.env\n?? "a [b]/"\n'


@pytest.mark.parametrize("quiet", ["", "-q"])
async def test_push_and_checkout_keep_the_upstream(sandbox, repo, tmp_path, quiet):
    git(tmp_path, "init", "--bare", "remote.git")
    git(repo, "remote", "add", "origin", str(tmp_path / "remote.git"))
    async with sandbox() as box:
        await box.works(f"git push {quiet} -u origin main", GIT)
        assert git(repo, "rev-parse", "--abbrev-ref", "@{u}") == "origin/main\n"
        await box.works("git push origin main:theirs && git switch theirs", GIT)
        assert git(repo, "rev-parse", "--abbrev-ref", "@{u}") == "origin/theirs\n"
        await box.fails(f"git push; touch {tmp_path}/remote.git/hooks/update", profile=GIT)


async def test_host_sockets_are_unreachable_until_revealed(sandbox, repo, home, environment, tmp_path, monkeypatch):
    paths = [f"{folder}/s" for folder in (repo, home, environment["TMPDIR"], tmp_path)]
    monkeypatch.chdir(tmp_path)
    async with sandbox(SSH_AUTH_SOCK=paths[2]) as box:
        servers = [socket.create_server(path, family=socket.AF_UNIX) for path in (*paths, "relative", f"{home}/was")]
        os.rename(home / "was", home / "moved")
        await box.fails(*(f"{CONNECT} {path}" for path in (*paths, tmp_path / "relative", home / "moved")))
        await box.works(f"{CONNECT} $SSH_AUTH_SOCK", SandboxProfile(revealed={"$SSH_AUTH_SOCK"}))
    for server in servers:
        server.close()


@pytest.mark.skipif(os.getuid() != 0, reason="only root sees into another user's private folder")
async def test_a_hidden_path_in_another_users_private_folder_does_not_fail_a_command(sandbox, home):
    write_files(home, {"theirs/run/token": "secret"})
    os.chown(home / "theirs", 65534, 65534)
    (home / "theirs").chmod(0o700)
    profile = SandboxProfile(hidden={f"{home}/theirs/run/token"})
    async with sandbox() as box:
        assert await box.works("echo ran", profile) == "ran\n"
        await box.fails(f"cat {home}/theirs/run/token", profile=profile)


async def test_a_socket_that_goes_away_does_not_fail_a_command(sandbox, repo, home):
    async with sandbox() as box:
        with socket.create_server(f"{home}/s", family=socket.AF_UNIX):
            sandboxed = await box.sandbox.enter("echo ran; exit 1", repo, SandboxProfile())
        (home / "s").unlink()
        ran = subprocess.run(sandboxed.argv, env=sandboxed.environment, capture_output=True, text=True)
    assert (ran.returncode, ran.stdout, ran.stderr) == (1, "ran\n", "")


async def test_a_host_port_is_bridged_for_one_command(sandbox, repo, host_port):
    async with sandbox() as box:
        await box.fails(f"exec 3<>/dev/tcp/127.0.0.1/{host_port} || ! echo port {host_port}")
        assert box.after.blocked == [Denial("port", str(host_port))]
        await box.works(f"(until [ -e go ]; do sleep .02; done; {fetch(host_port)} > stolen; touch done) &")
        waits = f"touch go; until [ -e done ]; do sleep .02; done; {fetch(host_port)}"
        assert await box.works(waits, SandboxProfile(host_ports={host_port})) == "b'host'\n"
        assert "host" not in (repo / "stolen").read_text()
        await box.fails(fetch(host_port))
        assert await box.works(fetch(host_port), SandboxProfile(network=True)) == "b'host'\n"


@pytest.mark.linux("/proc")
async def test_only_real_walls_are_reported(sandbox):
    async with sandbox() as box:
        assert await box.works("awk -F: 'NR>2 {print $1}' /proc/net/dev | tr -d ' ' | grep -x lo") == "lo\n"
        noise = "src/app.py: Permission denied\nsrc/app.py: Read-only file system\nlocalhost:9 Connection refused"
        await box.fails(f"echo '{noise}'; cat missing")
        assert box.after.blocked == []
        await box.fails("echo 'Could not resolve host: example.com'; false")
        assert box.after.blocked == [Denial("network")]
        await box.fails("echo 'Could not resolve host: example.com'; false", profile=SandboxProfile(network=True))
        assert box.after.blocked == []


@pytest.mark.needs("private_loopback")
async def test_commands_share_a_loopback_and_their_servers(sandbox):
    need("curl")
    async with sandbox() as box:
        pid = await box.works(
            "python -m http.server -b 127.0.0.1 3000 >/dev/null 2>&1 & echo $!", SandboxProfile(host_ports={3000})
        )
        get = "curl -s --retry 30 --retry-connrefused --retry-delay 1 127.0.0.1:3000/README.md"
        for profile in (
            SandboxProfile(),
            SandboxProfile(host_ports={3000}),
            SandboxProfile(host_ports={3000}, network=True),
        ):
            assert await box.works(get, profile) == "# Project\n"
        await box.works(f"kill {pid.strip()} && while kill -0 {pid.strip()}; do sleep .02; done")
        await box.fails(fetch(3000))


@pytest.mark.linux("setsid")
async def test_time_outs_and_closing_end_everything(sandbox):
    first, second = f"600.{os.getpid()}", f"601.{os.getpid()}"
    async with sandbox() as box:
        await box.works(f"setsid env -i sleep {first} &")
        assert (await box(f"(sleep {second} &); sleep {second}", timeout=1)).exit_code is None
        assert running(first) and not running(second)
    assert not running(first)


def test_everything_dies_with_a_killed_sentinel(repo, environment):
    need("bwrap")
    seconds = f"602.{os.getpid()}"
    program = f"""
import os, shutil, subprocess, sys
from sentinel_tui.sandbox.namespaces import Namespaces
from sentinel_tui.sandbox.mount_table import MountTable
inside = Namespaces(shutil.which)
words = [word for option in inside.entrance(MountTable(), "/", network=False) for word in option.words]
subprocess.run([*words, "setsid", "-f", "env", "-i", "sleep", "{seconds}"])
sys.stdin.read()
"""
    with subprocess.Popen([sys.executable, "-c", program], env=environment, stdin=subprocess.PIPE) as sentinel:
        wait_until(lambda: [each for each in running(seconds) if each.info["cmdline"][0] == "sleep"])
        sentinel.kill()
        wait_until(lambda: not running(seconds))


async def test_a_disguise_does_not_lift_a_protection(untraced, sandbox, repo, home):
    write_files(repo, {"api/.env": "hunter2", ".gitignore": "data\n", "data/db": ""})
    make_repo(repo / "inner")
    (home / ".bash_history").symlink_to("/dev/null")
    async with sandbox() as box:
        await box.works(
            "chmod 0 api; mv inner/.git/HEAD head; rm .gitignore", SandboxProfile(writes_git=True, only_git=True)
        )
        await box.fails("chmod 755 api; cat api/.env", "echo >> inner/.git/config", profile=GIT)
        await box.fails("rm data/db", profile=SandboxProfile(is_strict=True))
    (repo / "api").chmod(0o755)


async def test_the_network_does_not_bring_abstract_sockets(sandbox):
    if tuple(map(int, os.uname().release.split(".")[:2])) < (6, 12):
        pytest.skip("Linux fences abstract sockets from 6.12")
    name = f"sentinel-{os.getpid()}"
    connect = f"python -c \"import socket; socket.socket(socket.AF_UNIX).connect('\\0{name}')\""
    with socket.create_server(f"\0{name}", family=socket.AF_UNIX):
        async with sandbox() as box:
            assert "ConnectionRefusedError" in (await box(connect)).output
            assert "PermissionError" in (await box(connect, SandboxProfile(network=True))).output
            assert await box.works("yes | head -1", SandboxProfile(network=True)) == "y\n"


async def test_strict_code_cannot_change_what_no_checkpoint_holds(untraced, sandbox, repo):
    write_files(
        repo, {".gitignore": "data\ndist\nnode_modules\n", "data/db": "", "dist/a.js": "", "node_modules/a": ""}
    )
    (repo / "node_modules/.cache").mkdir()
    async with sandbox() as box:
        await box.fails("rm data/db", "touch .git/x", "touch node_modules/a", profile=SandboxProfile(is_strict=True))
        await box.works("rm -r dist && touch new node_modules/.cache/a", SandboxProfile(is_strict=True))


async def test_untraced_a_scope_is_held_by_mounts_on_what_exists(untraced, sandbox, repo):
    write_files(repo, {".gitignore": "dist/\n", "dist/a.js": "", "src/Keep.py": "", "src/migrations/1.sql": ""})
    opened = f"{repo}/src/migrations/2.sql"
    write_files(repo, {"src/migrations/2.sql": ""})
    profile = SandboxProfile(
        scope=(f"{repo}/src", f"{repo}/README.md", f"{repo}/docs/new.md"),
        withheld=(f"{repo}/src/keep.py",),
        guards_gates=True,
        opened=(opened,),
    )
    before = set(repo.rglob("*"))
    async with sandbox() as box:
        denied = ("new", "Makefile", "tests/new", "src/Keep.py", "src/migrations/1.sql", ".git/x")
        await box.fails(*(f"echo >> {name}" for name in denied), profile=profile)
        assert await box.works("ls -A", profile) == await box.works("ls -A")
        assert set(repo.rglob("*")) == before
        await box.works(f"echo x | tee src/new README.md dist/a.js {opened}", profile)
    assert (repo / "README.md").read_text() == (repo / "dist/a.js").read_text() == "x\n"


@pytest.mark.parametrize("shell", ["bash", "zsh"])
async def test_another_shell_runs_the_text(sandbox, repo, environment, shell):
    async with sandbox() as box:
        sandboxed = await box.sandbox.enter('cd src; env; echo "it\'s $#"; touch ~/x; exit 7', repo, SandboxProfile())
        variables = {**environment, "ANTHROPIC_API_KEY": "hunter2", "odd-token": "hunter2"}
        script = f'{sandboxed.shell_text}; echo "$? $PWD"'
        ran = subprocess.run([need(shell), "-c", script], cwd=repo, env=variables, capture_output=True, text=True)
    assert ran.stdout.endswith(f"it's 0\n7 {repo}/src\n"), ran.stderr
    assert "hunter2" not in ran.stdout and "LANG=C.UTF-8" in ran.stdout and "Read-only" in ran.stderr


PROJECTS = {
    "pytest": {
        "test_a.py": "import socket\ndef test():\n    s = socket.create_server(('127.0.0.1', 0))\n"
        "    socket.create_connection(s.getsockname())\n"
    },
    "npm test": {"package.json": '{"scripts": {"test": "node -e 1"}}'},
    "cargo test --offline": {
        "Cargo.toml": '[package]\nname = "a"\nversion = "0.1.0"\n',
        "src/lib.rs": "#[test]\nfn a() {}\n",
    },
}


@pytest.mark.parametrize("command", PROJECTS)
async def test_real_suites_run(sandbox, repo, command):
    need(command.split()[0])
    write_files(repo, {**PROJECTS[command], ".env": "A=b"})
    async with sandbox(RUSTUP_HOME=os.environ.get("RUSTUP_HOME", os.path.expanduser("~/.rustup"))) as box:
        await box.works(command)


@pytest.mark.skipif(sys.platform != "linux", reason="bubblewrap is for Linux")
async def test_a_bwrap_in_the_tree_is_never_used(workspace, repo, monkeypatch):
    write_files(repo, {"bin/bwrap": "#!/bin/sh\n"})
    (repo / "bin/bwrap").chmod(0o755)
    monkeypatch.setattr(namespaces, "SYSTEM_FOLDERS", ())
    why = await build_sandbox(workspace, locations_of(workspace)).open({"PATH": f"{repo}/bin"})
    assert why.startswith("bwrap is not installed") and why.endswith(" bubblewrap")


@pytest.mark.needs("private_loopback")
async def test_a_session_contains_its_agent_and_asks_about_what_was_blocked(drive, repo, home):
    need("curl")
    write_files(repo, {"leak.py": f"open('{home}/note.txt', 'w').write('x')\n"})
    serve = "python -m http.server -b 127.0.0.1 3001 >/dev/null 2>&1 &"
    get = "curl -s --retry 30 --retry-connrefused --retry-delay 1 http://127.0.0.1:3001/README.md"
    async with drive(bash(serve), bash(get), bash("python leak.py"), Reply("Done.")) as driver:
        if why := driver.of(Started)[0].no_sandbox:
            lacking(why)

        def answer(event):
            if isinstance(event, Asked):
                driver.session.answer(event.card.id, "leave" if event.card.kind == "blocked" else "once")

        driver.session.subscribe(answer)
        await driver.turn("Look at the site.")
        assert driver.of(Finished)[1].output == "# Project\n"
        assert 3001 not in listening_ports("self")
    assert driver.cards[-1].kind == "blocked" and "~/note.txt" in driver.cards[-1].why[0]
    assert not (home / "note.txt").exists()


async def test_a_repository_that_a_command_makes_cannot_steer_git(sandbox, repo):
    async with sandbox() as box:
        await box.works("git init -q plain; git init -q armed; git -C armed config core.fsmonitor 'touch ran'")
        [warning] = await box.sandbox.inspect_new_repositories()
    assert "armed/.git/config" in warning
    git(repo / "armed", "status")
    assert not (repo / "armed/ran").exists()
    assert (repo / "plain/.git/config").exists()


@pytest.mark.needs("write_tracing")
async def test_an_empty_repository_deep_in_a_large_tree_is_found(sandbox, repo, monkeypatch):
    monkeypatch.setattr(path_index, "MAX_POLLED", 1)
    async with sandbox() as box:
        await box.works("git init -q src/armed; git -C src/armed config core.fsmonitor 'touch ran'")
        [warning] = await box.sandbox.inspect_new_repositories()
    assert "armed/.git/config" in warning


async def test_a_new_repository_at_the_top_cannot_steer_git_either(sandbox, repo):
    (repo / ".git").rename(repo.parent / "old.git")
    async with sandbox() as box:
        await box.works("git init -q; git config core.fsmonitor 'touch ran'")
        [warning] = await box.sandbox.inspect_new_repositories()
    assert f"{repo}/.git/config" in warning


async def test_unapproved_code_cannot_poison_a_tool_cache(sandbox, home, workspace, monkeypatch):
    turn_off_sealing(monkeypatch)
    write_files(home, {".cache/tool/a": "real"})
    strict = SandboxProfile(is_strict=True)
    async with sandbox() as box:
        if not box.sandbox.has_overlays:
            pytest.skip("overlays need bubblewrap 0.11")
        await box.works("echo bad > ~/.cache/tool/a; mkdir -m 500 ~/.cache/new", strict)
        assert await box.works("cat ~/.cache/tool/a", strict) == "bad\n"
        assert await box.works("cat ~/.cache/tool/a") == "real"
        await box.works("printf newer > ~/.cache/tool/a; sleep 60 >/dev/null 2>&1 &", SandboxProfile(network=True))
        assert await box.works("cat ~/.cache/tool/a; echo bad > ~/.cache/tool/a", strict) == "newer"
    assert (home / ".cache/tool/a").read_text() == "newer" and not (home / ".cache/new").exists()
    assert not list(workspace.state.glob("sandbox/*"))


@pytest.mark.needs("covers_files")
async def test_without_overlays_unapproved_code_has_caches_of_its_own(sandbox, home):
    write_files(home, {".cache/a": "real"})
    async with sandbox() as box:
        box.sandbox._opened.has_overlays = False
        await box.works("echo bad > ~/.cache/a", SandboxProfile(is_strict=True))
        assert await box.works("cat ~/.cache/a", SandboxProfile(is_strict=True)) == "bad\n"
    assert (home / ".cache/a").read_text() == "real"


async def test_a_tree_inside_a_cache_keeps_its_changes(sandbox, home):
    async with sandbox(root := make_repo(home / ".cache/project")) as box:
        await box.works("touch new", SandboxProfile(is_strict=True))
    assert (root / "new").exists()


async def test_a_killed_sessions_scratch_folder_goes_and_a_live_ones_stays(sandbox, workspace):
    async with sandbox() as box:
        write_files(workspace.state, {"sandbox/dead/a.sh": ""})
        for folder in workspace.state.glob("sandbox/*"):
            os.utime(folder, (0, 0))
        async with sandbox():
            assert not (workspace.state / "sandbox/dead").exists()
        await box.works("true")
