import subprocess
import sys


def test_the_first_frame_waits_for_no_library_that_only_a_running_agent_needs():
    code = "import sys, sentinel_tui.cli.tui, sentinel_tui.ui.app; print(*sys.modules)"
    imported = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())

    assert "textual" in imported
    assert not imported & {"psutil", "pydantic_ai", "claude_agent_sdk", "watchfiles", "gitdb", "yaml"}
