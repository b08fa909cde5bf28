"""The way to a model's address: which proxy to use, and which certificates to trust."""

import os
import ssl
import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from ipaddress import ip_address, ip_network
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies

from httpx2 import Proxy, create_ssl_context
from msgspec import Struct

from sentinel_tui.agents.protocol import ConfigError
from sentinel_tui.repo.hosts import is_this_machine

_ONLY_CERTIFICATES = ("SSL_CERT_FILE", "SSL_CERT_DIR")
"""The first that is set takes the place of the system's certificates."""
_MORE_CERTIFICATES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")
_PROXIES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")
NETWORK_VARIABLES = (*_ONLY_CERTIFICATES, *_MORE_CERTIFICATES, *_PROXIES, *map(str.upper, _PROXIES))
_PROXY_SCHEMES = ("http", "https", "socks5", "socks5h")


class Route(Struct, frozen=True):
    """What the environment says about reaching one address."""

    proxy: str = ""
    proxy_variable: str = ""
    certificates: tuple[tuple[str, str], ...] = ()
    """Each variable that names some, with its path."""

    def transport_options(self) -> dict[str, Any]:
        """For an HTTP client or its transport. The first call reads the certificates, which blocks."""
        trusted = _trusted(self.certificates)
        proxy = None
        if self.proxy:
            proxy = Proxy(self.proxy, ssl_context=trusted if self.proxy.startswith("https:") else None)
        return {"verify": trusted, "proxy": proxy, "trust_env": False}


def route_to(url: str, environment: Mapping[str, str]) -> Route:
    variable, proxy = _proxy(url, environment)
    certificates: list[tuple[str, str]] = []
    if url.startswith("https:") or proxy.startswith("https:"):
        names = [*[name for name in _ONLY_CERTIFICATES if environment.get(name)][:1], *_MORE_CERTIFICATES]
        certificates = [(name, environment[name]) for name in names if environment.get(name)]
    return Route(proxy, variable, tuple(certificates))


def host_and_port(url: str) -> str:
    """Without any password that the URL holds."""
    return urlsplit(url).netloc.rpartition("@")[2]


def _proxy(url: str, environment: Mapping[str, str]) -> tuple[str, str]:
    """The setting that names this address's proxy, and the proxy's URL. Both are '' for a direct connection."""
    parts = urlsplit(url)
    host = parts.hostname or ""
    exempt = (environment.get("no_proxy") or environment.get("NO_PROXY") or "").lower().replace(",", " ").split()
    if is_this_machine(host) or any(_covers(entry, host, parts.port) for entry in exempt):
        return "", ""
    for name in (f"{parts.scheme}_proxy", f"{parts.scheme.upper()}_PROXY", "all_proxy", "ALL_PROXY"):
        if proxy := environment.get(name, "").strip():
            return name, _checked_proxy(proxy, name)
    if sys.platform == "darwin" and (proxy := getproxies().get(parts.scheme, "")):
        return "the system's proxy setting", proxy
    return "", ""


def _covers(entry: str, host: str, port: int | None) -> bool:
    """Whether an entry of NO_PROXY names the host: as itself, as a domain above it or as its network."""
    name = entry.rpartition("://")[2].removesuffix(f":{port}").lstrip("*.").strip("[]")
    with suppress(ValueError):
        return ip_address(host) in ip_network(name, strict=False)
    return entry == "*" or f".{host}".endswith(f".{name}")


def _checked_proxy(proxy: str, variable: str) -> str:
    scheme, _, address = proxy.rpartition("://")
    # Desktops write `socks://` for version 5.
    scheme = {"": "http", "socks": "socks5"}.get(scheme.lower(), scheme.lower())
    url = f"{scheme}://{address}"
    with suppress(ValueError):
        if scheme in _PROXY_SCHEMES and urlsplit(url).hostname and urlsplit(url).port != 0 and url.isprintable():
            return url
    raise ConfigError(
        f"{variable} is not an http, https or socks5 address.", "Write it like http://proxy.example.com:3128."
    )


@cache
def _trusted(certificates: tuple[tuple[str, str], ...]) -> ssl.SSLContext:
    """Shared, since a loop builds a client each round, and a closed one keeps its certificates until a full GC."""
    if any(variable in _ONLY_CERTIFICATES for variable, _ in certificates):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    else:
        context = create_ssl_context(trust_env=False)
    for variable, path in certificates:
        try:
            if variable == "SSL_CERT_DIR" or os.path.isdir(path):
                context.load_verify_locations(capath=path)
            else:
                context.load_verify_locations(cafile=path)
        except OSError as error:
            why = "holds no certificate" if isinstance(error, ssl.SSLError) else f"cannot be read ({error.strerror})"
            raise ConfigError(
                f"{variable} names {path}, which {why}.", "Give it a PEM file of certificates, or unset it."
            ) from None
    return context
