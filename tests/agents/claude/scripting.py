"""Scripted replies in Claude Code's own tools."""

import asyncio

from sentinel_tui.agents.claude.launch import bundled_program
from sentinel_tui.agents.script import Call, Reply
from sentinel_tui.journal.events import Noticed, TurnEnded
from sentinel_tui.spend.usage import Usage
from tests.support.model_server import replies
from tests.support.waiting import alive, children_with, outer_pid, wait_until

USAGE = Usage(input=101, output=53, cache_read=1009, cache_write=211, cache_write_1h=17, reasoning=7)
DONE = Reply("Done.", usage=USAGE)
SUBTASK = "the delegated task"


def use(tool, **arguments):
    return Reply(calls=(Call(tool, arguments),), usage=USAGE)


def bash(command, **arguments):
    return use("Bash", command=command, **arguments)


def delegate(prompt=SUBTASK, **arguments):
    return use("Agent", description="Helper", prompt=prompt, subagent_type="general-purpose", **arguments)


def team(main, helper):
    """One list of replies for the main agent and one for its sub-agent."""
    scripts = replies(*main, then=DONE), replies(*helper, then=DONE)
    return lambda request: scripts[SUBTASK in request.messages[0].text](request)


def sent(server, index=-1):
    return server.requests[index].raw.decode()


def endings(driver):
    return [event.ending for event in driver.of(TurnEnded)]


def notices(driver, level):
    return "\n".join(event.text for event in driver.of(Noticed) if event.level == level)


def cli_processes():
    return children_with(str(bundled_program()))


def cli_process():
    """The agent's own, which is older than a preflight's."""
    return cli_processes()[0]


async def pid_in(path):
    """Waits for a command to write its process id."""
    pid = await asyncio.to_thread(wait_until, lambda: path.exists() and path.read_text().strip())
    return outer_pid(int(pid), path.parent)


async def gone(pid):
    await asyncio.to_thread(wait_until, lambda: not alive(pid))
