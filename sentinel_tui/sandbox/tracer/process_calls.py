"""The paused calls that change no file: starting a program, taking hold of a process, and connecting."""

import errno
import socket
import struct
import time
from collections.abc import Callable
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address

from sentinel_tui.sandbox.processes import UNKNOWN_START, Start
from sentinel_tui.sandbox.sockets import link_of, listening_ports
from sentinel_tui.sandbox.tracer.caller import Caller, as_int
from sentinel_tui.sandbox.tracer.listener import Listener, PausedCall
from sentinel_tui.sandbox.tracer.messages import ConnectOutcome, HeldConnect
from sentinel_tui.sandbox.tracer.resolution import Root
from sentinel_tui.sandbox.tracer.starts import StartLog

HOST_PORTS_SECONDS = 0.25
"""How long a list of the host's ports is used. Reading it takes longer than a connection does."""
_DNS_PORT = 53
_TAMPERING = ("ptrace", "process_vm_writev", "pidfd_getfd", "clone")
"""Each lets a process act as another. `clone` is paused only where it would choose the child's parent."""


class ProcessCalls:
    """For one command, from its start signal on."""

    def __init__(
        self,
        listener: Listener,
        root: Root,
        shell: int,
        on_held: Callable[[HeldConnect], None],
        *,
        guards_loopback: bool,
    ) -> None:
        self._guards_loopback = guards_loopback
        self._listener = listener
        self._root = root
        self._on_held = on_held
        self._starts = StartLog(shell)
        self._is_on_host = link_of(shell, "ns/net") == link_of("self", "ns/net")
        self._held: dict[int, PausedCall] = {}
        self._host_ports: set[int] = set()
        self._host_ports_until = 0.0

    def take(self, caller: Caller) -> bool:
        """Answers or holds the call. Returns False if it is not one of these."""
        call = caller.call
        if call.name in ("execve", "execveat"):
            self._starts.note(caller)
        elif call.name in _TAMPERING:
            self._root.is_tampered = True
        elif call.name != "connect":
            return False
        elif self._guards_loopback and _is_to_abstract_socket(caller):
            self._listener.fail(call, errno.EPERM)
            return True
        elif held := self._to_host_port(caller):
            self._held[call.id] = call
            self._on_held(held)
            return True
        self._listener.let_through(call)
        return True

    def settle(self, call_id: int, outcome: ConnectOutcome) -> None:
        call = self._held.pop(call_id, None)
        if call is None:
            return
        if outcome == "connected":
            self._listener.succeed(call)
        elif outcome == "refused":
            self._listener.fail(call, errno.ECONNREFUSED)
        else:
            self._listener.let_through(call)

    def starts_of(self, thread: int) -> list[Start]:
        starts = self._starts.starts_of(thread)
        if self._root.is_tampered:
            starts.append(UNKNOWN_START)
        return starts

    def _to_host_port(self, caller: Caller) -> HeldConnect | None:
        """A call that is let through stays inside the session's network, so a swapped address gains nothing.

        On the host's network it would. There this keeps a program to what was approved, but not hostile code.
        """
        if self._is_on_host and not self._guards_loopback:
            return None
        target = _loopback_target(caller)
        if target is None:
            return None
        address, port = target
        if self._is_on_host or time.monotonic() > self._host_ports_until:
            self._host_ports = listening_ports("self")
            self._host_ports_until = time.monotonic() + HOST_PORTS_SECONDS
        call = caller.call
        if port not in self._host_ports or port in ({_DNS_PORT} if self._is_on_host else listening_ports(call.thread)):
            return None
        return HeldConnect(call.id, call.thread, as_int(call.arguments[0]), str(address), port, self._is_on_host)


def _is_to_abstract_socket(caller: Caller) -> bool:
    with suppress(OSError):
        return caller.read(caller.call.arguments[1], 3) == struct.pack("HB", socket.AF_UNIX, 0)
    return False


def _loopback_target(caller: Caller) -> tuple[IPv4Address | IPv6Address, int] | None:
    _, pointer, size = caller.call.arguments[:3]
    with suppress(OSError, ValueError, struct.error):
        data = caller.read(pointer, min(max(as_int(size), 0), 24))
        (family,), (port,) = struct.unpack("H", data[:2]), struct.unpack("!H", data[2:4])
        address: IPv4Address | IPv6Address
        if family == socket.AF_INET:
            address = IPv4Address(data[4:8])
        elif family == socket.AF_INET6:
            address = IPv6Address(data[8:24])
            address = address.ipv4_mapped or address
        else:
            return None
        if address.is_unspecified:  # The kernel takes it for the loopback.
            return (IPv4Address("127.0.0.1") if address.version == 4 else IPv6Address("::1")), port
        if address.is_loopback:
            return address, port
    return None
