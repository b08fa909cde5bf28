"""Undo and redo of folders that their owner may not write."""

import os
import subprocess
import sys

import pytest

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
