"""Proxies, certificates and context windows, on loopback."""

import shutil
import ssl
import subprocess

import pytest

from sentinel_tui.agents.builtin.network import route_to
from sentinel_tui.agents.protocol import ConfigError
from sentinel_tui.journal.events import ContextMeasured, TurnEnded
from tests.agents.builtin.test_client import notices
from tests.support.driver import bash
from tests.support.model_server import ModelServer, Status, replies


@pytest.mark.parametrize(
    ("url", "variables", "proxy"),
    [
        ("http://localhost:11434/v1", {"HTTP_PROXY": "http://proxy.test"}, ""),
        ("http://[::1]:8080", {"ALL_PROXY": "nonsense://"}, ""),
        ("https://a.model.test", {"HTTP_PROXY": "http://proxy.test"}, ""),
        ("https://a.model.test", {"https_proxy": "proxy.test:3128"}, "http://proxy.test:3128"),
        ("https://a.model.test", {"ALL_PROXY": "socks://proxy.test:1080"}, "socks5://proxy.test:1080"),
        ("https://a.model.test", {"ALL_PROXY": "proxy.test", "NO_PROXY": "x, *.Model.test"}, ""),
        ("https://amodel.test", {"ALL_PROXY": "proxy.test", "NO_PROXY": "model.test"}, "http://proxy.test"),
        ("http://192.0.2.7:80", {"ALL_PROXY": "proxy.test", "no_proxy": "192.0.2.0/24"}, ""),
    ],
)
def test_which_proxy_an_address_takes(url, variables, proxy):
    assert route_to(url, variables).proxy == proxy


@pytest.mark.parametrize("variables", [{"HTTPS_PROXY": "ftp://x"}, {"SSL_CERT_FILE": "/no/such.pem"}])
def test_a_bad_setting_is_named(variables):
    with pytest.raises(ConfigError, match=next(iter(variables))):
        route_to("https://model.test", variables).transport_options()


async def test_requests_go_through_the_proxy_and_its_failure_is_named(served, server, provider):
    address = "http://model.test/v1"
    extra = dict.fromkeys(("ANTHROPIC_BASE_URL", "OPENAI_BASE_URL", "GOOGLE_GEMINI_BASE_URL"), address)
    options = {"base_url": address} if provider == "server" else {}
    with ModelServer() as proxy:
        extra["HTTP_PROXY"] = proxy.url.replace("//", "//me:hunter2@")
        async with served(provider, extra=extra, write=(".",), **options) as driver:
            await driver.turn("hello")
            proxy.close()
            await driver.turn("again")
    assert [each.headers["Host"] for each in proxy.requests] == ["model.test"]
    assert "through the proxy at 127.0.0.1" in notices(driver, "error")
    assert "hunter2" not in notices(driver, "error") + notices(driver, "info")


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
async def test_a_private_certificate_is_explained_and_can_be_trusted(served, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1".split()
    subprocess.run([*request, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with ModelServer(tls=tls) as server:
        options = {"base_url": server.openai_url, "model": "scripted", "write": (".",)}
        async with served("server", **options) as driver:
            await driver.turn("hello")
        assert "is not trusted" in notices(driver, "error") and not server.requests
        async with served("server", extra={"NODE_EXTRA_CA_CERTS": str(certificate)}, **options) as driver:
            await driver.turn("hello")
    assert driver.of(TurnEnded)[-1].ending == "done"


async def test_ollama_is_asked_for_its_window_and_never_sent_more(served, server):
    server.ollama_window = 4096
    async with served("server", model="scripted", write=(".",)) as driver:
        await driver.turn("many words " * 2000)
        assert not server.requests
        await driver.turn("hello")
    assert "OLLAMA_CONTEXT_LENGTH" in notices(driver, "info") and "4,096 tokens" in notices(driver, "error")
    assert driver.of(ContextMeasured)[-1].window == 4096
    assert server.requests[-1].request.max_output < 1000


@pytest.mark.parametrize("fault", [Status(413), Status(429, "Request too large for it on tokens per min (TPM)")])
async def test_a_request_that_is_too_large_is_compacted(served, server, fault):
    server.script = replies(bash("ls"), fault, "The notes.")
    async with served("server", extra={"SENTINEL_CONTEXT_WINDOW": "50000"}, write=(".",)) as driver:
        await driver.turn("go")
    assert b"The notes." in server.requests[-1].raw
    assert driver.of(ContextMeasured)[-1].window == 50_000
