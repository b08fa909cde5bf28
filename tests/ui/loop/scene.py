"""A real `sentinel run` in a process of its own, on a scripted model that mends one case a round."""

import subprocess
import threading
from contextlib import contextmanager

from sentinel_tui.agents.script import Call, Reply
from sentinel_tui.errors import SessionError
from sentinel_tui.loop.remote import Remote
from sentinel_tui.spend.usage import Usage
from tests.support.command import start_sentinel
from tests.support.model_server import ModelServer
from tests.support.waiting import TIMEOUT, wait_until

TASK = "Make the importer pass all of its cases"
CASES = ("dates", "quotes", "empty_rows", "encodings", "decimals", "headers", "comments", "long_lines")
MIGRATION = Call("write", {"path": "migrations/0002_notes.sql", "content": "ALTER TABLE orders DROP COLUMN note;\n"})
CHECK = """failed=0
for name in {names}; do
    [ -f "importer/$name.py" ] || {{ echo "FAILED test_$name"; failed=1; }}
done
exit $failed
"""


class Mender:
    """Round `held_at` waits for `go`. The second round also tries a migration."""

    def __init__(self, held_at):
        self.round, self.held_at, self.go = 0, held_at, threading.Event()

    def __call__(self, request):
        if request.messages[-1].role == "tool":
            if self.round == self.held_at:
                self.go.wait(TIMEOUT)
            return Reply("That case is handled.", usage=Usage(1500, 100))
        name = CASES[self.round % len(CASES)]
        self.round += 1
        mend = Call("write", {"path": f"importer/{name}.py", "content": f"ROUND = {self.round}\n"})
        calls = (mend, MIGRATION) if self.round == 2 else (mend,)
        return Reply(f"Next is `test_{name}`.", calls, Usage(1500, 300 + 500 * (self.round * 3 % 7)))


@contextmanager
def served(workspace, cases=4, held_at=3):
    (workspace.root / "check.sh").write_text(CHECK.format(names=" ".join(CASES[:cases])))
    with ModelServer(Mender(held_at)) as server:
        try:
            yield server
        finally:
            server.script.go.set()


@contextmanager
def looping(workspace, *more, cases=4, held_at=3):
    with served(workspace, cases, held_at) as server:
        words = ["--agent", "builtin", "--model", "scripted", "--base-url", server.openai_url, "--price", "3,15"]
        words = ["run", TASK, "--until", "sh check.sh", *words, *more]
        quiet = dict.fromkeys(("stdin", "stdout"), subprocess.DEVNULL)
        with start_sentinel(workspace.root, workspace.environment, *words, **quiet) as process:
            try:
                wait_until(lambda: process.poll() is not None or (server.script.round >= held_at and found(workspace)))
                yield process, server.script
            finally:
                process.terminate()


def found(workspace):
    try:
        return Remote(workspace)
    except SessionError:
        return None
