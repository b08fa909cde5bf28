"""`sentinel run` and `sentinel inbox` as processes, with both agents and a scripted model."""

import itertools
import json
import shlex
import signal
import subprocess
import threading
from decimal import Decimal

import msgspec
import psutil
import pytest

from sentinel_tui.agents.script import Call, Reply
from sentinel_tui.cards.answers import OPEN_GATE
from sentinel_tui.cli.run_output import PlainLines
from sentinel_tui.journal.cards import Card
from sentinel_tui.journal.events import LoopEnded, Parked, ParkedGrant, Unparked
from sentinel_tui.loop.state import LoopState
from sentinel_tui.repo.environment import COMMAND_MARK
from sentinel_tui.spend.usage import Usage
from sentinel_tui.workspace.workspace import Workspace
from tests.support.command import run_sentinel, start_sentinel
from tests.support.model_server import Dropped, Hang, ModelServer, Status, replies
from tests.support.waiting import TIMEOUT, alive, wait_until

KEY = "dummy-key-for-tests"
both = pytest.mark.parametrize("runs", ["builtin", "claude"], indirect=True)


class Runs:
    def __init__(self, agent, repo, environment, server):
        self.agent, self.repo, self.server = agent, repo, server
        self.environment = environment | {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": server.url}
        self.environment["CLAUDE_CODE_MAX_RETRIES"] = "0"
        own = ["--model", "claude-sonnet-4-5"] if agent == "claude" else ["--base-url", server.openai_url]
        self.words = ["run", "--agent", agent, *own, "--price", "1,1"]

    def sentinel(self, *words, **more):
        return run_sentinel(self.repo, self.environment, *words, **more)

    def run(self, *words, **more):
        ran = self.sentinel(*self.words, *words, **more)
        assert "Traceback" not in ran.stderr, ran.stderr
        return ran

    def start(self, *words):
        words = [*self.words, "--json", *words]
        return start_sentinel(self.repo, self.environment, *words, stdout=subprocess.PIPE, text=True)

    def write(self, path, content="text\n", **reply):
        tool, name = ("Write", "file_path") if self.agent == "claude" else ("write", "path")
        return Reply(calls=(Call(tool, {name: str(self.repo / path), "content": content}),), **reply)

    def bash(self, command):
        return Reply(calls=(Call("Bash" if self.agent == "claude" else "bash", {"command": command}),))

    def parked(self):
        return [json.loads(line)["id"] for line in self.sentinel("inbox", "--json").stdout.splitlines()]

    def heard(self, index=-1):
        return "\n".join(message.text for message in self.server.requests[index].request.messages)


@pytest.fixture
def runs(request, repo, environment):
    agent = getattr(request, "param", "builtin")
    if agent == "claude":
        pytest.importorskip("claude_agent_sdk")
    with ModelServer() as server:
        yield Runs(agent, repo, environment, server)


def events(ran, kind):
    return [event for event in map(json.loads, ran.stdout.splitlines()) if event["type"] == kind]


def read_until(process, kind):
    return next(event for event in map(json.loads, process.stdout) if event["type"] == kind)


def each_round(step):
    return lambda request: Reply("Done.") if any(each.role == "tool" for each in request.messages) else step()


@both
def test_rounds_are_fresh_and_success_on_the_last_is_success(runs):
    runs.server.script = replies(runs.write("tests/test_new.py"), "Zanzibar \x1b[2J", runs.write("done"), "Done.")
    ran = runs.run("Fix it", "--until", "ls tests; test -f done", "--rounds", 2)
    assert ran.returncode == 0, ran.stdout
    assert "Limits: " in ran.stdout and "Tests changed: tests/test_new.py" in ran.stdout and "\x1b" not in ran.stdout
    assert "Fix it" in runs.heard(2) and "test_new.py" in runs.heard(2) and "Zanzibar" not in runs.heard(2)
    [preflight] = runs.server.preflights
    assert b"exit code" not in preflight.raw
    undo = shlex.split(ran.stdout.rpartition("Undo: sentinel ")[2])
    assert undo[:3] == ["checkpoint", "undo", "--session"] and len(undo) == 4
    undone = runs.sentinel(*undo)
    assert undone.returncode == 0
    assert not (runs.repo / "done").exists() and not (runs.repo / "tests/test_new.py").exists()


@both
def test_a_gate_is_parked_once_and_its_answer_counts_on_resume(runs):
    step = runs.write("migrations/0002.sql", "DROP TABLE users;\n")
    runs.server.script = replies(step, step, "Refused.", step)
    ran = runs.run("Migrate", "--json")
    assert ran.returncode == 4 and not (runs.repo / "migrations/0002.sql").exists()
    [name] = runs.parked()
    assert "DROP TABLE" in runs.sentinel("inbox", name).stdout
    assert runs.sentinel("inbox", name, "maybe").returncode == 2
    assert run_sentinel(runs.repo, runs.environment | {COMMAND_MARK: "1"}, "inbox", name, "y").returncode == 1
    assert runs.sentinel("inbox", name, "y").returncode == 0
    assert runs.sentinel("run", "Another task", "--resume").returncode == 2
    assert runs.sentinel("run", "--resume").returncode == 0
    assert (runs.repo / "migrations/0002.sql").exists() and "has now allowed" in runs.heard()


def test_once_means_once_and_always_is_remembered(runs):
    destroy, build = runs.bash("rm -rf src"), runs.bash("make build")
    runs.server.script = replies(destroy, build, runs.bash("sentinel inbox"), "No.", destroy, build, "Ok.", destroy)
    runs.run("Clean")
    first, second = runs.parked()
    runs.sentinel("inbox", first, "once")
    assert "Remembered" in runs.sentinel("inbox", second, "always").stdout
    ran = runs.sentinel("run", "--resume", "--json")
    assert [each["allowed"] for each in events(ran, "Decided")] == [True, True]
    ran = runs.sentinel("run", "--resume", "--json", "--until", "false", "--rounds", 3)
    assert [each["allowed"] for each in events(ran, "Decided") if each["tool"] == "bash"] == [False]


@both
def test_an_outage_is_waited_out_and_costs_no_round(runs):
    runs.server.script = replies(Status(500), runs.write("done"))
    if runs.agent == "builtin":
        runs.server.script = replies(Status(429, retry_after=500))
        ran = runs.run("Fix", "--until", "test -f done", "--time", "8s", "--json")
        assert (ran.returncode, len(runs.server.requests)) == (3, 1)
    else:
        ran = runs.run("Fix", "--until", "test -f done", "--rounds", 1, "--json")
        assert ran.returncode == 0, ran.stdout
    assert events(ran, "LoopPaused")[0]["until"]


@both
def test_a_bad_key_fails_at_once(runs):
    runs.server.script = replies(then=Status(401))
    ran = runs.run("Fix", "--until", "false", "--json")
    assert ran.returncode == 1 and not events(ran, "LoopPaused")


def test_an_attempt_that_the_budget_cuts_off_is_not_done_though_the_check_passes(runs):
    runs.server.script = replies(runs.write("done", f"{KEY}\n", usage=Usage(input=999_000)))
    ran = runs.run("Fix", "--until", "cat done", "--budget", 1, "--json")
    assert ran.returncode == 4 and events(ran, "TurnEnded")[0]["ending"] == "budget"
    [ended] = events(ran, "LoopEnded")
    assert "the check passes, but an attempt was cut off" in ended["headline"] and "--budget" in ended["summary"]
    assert KEY not in ran.stdout and "[secret]" in ran.stdout
    watched = LoopState()
    watched.add(msgspec.convert(ended, LoopEnded))
    assert watched.state == "budget"


@pytest.mark.parametrize("why", ["No file changed", "same way", "same call"])
def test_it_stops_when_stuck(runs, why):
    numbers = itertools.count()

    def step():
        change = runs.write("notes", str(next(numbers)))
        refused = Reply(calls=change.calls + runs.bash("git push").calls * 3)
        return {"No file changed": Reply("Hm."), "same way": change, "same call": refused}[why]

    runs.server.script = each_round(step)
    ran = runs.run("Fix", "--until", "echo 1 failed in 0.${RANDOM}s; false")
    assert ran.returncode == 4 and why in ran.stdout and "Round 3" in ran.stdout
    if why == "same call":
        assert "(bash git push). 1 question waits" in ran.stdout


def test_the_check_holds_the_agents_code_to_the_write_scope(runs):
    script = "echo x >> README.md; echo x > migrations/9.sql; echo ran >> src/log; exit 1\n"
    runs.server.script = replies(runs.write("src/check.sh", script), runs.bash("bash src/check.sh"))
    ran = runs.run("Fix", "--until", "bash src/check.sh", "--write", "src", "--rounds", 1)
    if "uncontained" in ran.stdout:
        pytest.skip("needs a sandbox")
    assert ran.returncode == 3 and "own files changed: src/check.sh" in ran.stdout
    assert (runs.repo / "src/log").read_text() == "ran\nran\n"
    assert (runs.repo / "README.md").read_text() == "# Project\n" and not (runs.repo / "migrations/9.sql").exists()


def test_without_a_sandbox_a_check_that_oversteps_stops_the_run(runs):
    runs.server.script = replies(runs.write("src/check.sh", "echo x >> README.md\n"))
    assert runs.run("Fix", "--until", "bash src/check.sh", "--write", "src", "--no-sandbox").returncode == 4


def test_a_check_that_hangs_is_a_failure(runs):
    ran = runs.run("Fix", "--until", "sleep 600", "--check-timeout", "1s", "--rounds", 1)
    assert ran.returncode == 3 and "timed out" in runs.heard()


@both
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_signal_in_mid_request_leaves_nothing_and_loses_no_spend(runs, number):
    paid = runs.write("one", usage=Usage(input=100_000))
    runs.server.script = replies(paid, Hang(Reply("Thinking it over")), runs.write("done"))
    with runs.start("Fix", "--until", "test -f done") as process:
        wait_until(lambda: len(runs.server.requests) == 2)
        family = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(number)
        assert ('"stopped"' in process.stdout.read()) == (number == signal.SIGTERM)
    wait_until(lambda: not any(alive(each.pid) for each in family))
    ran = runs.sentinel("run", "--resume", "--json")
    assert ran.returncode == 0 and len(runs.server.preflights) == 1
    assert Decimal(events(ran, "Metered")[0]["cost"]) > Decimal("0.1")
    assert "done, one" in events(ran, "LoopEnded")[0]["summary"]


def test_a_closed_pipe_and_a_hang_up_do_no_harm(runs):
    steps, has_hung_up = replies(runs.write("done")), threading.Event()
    runs.server.script = lambda request: has_hung_up.wait(TIMEOUT) and steps(request)
    with runs.start("Fix", "--until", "test -f done") as process:
        read_until(process, "LoopStarted")
        process.stdout.close()
        process.send_signal(signal.SIGHUP)
        has_hung_up.set()
    assert process.returncode == 0


@pytest.mark.parametrize("runs", ["claude"], indirect=True)
def test_a_round_waits_for_a_background_subagent(runs):
    job = {"description": "Help", "prompt": "SUBTASK", "subagent_type": "general-purpose", "run_in_background": True}
    main, helper = replies(Reply(calls=(Call("Agent", job),))), replies(runs.write("done", seconds=2))
    runs.server.script = lambda request: (helper if "SUBTASK" in request.messages[0].text else main)(request)
    assert runs.run("Fix", "--until", "test -f done", "--rounds", 1).returncode == 0


def test_the_task_is_read_as_people_save_it(runs, tmp_path):
    (file := tmp_path / "task").write_bytes(b"\xef\xbb\xbfOne\r\nTwo\r\n")
    assert runs.run("--file", file).returncode == 0 and runs.heard() == "One\nTwo"
    assert runs.run("-", stdin="Piped\n").returncode == 0 and runs.heard() == "Piped"


@pytest.mark.parametrize("words", [[], [" "], ["--file", "missing"], ["--file", "/dev/zero"], ["x", "--until", ""]])
def test_bad_usage(runs, words):
    ran = runs.run(*words)
    assert ran.returncode == 2 and ran.stderr.startswith("sentinel: ")


def test_undoing_a_killed_run_takes_back_the_step_that_was_cut_off(runs):
    runs.server.script = replies(runs.write("first"), runs.bash("touch half; sleep 600"), "Done.")
    with runs.start("Go") as process:
        session = read_until(process, "Checkpointed")["checkpoint"]["note"]["session"]
        wait_until((runs.repo / "half").exists)
        process.kill()
    assert "Cut off: bash touch half" in runs.sentinel("checkpoint", "list").stdout
    assert runs.sentinel("checkpoint", "undo", "--session", session).returncode == 0
    assert not (runs.repo / "first").exists() and not (runs.repo / "half").exists()


def test_a_resumed_run_keeps_to_the_config_as_it_now_is(runs):
    config = Workspace.find(runs.repo, runs.environment).config / "config.toml"
    config.parent.mkdir(parents=True, exist_ok=True)
    config.write_text("[budget]\ndollars = 3\n")
    runs.server.script = replies(then=Reply("Tried."))
    assert "$3.00" in runs.run("go", "--until", "false", "--rounds", "1").stdout
    config.write_text("[budget]\ndollars = 2\n")
    assert "Limits: $2.00" in runs.sentinel("run", "--resume", "--rounds", "2").stdout


def test_a_round_that_cannot_pay_for_a_request_is_not_counted(runs):
    runs.server.script = replies(then=Reply("Tried."))
    first = runs.run("go", "--until", "nosuchprogram", "--rounds", "1", "--token-limit", "10")
    assert "The next request could take up to" in first.stdout
    assert "may be mistyped" in first.stdout + first.stderr
    assert "Round 1:" not in first.stdout
    advice = next(line for line in first.stdout.splitlines() if "higher limit" in line)
    assert "Round 1:" in runs.sentinel(*shlex.split(advice.partition("sentinel ")[2])).stdout


def test_a_run_that_lacks_a_price_says_to_resume_with_one(runs):
    ran = runs.sentinel("run", "go", "--base-url", runs.server.openai_url, "--model", "unpriced", "--budget", "5")
    assert ran.returncode == 1
    assert ran.stdout.splitlines()[-1].endswith("--price IN,OUT")


@both
def test_an_address_that_never_answered_fails_at_once(runs):
    runs.server.go_down()
    ran = runs.run("Fix", "--until", "false", "--time", "20s", *["--model", "any"] * (runs.agent == "builtin"))
    assert ran.returncode == 1 and "Waiting" not in ran.stdout and "--resume" not in ran.stdout
    assert "onnect" in ran.stdout.partition("Failed.")[2]


def test_a_connection_that_drops_after_an_answer_is_waited_out(runs):
    runs.server.script = replies(runs.bash("ls"), then=Dropped(Reply(calls=runs.bash("ls").calls)))
    with runs.start("Fix") as process:
        assert "dropped" in read_until(process, "LoopPaused")["why"]
        process.terminate()


def test_a_waiting_question_is_named_and_a_no_lets_the_run_finish(runs):
    runs.server.script = replies(runs.bash("git push"), runs.write("done"))
    ran = runs.run("Fix", "--until", "test -f done")
    assert ran.returncode == 4
    assert "\nNeeds you: the check passes, but 1 question waits for your answer (git push).\n" in ran.stdout
    runs.sentinel("inbox", runs.parked()[0], "n")
    asked = len(runs.server.requests)
    assert runs.sentinel("run", "--resume").returncode == 0 and len(runs.server.requests) == asked + 1
    assert b"The user rejected" in runs.server.requests[-1].raw


def test_a_question_is_found_in_an_older_loop_and_its_answer_keeps_its_label(runs):
    runs.server.script = replies(runs.write("migrations/0002.sql", "DROP TABLE users;"), then=Reply("Done."))
    old = events(runs.run("Migrate", "--json"), "Parked")[0]
    runs.run("Look")
    assert f"1 question waiting: sentinel inbox --loop {old['session']}" in runs.sentinel("inbox").stdout
    assert runs.parked() == []
    assert "r (reject with a message)" in runs.sentinel("inbox", old["id"], "x").stderr
    assert f"Answered {old['id']}: open for this session." in runs.sentinel("inbox", old["id"], "y").stdout
    assert "waiting" not in runs.sentinel("inbox").stdout
    assert "any loop here" in runs.sentinel("inbox", old["id"], "y").stderr


def test_the_log_gives_an_answer_in_the_words_of_its_card(capfd):
    parked = Parked("1", Card("1", "gate", "main", "", "", (OPEN_GATE,)), ParkedGrant((), "", ""))
    PlainLines("loop", str, [parked]).show(Unparked("1", "once"))
    output = PlainLines("loop", str, [])
    output.show(parked)
    output.show(Unparked("1", "once"))
    assert capfd.readouterr().out.count("You answered 1: open for this session.") == 2


def test_a_limit_is_named_by_its_true_cause_and_in_rounds(runs):
    runs.server.script = replies(then=Reply("Tried."))
    small = runs.run("go", "--price", "15,75", "--budget", "0.10").stdout
    assert "\nThe next request could take up to $" in small and "but the budget has $0." in small
    assert "Reached" not in small
    rounds = runs.run("go", "--until", "false", "--rounds", "2").stdout
    assert "Reached the limit of 2 rounds." in rounds and " turn" not in rounds


def test_a_server_for_an_agent_that_takes_none_is_a_usage_error(runs):
    ran = runs.sentinel("run", "go", "--agent", "codex", "--base-url", runs.server.openai_url)
    assert (ran.returncode, ran.stdout) == (2, "") and "cannot use --base-url" in ran.stderr
