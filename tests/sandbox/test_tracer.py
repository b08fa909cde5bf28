"""The tracer, through real commands in the sandbox."""

import os
import subprocess

import pytest

from sentinel_tui.repo.write_log import file_stamp
from sentinel_tui.sandbox.denial import Denial
from sentinel_tui.sandbox.profile import SandboxProfile
from tests.support.repo import git, write_files
from tests.support.tracing import traced_box


@pytest.fixture
async def box(repo, environment, tmp_path):
    async with traced_box(repo, environment, tmp_path / "traces") as opened:
        yield opened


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


async def test_git_works(box, repo):
    await box.works(
        "echo 1 >new && git add new && git commit -qm new && echo 2 >new && git stash -q && git stash pop && git gc -q",
        SandboxProfile(writes_git=True),
    )
    git(repo, "fsck")
    assert {".git/index", "new"} <= box.log.paths
