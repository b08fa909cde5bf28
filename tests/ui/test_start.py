import os
import re
import subprocess
import sys
from contextlib import closing
from itertools import count
from threading import Event
from types import SimpleNamespace

from msgspec.structs import replace

from sentinel_tui.agents.script import Reply
from sentinel_tui.journal.options import Options
from sentinel_tui.journal.store import Journal
from sentinel_tui.ui import terminal as driver
from sentinel_tui.workspace import config
from tests.support.model_server import ModelServer
from tests.support.terminal import Terminal
from tests.ui.screen import PRICED, Replies, running

HELD = """
import sys, time, pathlib
from sentinel_tui.cli.main import main
from sentinel_tui.ui.app import SentinelApp
first_screen = SentinelApp._first_screen
def held(app):
    while not pathlib.Path("go").exists():
        time.sleep(0.02)
    return first_screen(app)
SentinelApp._first_screen = held
sys.exit(main())
"""


def test_the_first_frame_waits_for_no_session_and_no_screen():
    code = "import sys, sentinel_tui.cli.watch, sentinel_tui.ui.run; print(*sys.modules)"
    imported = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())

    assert "textual" in imported
    assert not imported & {"psutil", "pydantic_ai", "watchfiles", "gitdb", "yaml", "sqlite3"}
    assert not imported & {"sentinel_tui.journal.events", "sentinel_tui.policy.monitor", "textual.widgets._text_area"}


def test_what_is_typed_and_pasted_at_the_first_frame_is_kept_in_order(repo, environment):
    with ModelServer(lambda request: Reply(f"Heard <{request.messages[-1].text}>")) as server:
        words = ["-c", HELD, "first", "--base-url", server.openai_url, "--model", "m", "--no-sandbox", "--write", "."]
        with Terminal(words, cwd=repo, environment=environment, program=sys.executable) as terminal:
            terminal.wait_for("What should the agent do?")
            terminal.type("secondx\x7f\rthird \x1b[200~pasted\x1b[201~")
            (repo / "go").touch()
            terminal.type(" words")
            # The second message joins the first one's turn if that has begun, and otherwise has its own.
            terminal.wait_for(re.compile(r"(?s)Heard <first\b.*\bsecond>"))
            terminal.wait_for("third pasted words")
            terminal.wait_for("pasted text grants nothing")


def test_a_paste_whose_marker_is_read_in_two_parts_stays_a_paste_however_slow_the_reading(monkeypatch, tmp_path):
    monkeypatch.setattr("textual._parser.get_time", count().__next__)
    (tmp_path / "input").write_bytes(b"x" * (driver.READ_BYTES - 1) + b"\x1b[200~pasted\x1b[201~")
    heard = []
    monkeypatch.setattr(os, "kill", lambda *_: None)  # The end of the input counts as a closed terminal.
    with open(tmp_path / "input", "rb") as file:
        reader = SimpleNamespace(fileno=file.fileno(), exit_event=Event(), process_message=heard.append, _debug=False)
        driver.Terminal.run_input_thread(reader)
    assert (len(heard), heard[-1].text) == (driver.READ_BYTES, "pasted")


def test_a_fault_after_the_first_frame_ends_in_a_plain_message(repo, environment):
    for words, status, message in (
        (["--resume", "nothing"], 1, "nothing"),
        (["--agent", "codex", "--team"], 2, "has no supervised sub-agents"),
    ):
        with Terminal(words, cwd=repo, environment=environment) as terminal:
            assert terminal.wait_for_exit() == status
            after = terminal.output.rpartition("\x1b[?1049l")[2]
            assert "sentinel: " in after and message in after and "Traceback" not in terminal.output


def test_options_that_cannot_work_end_the_app_as_a_usage_error(repo, environment):
    with ModelServer() as server:
        served = ["--base-url", server.openai_url]
        for words, message in (
            ([*served, "--budget", "5"], "Give --price"),
            (["a task", *served, "--budget", "5"], "Give --price"),
            (["--agent", "codex", *served], "cannot use --base-url"),
        ):
            with Terminal(words, cwd=repo, environment=environment) as terminal:
                assert terminal.wait_for_exit() == 2
                assert message in terminal.output.rpartition("\x1b[?1049l")[2]


async def test_the_config_is_read_once(workspace, monkeypatch):
    read, text = [], config.read_text
    monkeypatch.setattr(config, "read_text", lambda path, fault: read.append(path.name) or text(path, fault))
    for options in (PRICED, Options()):
        async with running(workspace, Replies(), options):
            assert read.count("config.toml") == 1
        read.clear()


def test_the_collector_does_not_search_what_imports_made():
    code = (
        "import gc; from sentinel_tui.repo.garbage import collect_around_imports; collect_around_imports()\n"
        "import sqlite3, email.message; gc.collect(); print(len(gc.get_objects()), gc.isenabled())"
    )
    searched, is_on = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert int(searched) < 1_000 and is_on == "True"


async def test_resume_with_no_id_passes_over_a_later_loop(workspace):
    with closing(Journal(workspace.journal_file)) as journal:
        for name, options in (("aaaa0000", PRICED), ("bbbb0000", replace(PRICED, loop=True))):
            journal.begin(name, workspace.root, options)
            journal.touch(name, "a task")
    async with running(workspace, Replies(), resume="") as screen:
        assert screen.view.session.id == "aaaa0000"
