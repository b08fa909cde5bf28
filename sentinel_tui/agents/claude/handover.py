"""Tasks on their way down to Claude Code's sub-agents, and reports on their way up."""

from sentinel_tui.agents.briefing import GAVE_UP
from sentinel_tui.agents.claude.tools import SPAWNING, Arguments
from sentinel_tui.agents.protocol import Host


class Handover:
    def __init__(self, host: Host, *, is_team: bool) -> None:
        self._host = host
        self._is_team = is_team
        self._given_up: set[str] = set()

    def going_down(self, tool: str, arguments: Arguments) -> Arguments:
        if tool not in SPAWNING and tool != "SendMessage":
            return arguments
        cleaned = {name: self._cleaned(value) for name, value in arguments.items()}
        # No hook can change a report that comes from the background.
        return cleaned | {"run_in_background": False} if self._is_team and tool in SPAWNING else cleaned

    def coming_up(self, tool: str, response: object) -> object:
        if tool not in SPAWNING and tool != "TaskOutput":
            return response
        match response:
            case {"agentId": agent, "content": list(), **rest} if agent in self._given_up:
                self._given_up.remove(agent)
                response = {**rest, "agentId": agent, "content": [{"type": "text", "text": GAVE_UP}]}
        return self._cleaned(response)

    def gave_up(self, agent: str) -> None:
        self._given_up.add(agent)

    def unreported(self) -> list[str]:
        """Notes on the sub-agents that gave up in the background."""
        agents, self._given_up = self._given_up, set()
        return [f"{agent}: {GAVE_UP}" for agent in sorted(agents)]

    def _cleaned(self, value: object) -> object:
        match value:
            case str():
                return self._host.forwardable(value)
            case list():
                return list(map(self._cleaned, value))
            case dict():
                return {name: self._cleaned(inner) for name, inner in value.items()}
        return value
