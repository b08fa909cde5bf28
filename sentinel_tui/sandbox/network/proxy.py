"""Serves one client of the HTTP proxy. It decides nothing: each request is put to `reach`."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from contextlib import closing, suppress
from typing import NamedTuple
from urllib.parse import urlsplit

import h11

from sentinel_tui.sandbox.network.addresses import Refused, valid_host
from sentinel_tui.sandbox.network.connection import host_target
from sentinel_tui.sandbox.network.streams import CHUNK, Stream, join
from sentinel_tui.sandbox.network.upstream import Upstream
from sentinel_tui.sandbox.network.uv_logins import Logins

MAX_HEAD_BYTES = 1 << 16
_FOR_ONE_HOP = {b"connection", b"keep-alive", b"proxy-connection", b"proxy-authorization", b"te", b"upgrade", b"host"}
_ESTABLISHED = h11.Response(status_code=200, reason="Connection established", headers=[])
_Headers = list[tuple[bytes, bytes]]


class Target(NamedTuple):
    host: str
    port: int
    is_tunnel: bool


class Route(NamedTuple):
    stream: Stream
    through: Upstream | None = None
    """The proxy at the stream's other end, where it is not the target itself."""
    logins: Logins = Logins()
    """For this target, where the client is uv itself."""


Reach = Callable[[Target], Awaitable[Route]]
"""Raises Refused, or OSError."""


class _Peer:
    """One end of an HTTP connection."""

    def __init__(self, stream: Stream, role: type[h11.CLIENT] | type[h11.SERVER]) -> None:
        self.stream = stream
        self.http = h11.Connection(role, max_incomplete_event_size=MAX_HEAD_BYTES)

    async def receive(self) -> object:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            self.http.receive_data(await self.stream.reader.read(CHUNK))
        return event

    async def send(self, event: h11.Event) -> None:
        await self.stream.send(self.http.send(event) or b"")


async def serve_client(stream: Stream, reach: Reach) -> None:
    client = _Peer(stream, h11.SERVER)
    with closing(stream), suppress(OSError, h11.ProtocolError):
        while await _serve_request(client, reach):
            client.http.start_next_cycle()


async def _serve_request(client: _Peer, reach: Reach) -> bool:
    """Returns whether another may follow on this connection."""
    try:
        request = await client.receive()
        if not isinstance(request, h11.Request):
            return False
        target = _target_of(request)
    except (h11.RemoteProtocolError, ValueError):
        await _fail(client, 400, "Bad request to Sentinel", "Sentinel's proxy could not read the request or its host.")
        return False
    named = host_target(target.host, target.port)
    try:
        route = await reach(target)
        with closing(route.stream):
            if target.is_tunnel and route.logins.indexes:
                await _tunnel_with_login(client, target, route)
            elif target.is_tunnel:
                await _tunnel(client, route.stream)
            else:
                await _forward(client, request, route)
    except Refused as refusal:
        await _fail(client, 403, f"Sentinel refused {named}", f"Sentinel refused the connection to {named}. {refusal}")
    except (OSError, h11.ProtocolError) as error:
        why = str(error) or "it did not answer"
        await _fail(client, 502, f"Sentinel could not reach {named}", f"Sentinel could not reach {named}: {why}")
    return client.http.our_state is h11.DONE and client.http.their_state is h11.DONE


def _target_of(request: h11.Request) -> Target:
    """Raises ValueError."""
    text, is_tunnel = request.target.decode("ascii"), request.method == b"CONNECT"
    url = urlsplit(f"//{text}" if is_tunnel else text)
    port = url.port
    if is_tunnel:
        is_valid = url.netloc == text and "@" not in text
    else:
        is_valid = url.scheme == "http"
        port = 80 if port is None else port
    # Two lengths could make the next server see a second request where this proxy sees a body.
    has_two_lengths = {b"content-length", b"transfer-encoding"} <= {name for name, _ in request.headers}
    if not is_valid or not port or has_two_lengths:
        raise ValueError("that is no request for a proxy")
    return Target(valid_host(url.hostname or ""), port, is_tunnel)


async def _fail(client: _Peer, status: int, reason: str, text: str) -> None:
    """Many clients show only the reason."""
    if client.http.our_state not in (h11.IDLE, h11.SEND_RESPONSE):
        return
    body = f"{text.strip()}\n".encode(errors="replace")
    headers = [
        ("Content-Type", "text/plain; charset=utf-8"),
        ("Content-Length", str(len(body))),
        ("Connection", "close"),
    ]
    await client.send(h11.Response(status_code=status, reason=reason, headers=headers))
    await client.send(h11.Data(body))
    await client.send(h11.EndOfMessage())


async def _tunnel(client: _Peer, far: Stream) -> None:
    await client.send(_ESTABLISHED)
    await far.send(client.http.trailing_data[0])
    await join(client.stream, far)


async def _tunnel_with_login(client: _Peer, target: Target, route: Route) -> None:
    """Serves one request. The login leaves only once the index has shown a certificate that the person trusts."""
    tls = route.logins.tls
    assert tls
    await route.stream.writer.start_tls(tls.to_index, server_hostname=target.host)
    await client.send(_ESTABLISHED)
    await client.stream.writer.start_tls(tls.to_uv)
    inner = _Peer(client.stream, h11.SERVER)
    request = await inner.receive()
    if isinstance(request, h11.Request) and request.target.startswith(b"/") and request.target.isascii():
        host = host_target(target.host, None if target.port == 443 else target.port)
        url = f"https://{host}{request.target.decode()}"
        await _forward(inner, h11.Request(method=request.method, target=url, headers=request.headers), route)


async def _forward(client: _Peer, request: h11.Request, route: Route) -> None:
    """The `Host` header is made from the address that was checked, so it cannot name another site on that server."""
    url = urlsplit(request.target.decode("ascii"))
    host = url.netloc.rpartition("@")[2]
    path = url._replace(scheme="", netloc="", path="", fragment="").geturl()
    path = (url.path or "/") + path
    headers = [(b"Host", host.encode()), *_passed_on(request.headers.raw_items()), (b"Connection", b"close")]
    if route.logins.indexes and request.method in (b"GET", b"HEAD"):
        headers = [header for header in headers if header[0].lower() != b"authorization"]
        headers.append((b"Authorization", route.logins.authorization(url.path)))
    if route.through:
        path = f"http://{host}{path}"
        headers += route.through.login_headers()
    server = _Peer(route.stream, h11.CLIENT)
    await server.send(h11.Request(method=request.method, target=path, headers=headers))
    # A server may answer before it has the whole body.
    upload = asyncio.create_task(_upload(client, server))
    try:
        while isinstance(response := await server.receive(), h11.InformationalResponse):
            await client.send(h11.InformationalResponse(status_code=response.status_code, headers=[]))
        if not isinstance(response, h11.Response):
            raise ConnectionResetError("it closed the connection")
        headers = _passed_on(response.headers.raw_items())
        if url.scheme == "https":
            headers.append((b"Connection", b"close"))
        await client.send(h11.Response(status_code=response.status_code, reason=response.reason, headers=headers))
        await _copy_body(server, client)
    finally:
        upload.cancel()
        await asyncio.wait([upload])


async def _upload(client: _Peer, server: _Peer) -> None:
    try:
        await _copy_body(client, server)
    except (OSError, h11.ProtocolError):
        server.stream.close()


async def _copy_body(source: _Peer, target: _Peer) -> None:
    while isinstance(event := await source.receive(), h11.Data):
        await target.send(event)
    await target.send(h11.EndOfMessage())


def _passed_on(headers: Iterable[tuple[bytes, bytes]]) -> _Headers:
    return [(name, value) for name, value in headers if name.lower() not in _FOR_ONE_HOP]
