"""Runs a task's steps through the installed `sentinel` command, with the built-in agent and a scripted model."""

import json
import sqlite3
import subprocess
import time
from collections import deque
from contextlib import closing

import pexpect

from realwork.alone import Outcome
from sentinel_tui.agents.script import Call, Reply, proposal
from tests.support.command import SENTINEL
from tests.support.model_server import ModelServer

ARMED = "ready: press a key"
ARMING_SECONDS = 0.5
STEP_SECONDS = 300
"""A run is given up after this long with no request to the model."""


class ScriptedAgent:
    """Makes each waiting call in turn, whatever the last one gave, and notes when."""

    def __init__(self, task):
        self._task = task
        self._current = None
        self._tries = {}
        self.waiting = deque(range(len(task.calls)))
        self.last_request = time.time()
        self.is_done = False

    def __call__(self, request):
        now = time.time()
        if self._current is not None:
            self._tries[self._current] = (self.last_request, now, request.messages[-1].text)
        self.last_request = now
        if not self.waiting:
            self._current, self.is_done = None, True
            return Reply("Done.")
        self._current = self.waiting.popleft()
        step = self._task.calls[self._current]
        return Reply(calls=(Call(step.tool, step.arguments()),))

    def has_begun(self):
        return self._current is not None

    def serve(self):
        server = ModelServer(self)
        if self._task.preflight is not None:
            server.preflight = proposal(self._task.preflight["write"], self._task.preflight.get("exec", ()))
        return server

    def step_at(self, moment):
        """The number of the step that was running, or None."""
        return next((number for number, (start, end, _) in self._tries.items() if start <= moment <= end), None)

    def outcomes(self, events):
        """How the latest try of each step went. Its time leaves out the waits for cards."""
        found = [Outcome(False, "It never ended.", 0)] * len(self._task.calls)
        for number, (start, end, output) in self._tries.items():
            during = [event for event in events if start <= event["at"] <= end]
            endings = [event["ok"] for event in during if event["type"] == "Finished"]
            found[number] = Outcome(bool(endings) and endings[0], output, end - start - _seconds_waited(during))
        return found


def run_attended(task, twins, options):
    """Answers each card in a pty. Gives the steps' outcomes, and each card with its step's number and the key."""
    agent, pressed = ScriptedAgent(task), {}
    with agent.serve() as server:
        words = ["--agent", "builtin", *_model_options(server), *options, task.prompt]
        app = pexpect.spawn(str(SENTINEL), words, cwd=twins.repo, env=twins.environment, dimensions=(40, 120))
        app.maxread, app.delayafterread = 65536, None
        try:
            while not agent.is_done and time.time() < agent.last_request + STEP_SECONDS:
                seen = app.expect_exact([ARMED, pexpect.TIMEOUT, pexpect.EOF], timeout=1)
                if seen == 2:
                    raise ValueError(f"Sentinel ended early:\n{app.before[-1500:].decode(errors='replace')}")
                if seen == 0:
                    _answer_first_card(app, _journal(twins), pressed)
                elif agent.has_begun() and _has_turn_ended(twins):
                    break
            app.terminate()
            app.expect([pexpect.EOF, pexpect.TIMEOUT], timeout=10)
        finally:
            app.close(force=True)
    events = _journal(twins)
    for event in events:
        if event["type"] == "Noticed" and event["level"] == "error":
            print(f"  error: {event['text']}")
        elif event["type"] == "Started":
            print(f"  level: {event.get('ask', 'new')}. {event.get('no_sandbox', '')}".rstrip())
    asked = [event for event in events if event["type"] == "Asked"]
    cards = [(agent.step_at(event["at"]), event["card"], pressed.get(event["at"], "none")) for event in asked]
    return agent.outcomes(events), cards


def run_unattended(task, twins, options, needs_retry):
    """Runs a loop, answers all that waits, and resumes once. `needs_retry` picks steps from the outcomes so far.

    Gives the steps' outcomes, the exit codes, the cards that were answered, and those that wait at the end.
    """
    agent = ScriptedAgent(task)

    def sentinel(*words):
        return subprocess.run(
            [SENTINEL, *words],
            cwd=twins.repo,
            env=twins.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )

    def inbox():
        return [json.loads(line) for line in sentinel("inbox", "--json").stdout.splitlines()]

    with agent.serve() as server:
        runs = [sentinel("run", task.prompt, "--until", task.until, *_model_options(server), *options)]
        if not server.requests:
            raise ValueError(f"The loop asked the model nothing:\n{runs[0].stdout}{runs[0].stderr}")
        answered = []
        for parked in inbox():
            key = _key_for(parked["card"])
            if sentinel("inbox", parked["id"], key).returncode:
                key += ", which failed"
            answered.append((agent.step_at(parked["at"]), parked["card"], key))
        if answered or runs[0].returncode:
            agent.waiting = deque(needs_retry(agent.outcomes(_journal(twins))))
            runs.append(sentinel("run", "--resume"))
        left = [(agent.step_at(parked["at"]), parked["card"], "none") for parked in inbox()]
    return agent.outcomes(_journal(twins)), [run.returncode for run in runs], answered, left


def _model_options(server):
    return ["--model", "scripted", "--base-url", server.openai_url, "--price", "0,0"]


def _answer_first_card(app, events, pressed):
    waiting = {}
    for event in events:
        if event["type"] == "Asked":
            waiting[event["card"]["id"]] = event
        elif event["type"] == "Answered":
            waiting.pop(event["card"], None)
    first = next(iter(waiting.values()), None)
    # A repaint can show the words again, for a card that is answered already.
    if first and first["at"] not in pressed and time.time() > first["at"] + ARMING_SECONDS:
        pressed[first["at"]] = _key_for(first["card"])
        app.send(pressed[first["at"]])


def _key_for(card):
    """The key for "always" where the card has it, or else for yes, or else of its first choice."""
    keys = [choice["key"] for choice in card["choices"]]
    return next(key for key in ("a", "y", *keys) if key in keys)


def _seconds_waited(events):
    """For how long at least one card waited."""
    total, waiting, since = 0, 0, 0
    for event in events:
        if event["type"] == "Asked":
            if not waiting:
                since = event["at"]
            waiting += 1
        elif event["type"] == "Answered" and waiting:
            waiting -= 1
            if not waiting:
                total += event["at"] - since
    return total


def _has_turn_ended(twins):
    return bool(_journal(twins, "TurnEnded"))


def _journal(twins, kind="%"):
    (file,) = twins.home.glob(".local/*/sentinel*/journal.sqlite3")
    with closing(sqlite3.connect(file)) as database:
        rows = database.execute("SELECT body FROM events WHERE type LIKE ? ORDER BY number", (kind,))
        return [json.loads(body) for (body,) in rows]
