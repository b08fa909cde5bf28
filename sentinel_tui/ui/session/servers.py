"""Shows the ports of the servers that the agent has started, and opens one in the person's browser."""

import asyncio

from textual.widgets import Static

from sentinel_tui.errors import SessionError
from sentinel_tui.journal.events import Backgrounded, Decided, Event
from sentinel_tui.policy.calls import MCP_SERVER
from sentinel_tui.sandbox.network.connection import Server
from sentinel_tui.sandbox.sandbox import Sandbox
from sentinel_tui.ui.keys import action_hints
from sentinel_tui.ui.palette import palette_of
from sentinel_tui.ui.text import count, line


class ServerLine(Static):
    """A line above the composer, for as long as a server listens in the sandbox or a command runs on."""

    DEFAULT_CSS = "ServerLine { height: 1; padding: 0 1; text-wrap: nowrap; text-overflow: ellipsis; }"

    def __init__(self, sandbox: Sandbox) -> None:
        super().__init__()
        self._sandbox = sandbox
        self._ports: list[int] = []
        """The key opens the first: the newest, or the lowest of several that came together."""
        self._in_background: set[str] = set()
        self._mcp_servers: set[str] = set()
        """They run all session long, so they are not worth a row."""
        self.display = False
        sandbox.on_servers = self.show

    def show(self, servers: frozenset[Server]) -> None:
        ports = {server.port for server in servers}
        self._ports = sorted(ports.difference(self._ports)) + [port for port in self._ports if port in ports]
        self._draw()

    def hear(self, event: Event) -> None:
        if isinstance(event, Decided) and event.tool == MCP_SERVER:
            self._mcp_servers.add(event.call)
        elif isinstance(event, Backgrounded) and event.call not in self._mcp_servers:
            if event.ended:
                self._in_background.discard(event.call)
            else:
                self._in_background.add(event.call)
            self._draw()

    def _draw(self) -> None:
        self.display = bool(self._ports or self._in_background)
        if not (self.display and self.is_attached):
            return
        if not self._ports:
            words = f"● {count(len(self._in_background), 'command')} in the background · /ps shows or stops one"
            self.update(line(words, palette_of(self).muted))
            return
        first, *others = self._ports
        warning = ", where the page is no longer contained"
        if others:
            warning = f", uncontained · /open {', '.join(map(str, others))}"
        hint = action_hints(self, ("open_server", f"opens port {first} in your browser"))
        self.update(hint + line(warning, palette_of(self).muted))

    async def open(self, port: str) -> str:
        """Opens that port, or with '' the one that the line offers. Returns what to tell the person."""
        import webbrowser

        chosen = next((each for each in self._ports if port in ("", str(each))), None)
        if chosen is None:
            raise SessionError(f"No server of the agent's listens on {port or 'any port'}.")
        try:
            address = f"http://localhost:{await self._sandbox.publish_port(chosen)}/"
        except OSError as error:
            raise SessionError(f"Port {chosen} was not opened: {error}.") from error
        await asyncio.to_thread(webbrowser.open, address)
        return (
            f"Port {chosen} is open at {address} until its server stops."
            " In your browser the page is no longer contained: its scripts can reach the network."
        )
