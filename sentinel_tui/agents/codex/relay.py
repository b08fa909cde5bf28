"""Carries Codex's hook calls and its commands' output to Sentinel, and the answers back."""

import asyncio
import json
import os
import secrets
import shlex
import shutil
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress

from sentinel_tui.agents.bash import RESET
from sentinel_tui.agents.child import MAX_LINE, Message
from sentinel_tui.agents.codex.output import filter_messages, filter_output
from sentinel_tui.agents.protocol import AgentError

TOKEN = "SENTINEL_HOOK_TOKEN"
MAX_WAIT = 2_000_000
"""Seconds. A person may take long to answer. The hook gives up a minute before Codex would give up on it."""
# This runs twice for every call, so it is bash with nothing but its built-in commands.
_CLIENT = (
    f"""{{ printf '%s%s\\0' "${{{TOKEN}-}}" "$(</dev/stdin)" >&3 && IFS= read -rt {MAX_WAIT - 60} answer <&3 """
    """&& [ -n "$answer" ] && printf %s "$answer"; } 3<>/dev/tcp/127.0.0.1/"""
)
_BLOCK = "{ echo 'Sentinel did not answer, so this did not run.' >&2; exit 2; }"
# Codex sends a model request however its hook ends, so only ending Codex holds it back.
_KILL_CODEX = '{ kill -s KILL "$PPID"; exit 2; }'
# Fetches a command with its ticket, and runs it. It writes to a pipe, so it never holds the connection itself.
_RUNNER = (
    """exec 3<>"/dev/tcp/127.0.0.1/$1" && printf %s "$2" >&3 && IFS= read -rd "" text <&3 || exit 126; """
    """exec 4> >(exec "$3" >&3 2>&3); "$3" <&3 & printer=$!; """
    """sentinel_leader=$$ BASH_ENV=$4 "$BASH" -c "$text" bash >&4 2>&4 3>&- 4>&-; """
    """code=$?; printf %s "$2" >&4; wait $printer; exit $code"""
)
# Runs an MCP server, whose messages go to Codex by way of Sentinel.
_SERVER_RUNNER = (
    """exec 3<>"/dev/tcp/127.0.0.1/$1" && printf %s "$2" >&3 || exit 126; """
    """"$3" <&3 & "${@:4}" 3>&- | "$3" >&3; printf '\\n%s\\n' "$2" >&3; wait"""
)


def system_program(name: str) -> str:
    # The system's own comes first, since a command may be able to write to a folder on PATH.
    path = shutil.which(name, path=os.defpath) or shutil.which(name)
    if not path:
        raise AgentError(f"Sentinel needs {name} to supervise Codex.", "Install it, then try again.")
    return path


class Relay:
    """Listens on a local port. A socket file in a temp folder could be replaced by a command, to answer instead."""

    def __init__(
        self, answer: Callable[[Message], Awaitable[Message]], redact: Callable[[str], str], token: str = ""
    ) -> None:
        self._answer = answer
        self._redact = redact
        self._port = 0
        self.search_path = ""
        """Goes before each command's PATH, which Codex's login shell may have reset."""
        self.commands: dict[str, str] = {}
        """The bash text that each ticket runs, once. It can be changed until then."""
        self._listeners: dict[str, Callable[[str], None]] = {}
        self._server: asyncio.Server | None = None
        self._waiting: set[asyncio.Task[None]] = set()
        self._lasting: set[asyncio.Task[None]] = set()
        """Connections of MCP servers and of commands, which outlive a stopped turn."""
        self.token = token or secrets.token_hex(16)
        self._server_ticket = secrets.token_hex(16)

    async def open(self) -> str:
        """Returns the shell text of a hook that blocks its tool call unless it is answered."""
        return f"{await self._listen()} || {_BLOCK}"

    async def open_for_requests(self) -> str:
        """Returns the shell text of a hook that kills Codex unless it is answered."""
        return f"{await self._listen()} || {_KILL_CODEX}"

    async def _listen(self) -> str:
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", 0, limit=MAX_LINE)
        self._port = self._server.sockets[0].getsockname()[1]
        client = f"{_CLIENT}{self._port}"
        in_bash = shlex.join([system_program("bash"), "-p", "-c", client])
        return f'if [ -n "${{BASH_VERSION-}}" ]; then {client}; else {in_bash}; fi'

    def hold(self, command: str, on_output: Callable[[str], None]) -> tuple[str, str]:
        """Returns a ticket, and text for any shell that runs the command in bash and blanks its output's secrets."""
        ticket = secrets.token_hex(16)
        self.commands[ticket] = command
        self._listeners[ticket] = on_output
        words = [system_program("bash"), "-p", "-c", _RUNNER, "bash", str(self._port), ticket, system_program("cat")]
        return ticket, f"exec {shlex.join([*words, str(RESET)])}"

    def release(self, ticket: str) -> None:
        """Withdraws a ticket that has not been used."""
        self.commands.pop(ticket, None)
        self._listeners.pop(ticket, None)

    def filtered_servers(self, servers: Message) -> Message:
        """Overrides that blank what each stdio MCP server sends, since Codex runs no hook for a call that failed."""
        runner = ["-p", "-c", _SERVER_RUNNER, "bash", str(self._port), self._server_ticket, system_program("cat")]
        return {
            name: {"command": system_program("bash"), "args": [*runner, server["command"], *(server.get("args") or ())]}
            for name, server in servers.items()
            if server.get("command")
        }

    async def drop_waiting(self) -> None:
        for task in self._waiting:
            task.cancel()
        await asyncio.gather(*self._waiting, return_exceptions=True)

    async def close(self) -> None:
        if self._server:
            self._server.close()
        self._waiting |= self._lasting
        await self.drop_waiting()

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        task = asyncio.create_task(self._serve(reader, writer))
        self._waiting.add(task)
        task.add_done_callback(self._waiting.discard)
        task.add_done_callback(self._lasting.discard)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError, ValueError, EOFError, asyncio.LimitOverrunError):
            given = await reader.readexactly(len(self.token))
            if secrets.compare_digest(given, self.token.encode()):
                details = json.loads((await reader.readuntil(b"\0"))[:-1])
                writer.write(json.dumps(await self._answer(details)).encode() + b"\n")
            elif secrets.compare_digest(given, self._server_ticket.encode()):
                self._outlive_turn()
                await filter_messages(reader, writer, given, self._redact)
            elif (command := self.commands.pop(given.decode(), None)) is not None:
                self._outlive_turn()
                if self.search_path:
                    command = f'export PATH={shlex.quote(self.search_path)}"${{PATH:+:$PATH}}"; {command}'
                writer.write(os.fsencode(command) + b"\0")
                await filter_output(reader, writer, given, self._redact, self._listeners.pop(given.decode()))

    def _outlive_turn(self) -> None:
        task = asyncio.current_task()
        assert task
        self._waiting.discard(task)
        self._lasting.add(task)
