import json
import subprocess
import sys

from tests.ui.screen import Replies, running, write


async def test_the_log_has_each_mint_with_its_source_before_what_it_allowed(workspace):
    async with running(workspace, Replies(write("b.txt", "b"), scope=["lib"]), prompt="go") as screen:
        await screen.answer("y")
        await screen.see("Done.")

    def log(*words):
        command = [sys.executable, "-m", "sentinel_tui", "log", *words]
        return subprocess.check_output(command, cwd=workspace.root, env=workspace.environment, text=True).splitlines()

    _, first, second, decision, *_ = log()
    assert first.endswith("write lib (source: preflight)") and second.endswith("write b.txt (source: person)")
    assert "allowed" in decision
    assert [json.loads(row)["capabilities"][0]["source"] for row in log("--mints", "--json")] == ["preflight", "person"]
