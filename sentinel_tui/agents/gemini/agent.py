"""Gemini CLI as an Agent, held by an admin policy under which every tool asks."""

import asyncio
import json
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from sentinel_tui.agents.acp.agent import AcpAgent
from sentinel_tui.agents.acp.tools import output_text
from sentinel_tui.agents.catalog import AGENTS, PROVIDER_KEYS
from sentinel_tui.agents.child import Message
from sentinel_tui.agents.gemini.metering import Meter
from sentinel_tui.agents.gemini.tools import tool_call
from sentinel_tui.agents.instructions import instruction_text
from sentinel_tui.agents.protocol import AgentError, Host, Setup
from sentinel_tui.agents.unreported import Unreported
from sentinel_tui.policy.calls import MAIN, ToolCall

SYSTEM_FOLDER = Path("/Library/Application Support/GeminiCli" if sys.platform == "darwin" else "/etc/gemini-cli")
FROM_DOTENV = ("GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_LOCATION")
"""Unless they are set, even an untrusted repository's .env supplies these, and so chooses who gets the requests."""
LOG_SECONDS = 0.05
"""A command's result is logged just after it is announced."""


class GeminiAgent(AcpAgent):
    title = "Gemini CLI"

    def __init__(self, setup: Setup, host: Host) -> None:
        super().__init__(setup, host)
        self._folder = TemporaryDirectory(prefix="sentinel-")
        self._meter: Meter | None = None
        self._permitted: set[str] = set()
        self._unreported = Unreported(host, MAIN)
        self._ended: list[Message] = []
        """Commands whose exit status is still to be read."""

    def command(self) -> Sequence[str]:
        if any(SYSTEM_FOLDER.glob("policies/*.toml")):
            raise AgentError(
                f"Gemini CLI ignores Sentinel's policy while {SYSTEM_FOLDER}/policies holds one. Choose another agent."
            )
        policy = Path(__file__).with_name("policy.toml" if self.principal == MAIN else "no_tools.toml")
        model = ["--model", self.model] if self.model else []
        return [*self.setup.command, "--acp", "--approval-mode", "default", "--admin-policy", str(policy), *model]

    def environment(self) -> Mapping[str, str]:
        given, cwd = dict(self.setup.environment), self.setup.cwd
        if any((folder / ".env").exists() for folder in (cwd, *cwd.parents) if folder.is_relative_to(self.setup.root)):
            given = dict.fromkeys(FROM_DOTENV, "") | given
        if self.system:
            path = Path(self._folder.name, "system.md")
            path.write_text(self.system, encoding="utf-8")
            given["GEMINI_SYSTEM_MD"] = str(path)
        options, keys = given.get("NODE_OPTIONS", ""), [key for names in PROVIDER_KEYS.values() for key in names]
        return given | {
            "NODE_OPTIONS": f"{options} --import={Path(__file__).with_name('hide_keys.mjs').as_uri()}",
            "SENTINEL_GEMINI": json.dumps({"keys": keys, "options": options}),
            # A trusted repository's settings start programs unasked.
            "GEMINI_CLI_TRUST_WORKSPACE": "false",
            # In its own container it would not find the policy.
            "GEMINI_SANDBOX": "false",
            "GEMINI_CLI_NO_RELAUNCH": "true",
        }

    async def opened(self, about: Message, session: Message) -> None:
        warning = AGENTS["gemini"].outdated((about.get("agentInfo") or {}).get("version", ""))
        if warning and self.principal == MAIN:
            self.host.notify(warning)
        models = session.get("models") or {}
        self.model = self.model or models.get("currentModelId", "")
        if self.model.startswith("auto"):
            # Choosing a model for each prompt takes a request that is never reported.
            named = [each["modelId"] for each in models["availableModels"] if not each["modelId"].startswith("auto")]
            self.model = named[0]
            await self.link.request("session/set_model", {"sessionId": self.session_id, "modelId": self.model})
        environment = self.setup.environment
        home = Path(environment.get("GEMINI_CLI_HOME") or environment.get("HOME") or Path.home())
        self._meter = Meter(self.host, self.principal, self.model, home, self.session_id)

    def briefing(self) -> str:
        if self.principal != MAIN:
            return ""
        instructions = instruction_text(self.setup.root, self.setup.cwd, ("GEMINI.md",))
        return "\n\n".join(filter(None, (super().briefing(), instructions)))

    async def prompt(self, text: str, notes: Sequence[str] = ()) -> None:
        # Its own commands, such as /restore and /extensions, act without asking.
        is_command = text.lstrip("\ufeff").lstrip().startswith(("/", "$"))
        try:
            await super().prompt(f"The user writes: {text}" if is_command else text, notes)
        finally:
            self._settle()

    def translate(self, call_id: str, details: Message) -> ToolCall:
        return tool_call(call_id, details, str(self.setup.cwd))

    async def permit(self, details: Message) -> bool:
        self._settle()
        if is_allowed := await super().permit(details):
            self._permitted.add(details["toolCallId"])
        return is_allowed

    def tool_updated(self, details: Message) -> None:
        status = details.get("status")
        # An edit that cannot apply starts without asking, only to fail.
        is_edit = details["toolCallId"].startswith(("replace__", "write_file__"))
        has_acted = status == "completed" or (status == "in_progress" and not is_edit)
        if has_acted and details["toolCallId"] not in self._permitted:
            self.fail(
                AgentError(
                    f"Gemini CLI started `{details.get('title')}` without asking, so Sentinel ended it. "
                    "Check what changed, and that its version is one that Sentinel supports."
                )
            )
        if status == "failed" and not self.refusals and details["toolCallId"] not in self._permitted:
            why = output_text(details)[:300]
            self.host.notify(f"Gemini CLI did not run its own call `{details.get('title')}`: {why}")
        if status in ("completed", "failed"):
            self._permitted.discard(details["toolCallId"])
        if status == "completed" and details["toolCallId"].startswith("run_shell_command__"):
            self._ended.append(details)
            self._finish_commands(tries=20)
        else:
            super().tool_updated(details)

    def streamed(self, text: str) -> None:
        self._unreported.under_way(text)

    def usage_updated(self, update: Message) -> None:
        assert self._meter
        if not self._meter.is_settled:
            # The last request's calls failed before they could ask, which is where the budget is checked.
            self._meter.settle()
            self.within_turn(self.may_spend())
        self._meter.count(update["used"])
        self._unreported.reported(update["used"])

    async def turn_ended(self, response: Message) -> None:
        self._settle()
        self._unreported.turn_ended(self.model, is_cut_short=self.stopped)
        await super().turn_ended(response)

    async def close(self) -> None:
        try:
            await super().close()
        finally:
            self._folder.cleanup()

    def _finish_commands(self, tries: int = 0) -> None:
        while self._ended and self._meter:
            succeeded = self._meter.succeeded(self._ended[0]["toolCallId"])
            if succeeded is None and tries:
                asyncio.get_running_loop().call_later(LOG_SECONDS, self._finish_commands, tries - 1)
                return
            super().tool_updated(self._ended.pop(0) | ({"status": "failed"} if succeeded is False else {}))

    async def _settle_calls(self) -> None:
        self._finish_commands()
        await super()._settle_calls()

    def _settle(self) -> None:
        self._finish_commands()
        if self._meter:
            self._meter.settle()
