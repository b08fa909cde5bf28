"""The core that both back ends must keep, and what is particular to the portable one."""

import asyncio
import json
import os
import pty
import socket
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from sentinel_tui.agents.script import Reply
from sentinel_tui.journal.events import Finished
from sentinel_tui.sandbox import namespaces
from sentinel_tui.sandbox.denial import Denial
from sentinel_tui.sandbox.mount_table import MountTable
from sentinel_tui.sandbox.portable import backend as portable
from sentinel_tui.sandbox.portable.library import PACKAGE, SEATBELT, VERSION, Library
from sentinel_tui.sandbox.portable.path_rules import PathRules, path_rules
from sentinel_tui.sandbox.profile import SandboxProfile
from sentinel_tui.workspace.policy_loader import locations_of
from sentinel_tui.workspace.sandbox_loader import build_sandbox
from tests.sandbox.test_network import NO, YES, looked_up, mock, naming, network  # noqa: F401
from tests.sandbox.test_sandbox import CONNECT, fetch, home, host_port, running, sandbox, untraced  # noqa: F401
from tests.support.backends import on_both
from tests.support.driver import bash
from tests.support.repo import write_files
from tests.support.waiting import has_terminal, wait_until

# ruff: noqa: F811
SEALED = SandboxProfile(is_sealed=True)
on_portable = pytest.mark.parametrize("backend", ["portable"])
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it stands in for macOS, or needs bubblewrap")


@on_both
async def test_each_wall_holds_and_is_named(backend, sandbox, repo, home, host_port, monkeypatch):
    write_files(repo, {".env": "hunter2", ".mcp.json": "{}"})
    write_files(home, {"notes.txt": "hunter2", "data/out/old": ""})
    monkeypatch.chdir(repo)
    tries = {
        "outside": (f"touch {home}/a.txt", Denial("write", f"{home}/a.txt")),
        "protected": ("touch .mcp.json", Denial("write", f"{repo}/.mcp.json")),
        "secret": ("cat .env", Denial("secret", f"{repo}/.env")),
        "home": ("cat ~/notes.txt", Denial("read", f"{home}/notes.txt")),
        "socket": (f"{CONNECT} host.sock", None),
        "port": (f"{fetch(host_port)} 2>&1 | tail -1; false", None),
    }
    with socket.create_server("host.sock", family=socket.AF_UNIX):
        async with sandbox() as box:
            assert (box.sandbox.backend.name, box.sandbox.backend.walls) == (backend, set(tries))
            await box.works("touch new $TMPDIR/new && git status", SEALED)
            for wall, (command, denial) in tries.items():
                await box.fails(command, profile=SandboxProfile(is_sealed=wall != "outside"))
                assert not denial or box.after.blocked == [denial], wall
            assert ("did not start itself" in "".join(box.after.notes)) == (backend == "portable")
            await box.fails(f"cat {home}/notes.txt", profile=SEALED)
            opened = SandboxProfile(is_sealed=True, readable={f"{home}/notes.txt"}, host_ports={host_port})
            assert await box.works(f"cat ~/notes.txt; {fetch(host_port)}", opened) == "hunter2b'host'\n"
            nested = SandboxProfile(is_sealed=True, readable={f"{home}/data"}, writable={f"{home}/data/out"})
            await box.works("touch ~/data/out/new && ! touch ~/data/new", nested)
    assert (home / "data/out/new").exists() and (repo / "new").exists() and not (home / "a.txt").exists()


@on_both
async def test_the_proxy_asks_by_host_and_knows_the_program(backend, network, mock, repo, monkeypatch):
    monkeypatch.setattr("sentinel_tui.sandbox.network.egress.MAX_CLIENTS", 1)  # No earlier command may keep that slot.
    write_files(repo, {"spawns.py": "import subprocess; subprocess.run(['curl', '-s', 'a.test'])"})
    async with network() as box:
        box.answer = lambda connection: YES if connection.host == "good.test" else NO
        assert await box.works(f"curl -s good.test:{mock.port}/a", naming("curl")) == "/a"
        assert "You said no." in await box.works("python spawns.py", naming("python spawns.py", "curl"))
        if backend == "portable":  # With no tracer, nothing is known of how an orphan began.
            orphan = "sh -c 'until [ -e go ]; do sleep .02; done; curl -s a.test; touch done' &"
            await box.works(f"({orphan}); touch go; until [ -e done ]; do sleep .02; done", naming("curl"))
    asked = [(each.host, each.program and each.program.shape) for each in box.asked]
    assert asked == [("good.test", "curl"), *[("a.test", None)] * (1 + (backend == "portable"))]


@on_both
async def test_an_approved_port_of_the_host_is_reached_with_no_tracer(backend, untraced, drive, mock):
    steps = bash(f"curl -sS http://127.0.0.1:{mock.port}/page"), Reply("Done.")
    async with drive(*steps, answers=["once"], write=(".",), ask="irreversible") as driver:
        await driver.turn("Look at the site.")
    assert [each.output for each in driver.of(Finished) if each.output] == ["/page"]
    assert len(driver.cards) == 1


@on_both
async def test_a_job_outlives_its_command_but_not_the_session(backend, sandbox, repo):
    seconds = f"603.{os.getpid()}"
    async with sandbox() as box:
        sandboxed = await box.sandbox.enter(f"cd src; env -i sleep {seconds} >/dev/null 2>&1 &", repo, SEALED)
        script = f"{sandboxed.shell_text}; pwd"
        # As an agent's shell does, this one has the person's terminal.
        leader, follower = pty.openpty()
        takes_terminal = f"exec 3<>{os.ttyname(follower)}; {script}"
        ran = await asyncio.to_thread(
            subprocess.run,
            ["bash", "-c", takes_terminal],
            env=sandboxed.environment,
            capture_output=True,
            text=True,
            start_new_session=True,
        )
        await box.sandbox.leave(sandboxed, "", ok=True)
        assert (ran.stdout, ran.stderr) == (f"{repo}/src\n", "")
        await asyncio.to_thread(wait_until, lambda: running(seconds))
        assert not any(map(has_terminal, running(seconds)))
        assert box.sandbox.has_process(sandboxed.mark) and not box.sandbox.is_empty()
        os.close(leader)
        os.close(follower)
    assert not running(seconds)


@on_linux
@on_portable
async def test_a_command_starts_again_if_a_path_goes_while_it_is_covered(backend, sandbox, repo, tmp_path):
    # Stands in for a path that goes between the check and the mount, which cannot be timed.
    flaky = tmp_path / "flaky"
    async with sandbox() as box:
        sandboxed = await box.sandbox.enter("echo ran | tee -a runs; exit 1", repo, SandboxProfile())
        plan = json.loads(Path(sandboxed.argv[-1]).read_text())
        bwrap, plan["options"][0][0] = plan["options"][0][0][0], [str(flaky)]
        Path(sandboxed.argv[-1]).write_text(json.dumps(plan))
        flaky.write_text(f'#!/bin/sh\n[ -e $0.tried ] && exec {bwrap} "$@"\ntouch $0.tried; echo gone >&2; exit 1')
        flaky.chmod(0o755)
        ran = subprocess.run(sandboxed.argv, env=sandboxed.environment, capture_output=True, text=True)
    assert (ran.returncode, ran.stdout, ran.stderr, (repo / "runs").read_text()) == (1, "ran\n", "", "ran\n")


@on_portable
async def test_the_stand_in_home_has_toolchains_settings_and_caches_of_its_own(backend, sandbox, home, environment):
    files = {".npmrc": "registry=https://r.test/\n_auth=hunter2\n", ".cache/uv/a": "real", ".pyenv/version": "3"}
    write_files(home, files)
    async with sandbox() as box:
        assert await box.works("cat ~/.npmrc ~/.pyenv/version", SEALED) == "registry=https://r.test/\n3"
        changes = ("echo >> ~/.npmrc", "rm ~/.npmrc", "touch ~/.pyenv/new", f"echo > {home}/.cache/uv/a")
        await box.fails(*changes, f"cat {home}/.npmrc", f"mkdir {home}/new", profile=SEALED)
        await box.works("printf mine > ~/.cache/uv/a; echo > ~/.bashrc", SEALED)
        assert "~/.bashrc" in box.after.notes[0]
        revealed = SandboxProfile(is_sealed=True, revealed={f"{home}/.npmrc"})
        assert "hunter2" in await box.works("cat ~/.npmrc", revealed)
        await box.fails("echo > ~/.cache/uv/a", profile=SandboxProfile(is_strict=True))
    async with sandbox() as box:
        assert await box.works("cat ~/.cache/uv/a", SEALED) == "mine"
    assert {name: (home / name).read_text() for name in files} == files and not (home / ".bashrc").exists()


@on_portable
@pytest.mark.parametrize("form", ["storeDir: {}/pnpm/store\n", '{{"storeDir": "{}/pnpm/store"}}'])
async def test_an_install_and_the_person_each_find_their_own_pnpm_store_recorded(backend, sandbox, repo, home, form):
    record = "node_modules/.modules.yaml"
    write_files(repo, {record: form.format(home), ".gitignore": "node_modules\n"})
    async with sandbox() as box:
        said = await box.works(f"echo ~; cat {record}", SandboxProfile(is_sealed=True, installs=True))
        stand_in, _, seen = said.partition("\n")
        assert stand_in != str(home) and seen == form.format(stand_in)
        assert (repo / record).read_text() == form.format(home)


def test_what_the_lists_cannot_say_is_narrowed(tmp_path):
    names = ("home/.cache/a", "home/notes", "repo/lib/.cache/a", "repo/lib/code")
    write_files(tmp_path, dict.fromkeys(names, ""))
    mounts = MountTable()
    mounts.allow(str(tmp_path))
    mounts.protect(f"{tmp_path}/home")
    mounts.allow(f"{tmp_path}/home/.cache")
    mounts.allow(f"{tmp_path}/repo")
    mounts.protect(f"{tmp_path}/repo/lib")
    mounts.allow(f"{tmp_path}/repo/lib/.cache")
    rules = path_rules(mounts, f"{tmp_path}/repo")
    assert rules.allow_write == [f"{tmp_path}/{name}" for name in ("home/.cache", "repo", "repo/lib/.cache")]
    assert rules.deny_write == [f"{tmp_path}/repo/lib/code"]
    assert mounts.access(f"{tmp_path}/new") == "read"


def test_a_path_with_a_wildcard_is_never_opened_more_widely():
    rules = PathRules(["/a/[id]/*.env"], [], ["/a/[id]"], []).as_patterns()
    assert rules == (["/a/[[]id]/?.env"], [], ["/a/[[]id]", "/a/[[]id]/**"], [])
    with pytest.raises(OSError, match=r"cannot open /a\*"):
        PathRules([], [], ["/a*/b"], []).as_patterns()


@pytest.fixture
def as_on_a_mac(monkeypatch):
    """The library writes its real Seatbelt profile, which is recorded. The command then runs with no sandbox."""
    profiles = []
    command_line, make = portable.Library.command_line, portable.Portable.__init__

    def unconfined(self, settings, folder):
        [option] = command_line(self, settings, folder)
        assert option.words[:2] == [SEATBELT, "-p"]
        profiles.append(option.words[2])
        return [option._replace(words=option.words[3:])]

    async def open_as_mac(box):
        monkeypatch.setattr(portable.Library, "command_line", unconfined)
        monkeypatch.setattr(portable.Portable, "__init__", lambda self, around: make(self, around, "darwin"))
        opened = await asyncio.to_thread(box.sandbox._build, "portable", box.sandbox._opened._environment)
        await box.sandbox.close()
        box.sandbox._opened = opened
        return profiles

    return open_as_mac


@on_linux
@on_portable
async def test_what_macos_would_be_given(backend, network, as_on_a_mac, mock, repo, home):
    write_files(repo, {"app/[id]/.env": "x", ".mcp.json": "{}"})
    async with network() as box:
        profiles = await as_on_a_mac(box)
        profile = SandboxProfile(is_sealed=True, programs=naming("curl").programs)
        port, said = (await box.works(f"echo ${{http_proxy##*:}}; curl -s a.test:{mock.port}/a", profile)).split()
        assert (said, box.asked[0].program.shape) == ("/a", "curl")
        reads, writes = profiles[-1].split("; File read\n")[1].split("; File write\n")
        hidden, shown = reads.split("(allow file-read*\n")
        assert any(f'(subpath "{each}")' in hidden for each in (home, *home.parents))
        assert f'(subpath "{repo}")' in shown and f'(subpath "{home}")' not in shown.split("(deny")[0]
        assert json.dumps(f"^{repo}/app/[[]id]/\\.env(/.*)?$") in reads
        allowed, denied = writes.split("(deny file-write*\n")
        assert f'(subpath "{repo}")' in allowed and f'(subpath "{repo}/.mcp.json")' in denied
        assert f'"localhost:{port}"' in profiles[-1] and "localhost:*" not in profiles[-1]

        await box.works(f"curl -s localhost:{mock.port} --noproxy ''", SandboxProfile(network=True))
        assert len(box.asked) == 1 and "(allow network*)" not in profiles[-1] and "localhost:*" in profiles[-1]

        refusals = {
            f"touch: {home}/a: Operation not permitted": Denial("write", f"{home}/a"),
            "cat: app/[id]/.env: Operation not permitted": Denial("secret", f"{repo}/app/[id]/.env"),
            "Error: EPERM: operation not permitted, open '.mcp.json'": Denial("write", f"{repo}/.mcp.json"),
            "Error: listen EPERM: operation not permitted 127.0.0.1:3000": Denial("network"),
            "  sock.bind(address)\nPermissionError: [Errno 1] Operation not permitted": Denial("network"),
            f"Error: connect EPERM 127.0.0.1:{mock.port}": Denial("port", str(mock.port)),
            "chown: README.md: Operation not permitted": None,
        }
        for text, denial in refusals.items():
            sandboxed = await box.sandbox.enter("false", repo, SandboxProfile())
            assert (await box.sandbox.leave(sandboxed, text, ok=False)).blocked == [denial] * bool(denial), text


async def test_a_missing_library_is_named_with_its_one_command(workspace, monkeypatch):
    path = [each for each in os.environ["PATH"].split(os.pathsep) if not Path(each, "srt").exists()]
    monkeypatch.setattr(namespaces, "SYSTEM_FOLDERS", ())
    why = await build_sandbox(workspace, locations_of(workspace), "portable").open({"PATH": os.pathsep.join(path)})
    assert "Install it: npm install -g " in why and why.endswith(f" {PACKAGE}@{VERSION}")


def test_a_node_that_is_too_old_is_named(tmp_path):
    files = {
        "bin/node": '#!/bin/sh\n[ "$1" = --version ] && echo v12.22.9 || echo SyntaxError >&2',
        "package.json": json.dumps({"name": PACKAGE, "version": VERSION}),
    }
    write_files(tmp_path, files)
    (tmp_path / "bin/node").chmod(0o755)
    with (
        closing(Library(lambda name: f"{tmp_path}/bin/{name}", "linux")) as library,
        pytest.raises(namespaces.NoSandbox, match=r"needs Node 20\.11, and .*/node is v12\.22\.9"),
    ):
        library.command_line({}, tmp_path)


@on_linux
async def test_the_portable_one_is_taken_where_the_other_cannot_start(workspace, environment, monkeypatch):
    def refuse(*_):
        raise namespaces.NoSandbox("bubblewrap is too old.")

    monkeypatch.setattr(namespaces.Namespaces, "__init__", refuse)
    box = build_sandbox(workspace, locations_of(workspace))
    box._wanted_backend = None
    assert await box.open(environment) == ""
    assert (box.backend.name, box.why_no_bubblewrap) == ("portable", "bubblewrap is too old.")
    await box.close()
