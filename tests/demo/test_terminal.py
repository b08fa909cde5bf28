import os
import signal
from pathlib import Path

import pytest

from tests.support.command import SENTINEL
from tests.support.terminal import Terminal


@pytest.mark.parametrize(
    ("ending", "status"), [("ctrl+c", 0), (signal.SIGTERM, 143), (signal.SIGHUP, 129), (signal.SIGQUIT, 131)]
)
def test_however_it_ends_the_demo_leaves_nothing(tmp_path, environment, ending, status):
    program = SENTINEL if ending == "ctrl+c" else None
    with Terminal(["demo"], cwd=tmp_path, environment=environment, columns=80, rows=24, program=program) as terminal:
        terminal.wait_for("I'll run the tests")
        assert list(Path(environment["TMPDIR"]).iterdir())
        terminal.press(ending) if ending == "ctrl+c" else os.kill(terminal.pid, ending)
        assert terminal.wait_for_exit() == status
        assert "Traceback" not in terminal.output
        assert terminal.output.rfind("\x1b[?1049l") > terminal.output.rfind("\x1b[?1049h")
    for name in ("TMPDIR", "SENTINEL_HOME"):
        assert not list(Path(environment[name]).iterdir())
