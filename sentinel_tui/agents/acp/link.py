"""JSON-RPC with an ACP agent's process."""

import re
from collections.abc import Awaitable, Callable

from acp.connection import Connection
from acp.exceptions import RequestError

from sentinel_tui.agents import turn_errors
from sentinel_tui.agents.child import Child, Message
from sentinel_tui.agents.protocol import AgentError

LOGIN_NEEDED = -32000
_OUTAGE = re.compile(r"rate.?limit|too many requests|overloaded|unavailable|timed out|cannot connect", re.IGNORECASE)
"""The protocol has no code for a provider's fault. Some agents give its HTTP status, and in others only words tell."""


class Link:
    """Messages stay dictionaries, since the library's models drop fields that agents send, such as `usage`."""

    def __init__(
        self,
        child: Child,
        on_update: Callable[[Message], None],
        on_permission: Callable[[Message], Awaitable[Message]],
        on_fault: Callable[[AgentError], None],
    ) -> None:
        self.title, self._child = child.title, child
        self._messages = child.messages()
        self._on_update, self._on_permission, self._on_fault = on_update, on_permission, on_fault
        self._fault: AgentError | None = None
        self._connection = Connection(self._handle, self)

    async def request(self, method: str, params: Message) -> Message:
        try:
            result = await self._connection.send_request(method, params)
        except ConnectionError as error:
            raise self._fault or turn_errors.closed(self.title) from error
        except RequestError as error:
            cause, status = f"{error} {error.data or ''}", error.code
            if status == LOGIN_NEEDED:
                status = 401
            is_outage = status < 0 and bool(_OUTAGE.search(cause))
            raise turn_errors.failed(self.title, cause, status=status, is_outage=is_outage) from error
        if not isinstance(result, dict):
            return {}
        return result

    def notify(self, method: str, params: Message) -> None:
        self._child.send({"jsonrpc": "2.0", "method": method, "params": params})

    async def disconnect(self) -> None:
        await self._connection.close()

    async def _handle(self, method: str, params: Message | None, is_notification: bool) -> Message | None:
        if is_notification:
            return None
        if method != "session/request_permission":
            raise RequestError.method_not_found(method)
        return await self._on_permission(params or {})

    # The rest is the library's Transport.

    async def send(self, message: Message) -> None:
        self._child.send(message)

    async def receive(self) -> Message | None:
        """Updates are read here, in order: the library would give each a task, which a later response can overtake."""
        try:
            while (message := await anext(self._messages)).get("method") == "session/update":
                self._on_update(message["params"])
        except Exception as error:
            self._fault = turn_errors.unreadable(self.title, error)
        else:
            return message
        self._on_fault(self._fault)
        return None

    async def close(self) -> None:
        """The process belongs to whoever started it."""
