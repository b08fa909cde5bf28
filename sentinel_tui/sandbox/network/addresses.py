"""Checks host names, and which addresses belong to this machine."""

import asyncio
import socket
from collections.abc import Collection
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.sandbox.network.connection import LOCALHOST, LOOPBACK_ADDRESSES, normal_host

MAX_NAME = 253
_NAME = lazy(r"([a-z0-9_][a-z0-9_-]{0,62}\.)*(?!(0x[0-9a-f]*|\d+)$)[a-z0-9_][a-z0-9_-]{0,62}")
"""A last label that is a number would make it another spelling of an address, such as `0x7f.1`."""
_LOCAL_NETWORKS = ("0.0.0.0/8", "::/96", "::ffff:0:0/96", "100.100.100.200/32", "fd00:ec2::254/128")
"""This network, IPv4 inside IPv6, and the clouds' metadata services that are not link-local."""


class Refused(Exception):
    """Says why a connection is not made."""


def as_address(host: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(host)
    except ValueError:
        return None


def valid_host(text: str) -> str:
    """The host's one spelling. Raises ValueError unless it is a plain name or address."""
    host = normal_host(text)
    address = as_address(host)
    if address and "%" not in host:
        return normal_host(str(address))
    if len(host) > MAX_NAME or not text.isascii() or not _NAME.fullmatch(host):
        raise ValueError("that is not a valid host name")
    return host


def is_local(host: str) -> bool:
    """Whether it is an address of this machine or its link. Of names, only `localhost` is."""
    address = as_address(host.partition("%")[0])
    if address is None:
        return host == LOCALHOST
    if address.is_loopback or address.is_link_local or address.is_multicast:
        return True
    return any(address in ip_network(each) for each in _LOCAL_NETWORKS) or address in _own_addresses()


def _own_addresses() -> set[IPv4Address | IPv6Address | None]:
    import psutil  # It would hold up the first frame.

    entries = [entry for interface in psutil.net_if_addrs().values() for entry in interface]
    return {as_address(entry.address.partition("%")[0]) for entry in entries}


async def resolve(host: str, port: int) -> list[str]:
    found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(entry[4][0]) for entry in found))


async def checked_addresses(host: str, port: int, named: Collection[str]) -> list[str]:
    """The addresses to dial for an allowed host. `named` are the local ones that a name may lead to."""
    if host == LOCALHOST:
        return list(LOOPBACK_ADDRESSES)
    if as_address(host):
        return [host]
    found = await resolve(host, port)
    allowed = {normal_host(each) for each in named}
    usable = [address for address in found if not is_local(address) or normal_host(address) in allowed]
    if not usable:
        raise Refused(f"It leads to {', '.join(found)}, on this machine, and no rule names that address and port.")
    return usable
