"""What a host's name says about where it is."""

from contextlib import suppress
from ipaddress import ip_address


def is_this_machine(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback or ip_address(host).is_unspecified
    return f".{host}".endswith(".localhost")
