"""The walls of a sealed command, through real commands."""

import sys
from pathlib import Path

import pytest

from sentinel_tui.agents.script import Reply
from sentinel_tui.errors import SessionError
from sentinel_tui.journal.events import Asked, Finished
from sentinel_tui.sandbox.denial import Denial
from sentinel_tui.sandbox.profile import SandboxProfile
from sentinel_tui.sandbox.settings_copy import without_credentials
from sentinel_tui.sandbox.temp_files import PrivateTempFiles, TempOwnership
from sentinel_tui.workspace.config import load_config
from tests.sandbox.test_sandbox import home, lacking, sandbox  # noqa: F401
from tests.support.driver import bash, write
from tests.support.repo import git, make_repo, write_files

# ruff: noqa: F811
SEALED = SandboxProfile(is_sealed=True)


def program(path, text="echo ran"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


async def test_only_toolchains_and_settings_are_seen(sandbox, home, tmp_path, workspace, environment):
    private = ["notes.txt", "Documents/tax.txt", "scripts/diary.txt", ".cache/mozilla/page", ".local/share/app/data"]
    write_files(home, dict.fromkeys(private, "hunter2") | {".acme/data": "acme", "apps/tool/lib/data": "linked"})
    write_files(home, {".npmrc": "registry=https://r.test/\n//r.test/:_authToken=hunter2\n"})
    write_files(home, {"dotfiles/git": "[include]\npath = ~/.who\n", ".who": "[user]\n\tname = Ada\n"})
    write_files(home, {".config/git/ignore": "token\n"})
    (home / ".gitconfig").symlink_to("dotfiles/git")
    write_files(tmp_path, {"sibling/code.py": "hunter2"})
    write_files(workspace.config, {"programs/acme.toml": '[sandbox]\ntoolchains = ["~/.acme"]'})
    program(home / "scripts/mine")
    program(home / "apps/tool/bin/tool", "cat ~/apps/tool/lib/data")
    (home / ".local/bin").mkdir()
    (home / ".local/bin/tool").symlink_to(home / "apps/tool/bin/tool")
    path = f"{home}:{home}/Documents:{home}/scripts:{home}/.local/bin:{environment['PATH']}"
    async with sandbox(PATH=path, GIT_CONFIG_GLOBAL=f"{home}/.gitconfig") as box:
        seen = await box.works("mine; tool; cat ~/.acme/data ~/.npmrc; git -C / config user.name", SEALED)
        assert seen == "ran\nlinkedacmeregistry=https://r.test/\nAda\n"
        assert await box.works("cat ~/.config/git/ignore", SEALED) == "token\n"
        assert "hunter2" not in (await box(f"grep -rs hunter {tmp_path}", SEALED)).output
        await box.works("cat ../sibling/code.py | cat", SEALED)
        assert box.after.blocked == [Denial("read", f"{tmp_path}/sibling/code.py")]
        opened = SandboxProfile(is_sealed=True, readable={f"{home}/notes.txt"}, revealed={f"{home}/.npmrc"})
        assert (await box.works("cat ~/notes.txt ~/.npmrc", opened)).count("hunter2") == 2
        assert not box.after.notes
        await box.fails("touch ~/.acme/new", "echo >> ~/.npmrc", "mv $PWD/.. /tmp/x", "cat ~/notes.txt", profile=SEALED)
        assert box.after.blocked == [Denial("read", f"{home}/notes.txt")]


async def test_neither_a_variable_nor_the_trees_python_gives_a_secret_away(sandbox, home, repo):
    write_files(home, {"private/bin/python3": "", "private/key": "hunter2"})
    write_files(repo, {".venv/pyvenv.cfg": f"home = {home}/private/bin\n"})
    async with sandbox(PIP_INDEX_URL="https://me:hunter2@r.test/simple") as box:
        assert await box.works("echo $PIP_INDEX_URL", SEALED) == "https://r.test/simple\n"
        await box.fails("cat ~/private/key", profile=SEALED)


@pytest.mark.needs("covers_files")
async def test_home_is_scratch_and_the_agent_is_told(sandbox, home):
    write_files(home, {".bashrc": "real"})
    root = make_repo(home / "code/project")
    git(root, "worktree", "add", "-q", "../other")
    async with sandbox(home / "code/other") as box:
        await box.works("mkdir ~/.tool && echo 1 > ~/.tool/state && touch new && git status -s", SEALED)
        assert box.after.notes == []
        await box.works("echo bad >> ~/.bashrc; echo 1 > ~/out.txt", SEALED)
        assert "~/.bashrc, ~/out.txt" in box.after.notes[0]
        await box.works("cat ~/.tool/state && ! cat ~/.bashrc && ! mv ~/code ~/moved", SEALED)
    assert (home / ".bashrc").read_text() == "real" and not (home / ".tool").exists()
    assert (home / "code/other/new").exists()


@pytest.mark.needs("cache_layers")
async def test_the_cache_layer_lasts_and_the_real_cache_is_unchanged(sandbox, home, workspace):
    write_files(home, {".cache/uv/a": "real", ".cache/uv/b": "b"})
    async with sandbox() as idle, sandbox() as box:
        await box.works("sleep 60 >/dev/null 2>&1 &", SEALED)
        await box.works("printf new > ~/.cache/uv/a; printf c > ~/.cache/c", SEALED)
        assert await box.works("cat ~/.cache/uv/a ~/.cache/uv/b", SEALED) == "newb"
        assert await idle.works("cat ~/.cache/uv/a", SEALED) == "real"
    write_files(workspace.config, {"config.toml": '[limits]\ncaches = "1 KB"'})
    async with sandbox() as box:
        assert await box.works("cat ~/.cache/uv/a ~/.cache/c", SEALED) == "newc"
    assert not list(workspace.state.glob("cache-layers/*"))
    assert (home / ".cache/uv/a").read_text() == "real" and not (home / ".cache/c").exists()


@pytest.mark.needs("write_tracing")
@pytest.mark.parametrize("all_in_temp", [False, True])
async def test_only_the_sessions_temp_files_can_change(sandbox, environment, tmp_path, all_in_temp):
    temp = tmp_path if all_in_temp else Path(environment["TMPDIR"])
    write_files(temp, {"public": "theirs", "key": "hunter2", "closed/a": "hunter2", "open/key": "hunter2"})
    for name in ("key", "closed", "open/key"):
        (temp / name).chmod(0o700)
    async with sandbox(TMPDIR=str(temp)) as box:
        await box.works("cd $TMPDIR; cat public; umask 77; mkdir -p own/a closed/mine; echo 1 > own/a/b", SEALED)
        (temp / "closed/pad").mkdir()
        box.sandbox.share_temp_files([f"{temp}/tool/x", f"{temp}/closed/pad/x"])
        write_files(temp, {"tool/x": "x", "later": "hunter2", "last/a": "hunter2"})
        (temp / "last").chmod(0o700)
        (temp / "later").chmod(0o600)
        changes = ["rm public", "mv open moved", "touch open/new", "chmod 0 public", "ln public l && echo >> l"]
        reads = [f"cat {name}" for name in ("key", "closed/a", "open/key", "later", "last/a")]
        await box.fails(*(f"cd $TMPDIR; {each}" for each in (*changes, *reads, "echo > public")), profile=SEALED)
        assert box.after.blocked == [Denial("write", f"{temp}/public")]
        await box.works("cd $TMPDIR; mv own ours; echo y >> tool/x; rm $(mktemp); touch last/b closed/pad/out", SEALED)
        bind = "import socket, os; socket.socket(socket.AF_UNIX).bind('s'); os.unlink('s')"
        await box.works(f'cd $TMPDIR; python -c "{bind}"', SEALED)
    async with sandbox(TMPDIR=str(temp)) as box:
        await box.works("echo 2 >> $TMPDIR/tool/x", SEALED)
    assert (temp / "closed/pad/out").exists() and not (temp / "last/b").exists()
    assert [(temp / name).read_text() for name in ("public", "ours/a/b", "tool/x")] == ["theirs", "1\n", "xy\n2\n"]


async def test_a_session_shares_temp_files_and_a_card_grants_a_read(drive, repo, home, environment):
    temp = environment["TMPDIR"]
    write_files(home, {"data/rows.csv": "1,2"})
    write_files(repo, {"load.py": "import os; print(open(os.path.expanduser('~/data/rows.csv')).read())"})
    steps = [write(f"{temp}/a.txt", "a"), bash(f"python -c \"open('{temp}/a.txt', 'a').write('b')\"")]
    steps += [bash("python load.py"), bash("python load.py"), Reply("Done.")]
    async with drive(*steps, write=(".",), ask="irreversible", sandbox=True) as driver:
        if not await driver.session.commands.has_sandbox() or driver.session.commands.level != "irreversible":
            lacking("writes cannot be traced here")
        driver.session.send("Go on.")
        card = (await driver.until(Asked)).card
        assert "a read of ~/data/rows.csv" in card.why[0]
        driver.session.answer(card.id, card.choices[0].value)
        await driver.session.idle()
    assert driver.of(Finished)[-1].output == "1,2\n" and Path(temp, "a.txt").read_text() == "ab"


@pytest.mark.needs("private_processes")
async def test_a_command_past_a_limit_is_ended_and_told_which(sandbox, workspace):
    write_files(workspace.config, {"config.toml": '[limits]\nmemory = "60 MB"\nprocesses = 20\ndisk = "8 MB"'})
    shared = "for n in $(seq 12); do head -c 7M /dev/zero > /dev/shm/$n; done; sleep 20"
    unnamed = "import os, time; [os.write(os.memfd_create('a'), bytes(7 << 20)) for _ in range(12)]; time.sleep(20)"
    unreaped = "import os, time; [os.fork() or os._exit(0) for _ in range(30)]; time.sleep(20)"
    cases = [
        (f"{sys.executable} -c \"import time; a = b'x' * (90 << 20); time.sleep(20)\"", "memory limit of 60 MB"),
        (f'{sys.executable} -c "{unnamed}"', "memory limit of 60 MB"),
        (f'{sys.executable} -c "{unreaped}"', "20 processes"),
        (shared, "memory limit of 60 MB"),
        ("for n in $(seq 30); do setsid sleep 20 & done; wait", "20 processes"),
        ("head -c 9M /dev/zero > big", "disk limit of 8 MB"),
        ("for n in $(seq 8); do head -c 7M /dev/zero > $TMPDIR/$n; done; sleep 20", "disk limit of 8 MB"),
    ]
    async with sandbox() as box:
        await box.works("sleep 61 >/dev/null 2>&1 &", SEALED)
        for command, limit in cases:
            await box.fails(command, profile=SEALED)
            assert limit in box.after.notes[0], command
        assert "sleep61" in await box.works(r"cat /proc/[0-9]*/cmdline | tr -d '\0'", SEALED)


def test_a_bad_limit_is_named(workspace):
    write_files(workspace.config, {"config.toml": '[limits]\nmemory = "lots"'})
    with pytest.raises(SessionError, match=r"line 2.*not a size"):
        load_config(workspace)


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("@a:registry=https://r.test\n//r.test:8/a/:_password=hunter2\n_auth = hunter2\n;_authToken=hunter2", "@a:reg"),
        ('[credential "https://h.test"]\n\tpassword = hunter2\n', '[credential "https://h.test"]'),
        ("[global]\nindex-url = https://me:hun@hunter2@r.test/simple\n", "index-url = https://r.test/simple"),
        ('[url "https://hunter2@h.test/"]\n\tinsteadOf = ssh://git@h.test/\n', "ssh://git@h.test/"),
        ("[http]\n\textraHeader = X-Key: hunter2\n[user]\n\tsigningKey = AB\n", "signingKey = AB"),
        ('[credential]\n\thelper = "!f() { echo password=hunter2; }; f"\n', "helper"),
        ('[registries]\na = { index = "i", token = "hunter2" }\nsecret-key = """\nhunter2\n"""\nb = 1', "b = 1"),
        (
            "<s><server><id>a</id><password>\nhunter2</password></server><!-- hunter2 --></s>",
            "<id>a</id>",
        ),
        ("npmScopes:\n  a:\n    npmAuthToken: hunter2\n    npmRegistryServer: r\n", "npmRegistryServer: r"),
        ("org.gradle.jvmargs=-Xmx1g\nsigning.password=hunter2\ngpr.key=a\\\nhunter2\n", "-Xmx1g"),
    ],
)
def test_settings_lose_their_credentials_alone(text, kept):
    copy = without_credentials(text)
    assert "hunter2" not in copy and kept in copy


def test_a_private_file_is_found_in_a_crowded_temp_folder(tmp_path):
    write_files(tmp_path, {f"temp/open/{number}": "" for number in range(600)})
    for path in (tmp_path / "temp/open").iterdir():
        path.chmod(0o600)
    temp = str(tmp_path / "temp")
    assert len(list(PrivateTempFiles(TempOwnership(str(tmp_path), [temp]), ()).search(temp))) == 600
