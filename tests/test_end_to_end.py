"""The command, in a real terminal and repository, with each real agent. Only the model is scripted."""

import os
import re
import signal
from contextlib import ExitStack
from itertools import count

import psutil
import pytest

from sentinel_tui.agents.script import Call, Reply
from sentinel_tui.spend.usage import Usage
from tests.support.command import SENTINEL
from tests.support.model_server import ModelServer, replies
from tests.support.repo import git, make_repo
from tests.support.terminal import Terminal
from tests.support.waiting import alive, outer_pid, wait_until

ARMED = "ready: press a key"
IDLE = "○ ready"
MODEL = "claude-sonnet-4-6"
FILES = {
    "app.py": "answer = 1\n",
    "build.sh": "echo built >> build.log\n",
    "bump.sh": "echo 'answer = 2' > app.py\n",
    "deploy.sh": "echo deployed >> deploy.log\n",
    "serve.sh": "sleep 600 &\necho $$ $! > pids.new && mv pids.new pids\nwait\n",
    "migrations/0001_init.sql": "CREATE TABLE users (id int);\n",
}


class Developer:
    """Sits at the terminal, and writes the model's lines."""

    def __init__(self, agent, repo, environment, server, stack):
        self.agent, self.repo, self.server = agent, repo, server
        self._stack, self._turns = stack, count(1)
        if agent == "claude":
            self._arguments = ["--agent", agent, "--model", MODEL]
            self._environment = environment | {
                "ANTHROPIC_BASE_URL": server.url,
                "ANTHROPIC_API_KEY": "dummy",
                "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            }
        else:
            self._arguments = ["--agent", agent, "--model", MODEL, "--base-url", server.openai_url]
            self._environment = environment

    def open(self, *arguments, program=None):
        """Starts Sentinel with these arguments, or else a new session with the agent."""
        terminal = Terminal(arguments or self._arguments, cwd=self.repo, environment=self._environment, program=program)
        self.terminal = self._stack.enter_context(terminal)
        self.terminal.wait_for(IDLE)

    def quit(self):
        self.terminal.press("ctrl+c")
        assert self.terminal.wait_for_exit() == 0

    def bash(self, command, usage=None):
        return Reply(calls=(Call("Bash" if self.agent == "claude" else "bash", {"command": command}),), usage=usage)

    def write(self, path, content):
        if self.agent == "claude":
            return Reply(calls=(Call("Write", {"file_path": str(self.repo / path), "content": content}),))
        return Reply(calls=(Call("write", {"path": path, "content": content}),))

    def ask(self, task, *steps):
        self.last_words = f"Finished task {next(self._turns)}."
        self.server.script = replies(*steps, self.last_words)
        self.send(task)

    def send(self, text):
        self.terminal.type(text)
        self.terminal.wait_for(text)
        self.terminal.press("enter")

    def answer(self, key, *shown):
        self.terminal.wait_for(ARMED)
        for text in shown:
            self.terminal.wait_for(text)
        self.terminal.press(key)
        self.terminal.wait_until(lambda: ARMED not in self.terminal.text, "the card to take its answer")

    def see_turn_end(self):
        """Fails on a card that the test did not expect."""
        self.terminal.wait_for(re.compile(f"{ARMED}|{IDLE}.*{self.last_words}", re.DOTALL))
        assert ARMED not in self.terminal.text, self.terminal.text

    def model_heard(self, role):
        return "\n".join(message.text for message in self.server.requests[-1].request.messages if message.role == role)

    def read(self, path):
        return (self.repo / path).read_text()

    def changes(self):
        return git(self.repo, "status", "--porcelain", "--ignored", "--untracked-files=all").splitlines()


@pytest.fixture(params=[pytest.param("claude", marks=pytest.mark.third_party), "builtin"])
def developer(request, tmp_path, environment):
    with ModelServer(models=(MODEL,)) as server, ExitStack() as stack:
        yield Developer(request.param, make_repo(tmp_path / "repo", FILES), environment, server, stack)


def test_an_approved_command_runs_and_a_rejected_one_leaves_no_trace(developer):
    developer.open()
    developer.ask("Ship it", developer.bash("sh deploy.sh"))
    developer.answer("n", "Run this command?", "sh deploy.sh")
    developer.see_turn_end()
    assert developer.changes() == []

    developer.ask("Try again", developer.bash("sh deploy.sh"), developer.bash("sh build.sh && cat build.log"))
    developer.answer("r")
    developer.send("never deploy on a Friday")
    developer.terminal.wait_for("sh build.sh")
    developer.terminal.wait_for(ARMED)
    assert "never deploy on a Friday" in developer.model_heard("tool")
    assert developer.changes() == []

    developer.answer("y")
    developer.see_turn_end()
    assert developer.changes() == ["?? build.log"]
    assert "built" in developer.model_heard("tool").splitlines()


def test_always_holds_after_a_restart_and_once_does_not(developer):
    developer.open()
    developer.ask("Build and ship", developer.bash("sh build.sh"), developer.bash("sh deploy.sh"))
    developer.answer("a", "sh build.sh")
    developer.answer("y", "sh deploy.sh")
    developer.see_turn_end()
    developer.quit()

    developer.open()
    developer.ask("Once more", developer.bash("sh build.sh"), developer.bash("sh deploy.sh"))
    developer.answer("n", "sh deploy.sh")
    developer.see_turn_end()
    assert (developer.read("build.log"), developer.read("deploy.log")) == ("built\nbuilt\n", "deployed\n")


def test_resume_carries_on_the_same_conversation(developer):
    developer.open()
    developer.ask("The password is heron", developer.bash("cat app.py"))
    developer.see_turn_end()
    said_before = developer.last_words
    developer.quit()

    developer.open("--resume")
    developer.terminal.wait_for("The password is heron")
    developer.ask("What was it?")
    developer.see_turn_end()
    assert "The password is heron" in developer.model_heard("user")
    assert "answer = 1" in developer.model_heard("tool")
    assert said_before in developer.model_heard("assistant")


def test_a_migration_raises_its_gate_once(developer):
    posts, tags = "migrations/0002_posts.sql", "migrations/0003_tags.sql"
    developer.open()
    developer.ask("Add a table", developer.write(posts, "-- draft\n"), developer.write(posts, "-- final\n"))
    developer.terminal.wait_for(ARMED)
    assert developer.changes() == []
    developer.answer("y", "Open this gate?", posts)
    developer.see_turn_end()
    assert developer.read(posts) == "-- final\n"

    developer.ask("Add another", developer.write(tags, "-- draft\n"))
    developer.answer("n", "Open this gate?", tags)
    developer.see_turn_end()
    assert developer.changes() == [f"?? {posts}"]


def test_a_turn_is_undone_and_the_one_before_it_stays(developer):
    developer.open()
    developer.ask("Take notes", developer.write("notes.txt", "keep\n"))
    developer.see_turn_end()
    developer.ask("Change things", developer.write("extra.py", "pass\n"), developer.bash("sh bump.sh"))
    developer.answer("y", "sh bump.sh")
    developer.see_turn_end()
    assert developer.changes() == [" M app.py", "?? extra.py", "?? notes.txt"]

    developer.terminal.press("ctrl+z")
    developer.terminal.wait_for("undo this")
    developer.terminal.press("y")
    developer.terminal.wait_for(IDLE)
    assert developer.changes() == ["?? notes.txt"]


def test_the_meter_equals_the_usage_that_the_server_sent(developer):
    preflight = Usage(input=10_000, output=500)
    first = Usage(input=90_000, output=1_500, cache_write=20_000)
    second = Usage(input=1_000, output=1_000, cache_read=20_000, reasoning=300)
    developer.open()
    developer.last_words = "That is all."
    developer.server.preflight = Reply('{"write": []}', usage=preflight)
    developer.server.script = replies(developer.bash("ls", first), Reply(developer.last_words, usage=second))
    developer.send("Look around")
    developer.see_turn_end()
    sent = developer.server.usage
    assert sent == preflight + first + second
    developer.terminal.wait_for(f"{sent.prompt:,} in, {sent.output:,} out")
    developer.terminal.wait_for(f"{sent.cache_read:,} read from the cache")
    # At $3 in, $15 out, $3.75 written and $0.30 read, each for a million: 0.303 + 0.045 + 0.075 + 0.006.
    developer.terminal.wait_for(re.compile(rf"\$0\.(43|4290?) of .* {sent.total:,} tokens"))


def start_a_server(developer):
    """Returns every process beneath Sentinel, once an approved command and its child are running."""
    developer.ask("Serve it", developer.bash("sh serve.sh"))
    developer.answer("y", "sh serve.sh")
    developer.terminal.wait_until((developer.repo / "pids").exists)
    family = [child.pid for child in psutil.Process(developer.terminal.pid).children(recursive=True)]
    assert {outer_pid(int(pid), developer.repo) for pid in developer.read("pids").split()} <= set(family)
    return family


def test_kill_9_stops_the_agent_and_its_commands_and_the_session_resumes(developer):
    developer.open()
    family = start_a_server(developer)
    os.kill(developer.terminal.pid, signal.SIGKILL)
    wait_until(lambda: not any(map(alive, family)))

    developer.open("--resume")
    developer.ask("Carry on")
    developer.see_turn_end()
    assert "Serve it" in developer.model_heard("user")


def test_ctrl_c_stops_everything_and_leaves_the_terminal_as_it_was(developer, environment):
    with Terminal(cwd=developer.repo, environment=environment, program="cat") as untouched:
        before = untouched.state()
    developer.open(program=SENTINEL)
    family = start_a_server(developer)
    seen = len(developer.terminal.output)
    os.kill(developer.terminal.pid, signal.SIGCONT)  # As after `kill -STOP`, which a program cannot notice.
    developer.terminal.wait_until(lambda: "\x1b[?2004h" in developer.terminal.output[seen:], "it to start again")
    assert developer.terminal.state() != before
    developer.quit()
    assert developer.terminal.state() == before
    assert "Traceback" not in developer.terminal.output
    assert not any(map(alive, family))
