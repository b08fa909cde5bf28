import os
import re
import signal
from pathlib import Path

import pexpect
import pytest

from sentinel_tui.agents.script import Reply
from tests.support.command import SENTINEL
from tests.support.model_server import ModelServer
from tests.support.terminal import Terminal
from tests.support.waiting import TIMEOUT, wait_until


def test_the_way_to_resume_is_printed_only_when_it_works(repo, environment):
    def quit_after(text, *arguments):
        with Terminal(arguments, cwd=repo, environment=environment) as terminal:
            terminal.wait_for(text)
            terminal.press("ctrl+c")
            assert terminal.wait_for_exit() == 0
            return re.findall(r"To carry on: sentinel (.*?)\r", terminal.output)

    assert quit_after("stopped", "--agent", "builtin") == []
    (hint,) = quit_after("The turn failed.", "--agent", "builtin", "my task")
    assert quit_after("my task", *hint.split()) == [hint]


@pytest.mark.parametrize("shell", [[], ["sh", "-c", 'trap "" HUP; "$@"', "sh"]], ids=["told", "not told"])
def test_closing_the_terminal_in_mid_reply_ends_the_session(repo, environment, shell):
    with ModelServer(lambda _: Reply("word " * 60_000, seconds=600)) as server:
        words = [*shell, SENTINEL, "go", "--base-url", server.openai_url, "--model", "m", "--write", "."]
        child = pexpect.spawn(words[0], words[1:], cwd=repo, env=environment, timeout=TIMEOUT)
        try:
            child.expect_exact("word word")
            os.dup2(os.open(os.devnull, os.O_RDONLY), child.child_fd)
            wait_until(lambda: not child.isalive())
            assert child.exitstatus == 129
        finally:
            child.close(force=True)


def test_a_byte_that_is_not_utf_8_is_no_reason_to_end(repo, environment):
    with Terminal(["--agent", "builtin"], cwd=repo, environment=environment) as terminal:
        terminal.wait_for("stopped")
        terminal.type(b"caf\xe9 au lait")
        terminal.wait_for("caf\ufffd au lait")


@pytest.mark.linux("list of the signals that a process ignores")
def test_ctrl_c_in_the_editor_ends_only_the_editor(repo, environment):
    def ignores_interrupts(pid):
        mask = re.search(r"SigIgn:\s*(\w+)", Path(f"/proc/{pid}/status").read_text())[1]
        return int(mask, 16) >> (signal.SIGINT - 1) & 1

    editor = {"VISUAL": "sh -c 'exec sleep 600'"}
    with Terminal(["--agent", "builtin"], cwd=repo, environment={**environment, **editor}) as terminal:
        terminal.wait_for("stopped")
        terminal.press("ctrl+g")
        terminal.wait_until(lambda: ignores_interrupts(terminal.pid))
        terminal.press("ctrl+c")
        terminal.wait_for("Your message is unchanged")
        terminal.type("still here")
        terminal.wait_for("still here")
