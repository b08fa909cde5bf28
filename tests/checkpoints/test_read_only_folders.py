"""Undo and redo of folders that their owner may not write."""

import os
import subprocess
import sys

import pytest

from sentinel_tui.checkpoints.worktree import _Writer

MOVE = """
import sys
from pathlib import Path
from sentinel_tui.checkpoints.history import History
history = History(Path(sys.argv[1]), Path(sys.argv[2]))
history.apply(history.plan_undo([history.log()[-1].id]))
history.close()
"""


def undo_the_latest(project):
    """In a user namespace of its own, root is held to a file's mode like anyone else."""
    prefix = ["unshare", "--user"] if os.getuid() == 0 else []
    if subprocess.run([*prefix, "true"]).returncode:
        pytest.skip("No user namespaces here")
    subprocess.run([*prefix, sys.executable, "-c", MOVE, project.root, project.store], check=True)


def test_a_copy_with_a_read_only_folder_is_undone_and_redone(project):
    project.start({"main.py": "one"})
    before = project.state()
    project.write({"copy/fixed/a": "1", "copy/fixed/inner/b": "2"})
    for folder in ("copy/fixed/inner", "copy/fixed"):
        (project.root / folder).chmod(0o555)
    project.step()
    after = project.state()
    for expected in (before, after, before):
        undo_the_latest(project)
        assert project.state() == expected


def change_in_read_only_folders(project):
    """Returns the states before and after. The folders are read-only in both."""
    project.write({"mod/pkg/changed": "1", "mod/pkg/gone/a": "1"})
    states = []
    for script in ("true", "echo 2 > changed; rm -r gone; mkdir new; touch new/b added ../../top"):
        whole = f"chmod -R u+w .; (cd mod/pkg; {script}); chmod 555 . mod mod/pkg"
        subprocess.run(whole, shell=True, cwd=project.root, check=True)
        project.step()
        states.append(project.state())
    return states


def test_files_in_a_read_only_folder_that_stays_are_undone_and_redone(project):
    for expected in change_in_read_only_folders(project):
        undo_the_latest(project)
        assert project.state() == expected
        assert project.root.stat().st_mode & 0o777 == 0o555


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_killed_undo_leaves_no_folder_writable(project):
    _, after = change_in_read_only_folders(project)
    plan = project.plan(*project.history.log(1))
    child = os.fork()
    if not child:
        try:
            _Writer._place = lambda *arguments: os._exit(0)
            project.history.apply(plan)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    assert project.state()["mod/pkg"] != after["mod/pkg"]
    project.history.log()
    assert project.state() == after
