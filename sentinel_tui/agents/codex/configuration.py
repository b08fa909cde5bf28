"""What a Codex conversation is opened with: the person's own settings, and what Sentinel puts over them."""

import asyncio
from contextlib import suppress

from sentinel_tui.agents.child import Message
from sentinel_tui.agents.codex import settings
from sentinel_tui.agents.codex.hooks import Hooks
from sentinel_tui.agents.codex.link import Link, Refused
from sentinel_tui.agents.codex.repository_setup import server_overrides, without_repository_skills
from sentinel_tui.agents.codex.sandbox import OwnSandbox
from sentinel_tui.agents.protocol import Host, Setup
from sentinel_tui.agents.skills import instructions_and_skills
from sentinel_tui.agents.system_prompt import SUPERVISION


class Configuration:
    """Read from a running Codex."""

    def __init__(self, setup: Setup, host: Host, hooks: Hooks) -> None:
        self._setup = setup
        self._host = host
        self._hooks = hooks
        self.own: Message = {}
        """The person's settings."""
        self._thread_config: Message = {}

    async def load(self, link: Link) -> None:
        """Also tells the hooks what they need: the search path, who pays, and which sandbox runs commands."""
        setup = self._setup
        self.own = (await link.request("config/read"))["config"]
        hooks = await link.request("hooks/list", cwds=[str(setup.cwd)])
        self._thread_config = settings.thread_config(hooks, self.own, setup.environment)
        self._hooks.relay.search_path = settings.search_path(self.own, setup.environment)
        servers = self._thread_config["mcp_servers"] = server_overrides(setup, self.own, self._hooks.relay)
        self._hooks.has_url_server = any("command" not in server for server in servers.values())
        skills = await link.request("skills/list", cwds=[str(setup.cwd)])
        self._thread_config["skills.config"] = without_repository_skills(skills, self.own)
        with suppress(Refused):
            if ((await link.request("account/read")).get("account") or {}).get("type") == "chatgpt":
                self._hooks.plan.note_subscription()
        if not await self._host.has_sandbox() and (mode := settings.sandbox_mode(self.own)):
            self._hooks.calls.own_sandbox = OwnSandbox(mode, self.own, setup)

    async def thread_options(self) -> Message:
        """For `thread/start` and `thread/resume`."""
        setup = self._setup
        # Codex does not read an untrusted repository's instructions itself.
        instructions = await asyncio.to_thread(instructions_and_skills, setup, "codex")
        briefing = [self.own.get("developer_instructions"), SUPERVISION]
        if self._hooks.calls.own_sandbox:
            briefing.append(self._hooks.calls.own_sandbox.briefing())
        return {
            **settings.SUPERVISED,
            "cwd": str(setup.cwd),
            "model": setup.model,
            # Each command is rewritten to enter a sandbox: Sentinel's, or else Codex's own.
            "sandbox": "danger-full-access",
            "config": self._thread_config,
            "developerInstructions": "\n\n".join(filter(None, (*briefing, instructions))),
        }
