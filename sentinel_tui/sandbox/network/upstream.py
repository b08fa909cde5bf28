"""The person's own proxy, which Sentinel's proxy goes through. Its password stays on the host."""

import asyncio
import struct
from base64 import b64encode
from collections.abc import Mapping
from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.parse import unquote_to_bytes, urlsplit

from sentinel_tui.sandbox.network.connection import host_target
from sentinel_tui.sandbox.network.streams import DIAL_SECONDS, Stream

_PORTS = {"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}
_NO_LOGIN, _PASSWORD_LOGIN = b"\5\0", b"\5\2"


class Upstream:
    """Each failure is an OSError, whose text never holds the password."""

    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url if "://" in url else f"http://{url}")
            self._port = parts.port or _PORTS[parts.scheme]
        except (ValueError, KeyError):
            parts = urlsplit("")
        if not parts.hostname or parts.scheme not in _PORTS:
            raise OSError("your proxy variable is not an http, https or socks5 address")
        self._host, self._scheme = parts.hostname, parts.scheme
        self._user, self._password = unquote_to_bytes(parts.username or ""), unquote_to_bytes(parts.password or "")
        self.speaks_http = parts.scheme.startswith("http")

    def login_headers(self) -> list[tuple[bytes, bytes]]:
        if not self._user:
            return []
        return [(b"Proxy-Authorization", b"Basic " + b64encode(self._user + b":" + self._password))]

    async def open(self) -> Stream:
        opening = asyncio.open_connection(self._host, self._port, ssl=self._scheme == "https")
        return Stream(*await asyncio.wait_for(opening, DIAL_SECONDS))

    async def tunnel(self, host: str, port: int) -> Stream:
        stream = await self.open()
        ask = self._ask_by_http if self.speaks_http else self._ask_by_socks
        try:
            await asyncio.wait_for(ask(stream, host, port), 2 * DIAL_SECONDS)
        except (EOFError, ValueError, asyncio.LimitOverrunError):
            stream.close()
            raise OSError("your proxy gave no valid answer") from None
        except BaseException:
            stream.close()
            raise
        return stream

    async def _ask_by_http(self, stream: Stream, host: str, port: int) -> None:
        target = host_target(host, port).encode()
        headers = b"".join(b"%b: %b\r\n" % header for header in [(b"Host", target), *self.login_headers()])
        await stream.send(b"CONNECT %b HTTP/1.1\r\n%b\r\n" % (target, headers))
        status = int((await stream.reader.readuntil(b"\r\n\r\n"))[9:12])
        if status // 100 != 2:
            raise OSError(f"your proxy answered {status}")

    async def _ask_by_socks(self, stream: Stream, host: str, port: int) -> None:
        read = stream.reader.readexactly
        await stream.send(b"\5\2\0\2" if self._user else b"\5\1\0")
        method = await read(2)
        if method == _PASSWORD_LOGIN:
            await stream.send(b"\1" + _counted(self._user) + _counted(self._password))
            is_accepted = (await read(2))[1] == 0
        else:
            is_accepted = method == _NO_LOGIN
        if not is_accepted:
            raise OSError("your proxy refused the login")
        await stream.send(b"\5\1\0\3" + _counted(host.encode()) + struct.pack("!H", port))
        _, status, _, kind = await read(4)
        if status:
            raise OSError(f"your proxy answered with SOCKS error {status}")
        address_size = {1: 4, 4: 16}.get(kind) or (await read(1))[0]
        await read(address_size + 2)


def _counted(data: bytes) -> bytes:
    return bytes([len(data)]) + data


def upstream_for(environment: Mapping[str, str], scheme: str, host: str, port: int) -> Upstream | None:
    """The proxy that the person's variables name for this connection."""

    def setting(name: str) -> str:
        return environment.get(name) or environment.get(name.upper(), "")

    url = setting(f"{scheme}_proxy") or setting("all_proxy")
    exceptions = setting("no_proxy").lower().replace(",", " ").split()
    if not url or any(_covers(entry, host, port) for entry in exceptions):
        return None
    return Upstream(url)


def _covers(entry: str, host: str, port: int) -> bool:
    with suppress(ValueError):
        return ip_address(host) in ip_network(entry, strict=False)
    name = entry.removesuffix(f":{port}").lstrip("*.").strip("[]")
    return entry == "*" or host == name or host.endswith(f".{name}")
