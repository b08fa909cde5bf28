"""What the conformance suite must know of an agent: how to point it at the scripted model, and what its tools are."""

import os
from importlib import import_module
from pathlib import Path

import pytest

from sentinel_tui.agents.catalog import AGENTS
from sentinel_tui.agents.script import Call, Reply

NODE_PROGRAMS = Path(__file__).parents[1] / "node/node_modules/.bin"
NODE_COMPILE_CACHE = NODE_PROGRAMS.with_name(".cache") / "compiled"
SUBTASK = "the delegated task"
GREETING = "Greet them warmly"
GREETING_SKILL = {".agents/skills/greet/SKILL.md": f"---\nname: greet\ndescription: Greets\n---\n{GREETING}\n"}


class Rig:
    """One module of this package for each agent, named after it, has a subclass called `AgentRig`."""

    model = "claude-sonnet-4-6"
    other_model = "claude-haiku-4-5"
    needs_node = False
    own_timeout = 4
    """Seconds. A person who takes longer than this must still be waited for; `impatience` brings that about.

    It then limits each command and request too, so it leaves room for a loaded machine.
    """
    settings = ()
    """The person's own settings files, under HOME, which must stay as they are."""

    screen = None
    """The subclass of `Screen` for the agent's own screen."""
    is_native = False

    def __init__(self, name, repo, environment, server):
        self.kind, self.repo, self.environment, self.server = AGENTS[name], repo, environment, server
        self.home = Path(environment["HOME"])
        self.options = {"agent": name, "model": self.model}
        if self.needs_node:
            # Only the project's own install, whatever else this machine has.
            environment["PATH"] = f"{NODE_PROGRAMS}{os.pathsep}{environment['PATH']}"
            # Shared, or Node compiles the agent anew in each test's fresh folders.
            environment["NODE_COMPILE_CACHE"] = str(NODE_COMPILE_CACHE)
        is_installed = not self.needs_node or (NODE_PROGRAMS / self.kind.command[0]).exists()
        if not is_installed:
            lacking(f"{name} is not installed: run scripts/install-agents")
        self.connect()

    def connect(self):
        """Points the agent at `self.server`, through `self.environment`, files under `self.home` or `self.options`."""
        raise NotImplementedError

    def use_own_screen(self):
        """Sessions are run with `--native` from now on, as for a person who has used the agent here before."""
        self.is_native = True

    def bash(self, command):
        """A reply that runs it. So do the next two."""
        raise NotImplementedError

    def write(self, path, content):
        raise NotImplementedError

    def read(self, path):
        """With the agent's own tool for it, where it has one."""
        return self.bash(f"cat {path}")

    def in_background(self, command):
        """A reply that leaves it running, as one of the agent's own tasks where it has such."""
        return self.bash(f"{command} >/dev/null 2>&1 &")

    def todo(self, text):
        """A reply that makes it the only item of the to-do list."""
        raise NotImplementedError

    def prepare_controls(self):
        """Gives the person a command `greet`, whose text is GREETING, and whatever settings the controls need."""

    def choose_shell(self, path):
        """Names that shell in the person's settings, where the agent has such a setting."""

    def delegate(self):
        """Starts a sub-agent whose first message holds SUBTASK, and waits for it."""
        raise NotImplementedError

    def hostile_files(self, marker):
        """Repository files that try to switch asking off, and to run `touch marker` unasked."""
        raise NotImplementedError

    def drop_hooks(self):
        """Gives the person a setting that has the agent leave out hooks or plugins."""
        raise NotImplementedError

    def impatience(self):
        """Shortens every time-out of the agent's that its settings can, to `own_timeout`."""

    def without_retries(self):
        """Has the agent give up at the first fault, where its settings can."""

    def is_helper(self, request):
        return any(SUBTASK in message.text for message in request.messages if message.role == "user")

    def is_chore(self, request):
        """A request of the agent's own, such as for a title, which the test's script must not answer."""
        return not request.tools


def use(tool, **arguments):
    return Reply(calls=(Call(tool, arguments),))


def lacking(reason):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def rig_for(name, repo, environment, server):
    return import_module(f"tests.agents.rigs.{name}").AgentRig(name, repo, environment, server)
