"""Serves the shim: finds out who calls, has the host approved, and runs the real program."""

import asyncio
import os
import socket
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import msgspec

from sentinel_tui.repo.paths import Locations, within
from sentinel_tui.sandbox.broker import credentials, signing, ssh
from sentinel_tui.sandbox.broker.entrance import Entrance, before_shim, variables_for_git
from sentinel_tui.sandbox.broker.host import Host
from sentinel_tui.sandbox.broker.messages import ENCODING, Refused, Reply, Request
from sentinel_tui.sandbox.git_support import GitSupport
from sentinel_tui.sandbox.lineage import Lineage
from sentinel_tui.sandbox.mount_table import MountTable
from sentinel_tui.sandbox.network import addresses
from sentinel_tui.sandbox.network.connection import Connection, ConnectionCallback
from sentinel_tui.sandbox.network.streams import Tasks
from sentinel_tui.sandbox.profile import Program, SandboxProfile
from sentinel_tui.sandbox.sockets import peer_of

MAX_REQUEST_BYTES = 1 << 24
_SERVED = ("git", "git-lfs", "gh")
"""The named programs whose git is served."""
_FAILED = 255


class _Command(NamedTuple):
    host: Host
    has_network: bool
    """It was given the whole network, so no host needs approving."""
    stand_in: str


class _Caller(NamedTuple):
    mark: str
    program: Program
    command: _Command


def runs_git(profile: SandboxProfile) -> bool:
    return any(map(_is_served, profile.programs))


def _is_served(program: Program) -> bool:
    return os.path.basename(program.words[0]) in _SERVED


def _may_push(program: Program) -> bool:
    name, *words = program.words
    if words[:1] == ["lfs"]:
        words = words[1:]
    return os.path.basename(name) == "gh" or words[:1] in (["push"], ["lock"], ["unlock"])


class Broker:
    """One session's. `begin` and `end` run on the sandbox's worker thread, and the rest on the event loop."""

    def __init__(
        self,
        *,
        locations: Locations,
        environment: Mapping[str, str],
        folder: Path,
        inside: str,
        git: GitSupport,
        lineage: Lineage,
    ) -> None:
        """`folder` is the session's own, which no command can see. Commands find its `broker` folder at `inside`."""
        self.on_connection: ConnectionCallback | None = None
        self._locations = locations
        self._environment = environment
        self._folder = folder
        self._inside = inside
        self._git = git
        self._lineage = lineage
        self._entrance: Entrance | None = None
        self._commands: dict[str, _Command] = {}
        self._is_listening = False
        self._tasks = Tasks()

    def begin(
        self, mark: str, profile: SandboxProfile, mounts: MountTable, variables: Mapping[str, str]
    ) -> dict[str, str]:
        """For a command that `runs_git`. Returns what to add to its `variables`."""
        self._entrance = self._entrance or Entrance(self._folder / "broker", self._inside)
        mounts.shared[self._inside] = str(self._folder / "broker")
        host = Host(
            root=self._locations.root,
            home=self._locations.home,
            environment=self._environment,
            settings=self._git.settings(),
            is_trusted=self._is_trusted_by(mounts),
        )
        self._commands[mark] = _Command(host, profile.network, mounts.stand_in)
        return variables_for_git(variables, host, self._inside)

    def end(self, mark: str) -> None:
        self._commands.pop(mark, None)

    def listen(self) -> None:
        """Call it after `begin`."""
        if self._entrance and not self._is_listening:
            self._is_listening = True
            self._tasks.start(self._accept(self._entrance.listener))

    async def close(self) -> None:
        """Also ends the programs that it runs."""
        await self._tasks.close()
        entrance, self._entrance = self._entrance, None
        if entrance:
            entrance.close()

    def _is_trusted_by(self, mounts: MountTable) -> Callable[[str], bool]:
        writable = (self._locations.root, *self._locations.temp)
        return lambda path: not any(within(path, top) for top in writable) and mounts.access(path) != "write"

    async def _accept(self, listener: socket.socket) -> None:
        while True:
            line, _ = await asyncio.get_running_loop().sock_accept(listener)
            self._tasks.start(self._serve(line))

    async def _serve(self, line: socket.socket) -> None:
        """The shim of a caller that is not served runs the program inside, where there are no keys."""
        with line, ExitStack() as opened, suppress(OSError, ValueError):
            await _readable(line)
            _, descriptors, _, _ = socket.recv_fds(line, 1, 3, getattr(socket, "MSG_CMSG_CLOEXEC", 0))
            for descriptor in descriptors:
                opened.callback(os.close, descriptor)
            caller = await asyncio.to_thread(self._caller, line)
            if caller is None or len(descriptors) != 3:
                return
            reader, writer = await asyncio.open_unix_connection(sock=line.dup(), limit=MAX_REQUEST_BYTES)
            opened.callback(writer.close)
            writer.write(b"y")
            request = await reader.readline()
            answering = asyncio.create_task(self._answer(request, caller, descriptors))
            leaving = asyncio.create_task(reader.read(1))
            try:
                await asyncio.wait((answering, leaving), return_when=asyncio.FIRST_COMPLETED)
            finally:
                answering.cancel()
                leaving.cancel()
                await asyncio.gather(answering, leaving, return_exceptions=True)
            if not answering.cancelled():
                writer.write(msgspec.json.encode(answering.result()) + b"\n")
                await writer.drain()

    def _caller(self, line: socket.socket) -> _Caller | None:
        """None unless the shim was started by the very git that a running command names."""
        origin = self._lineage.origin_of(peer_of(line), trim=partial(before_shim, self._inside))
        if not (origin and origin.program and _is_served(origin.program)) or origin.is_left_over:
            return None
        command = self._commands.get(origin.mark)
        return command and _Caller(origin.mark, origin.program, command)

    async def _answer(self, text: bytes, caller: _Caller, descriptors: Sequence[int]) -> Reply:
        try:
            request = msgspec.json.decode(text, type=Request)
            if request.kind == "ssh":
                return await self._run_ssh(request, caller, descriptors)
            if request.kind == "credential":
                return await self._find_login(request, caller)
            arguments = tuple(word.removeprefix(caller.command.stand_in) for word in request.arguments)
            request = msgspec.structs.replace(request, arguments=arguments)
            with TemporaryDirectory(dir=self._folder) as folder:
                return await signing.sign_or_verify(request, caller.command.host, Path(folder))
        except (Refused, addresses.Refused, OSError, ValueError, msgspec.DecodeError) as error:
            return Reply(_FAILED, errors=f"Sentinel: {error}\n".encode(errors="replace").decode(ENCODING))

    async def _run_ssh(self, request: Request, caller: _Caller, descriptors: Sequence[int]) -> Reply:
        call, host = ssh.checked_call(request.arguments), caller.command.host
        if call.changes_remote and not _may_push(caller.program):
            raise Refused("Only `git push` may change a remote.")
        await self._approve(caller, *await ssh.real_address(call, host))
        return await host.run_on(descriptors, ssh.command_line(call, host))

    async def _find_login(self, request: Request, caller: _Caller) -> Reply:
        """The person's stored logins are never changed from inside."""
        if request.arguments != ("get",):
            return Reply(0)
        login = credentials.checked_login(request.data)
        await self._approve(caller, login.host, login.port)
        return await credentials.fill(login, caller.command.host)

    async def _approve(self, caller: _Caller, name: str, port: int) -> None:
        if caller.command.has_network:
            return
        if self.on_connection is None:
            raise Refused(f"{name} may not be reached.")
        host = addresses.valid_host(name)
        connection = Connection(
            mark=caller.mark,
            program=caller.program,
            host=host,
            port=port,
            started_by=caller.program,
            process="git",
            is_local=addresses.is_local(host),
        )
        answer = await self.on_connection(connection)
        if not answer.is_allowed:
            raise Refused(answer.reason or f"{name} may not be reached.")
        # Behind a jump host or a proxy, many names can be looked up only there.
        with suppress(socket.gaierror):
            usable = await addresses.checked_addresses(host, port, answer.local_addresses)
            # ssh dials for itself, and could pick any of a name's addresses.
            if not connection.is_local and set(await addresses.resolve(host, port)) - set(usable):
                raise Refused(f"{host} leads to this machine, and no rule names that address and port.")


async def _readable(line: socket.socket) -> None:
    loop, is_ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(line, is_ready.set)
    try:
        await is_ready.wait()
    finally:
        loop.remove_reader(line)
