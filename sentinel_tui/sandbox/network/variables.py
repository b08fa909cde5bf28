"""The variables that send a command's programs to the proxy."""

import json
import shutil
from collections.abc import Mapping
from pathlib import Path

_URL_NAMES = ("http_proxy", "https_proxy", "all_proxy")
_OVER_SETTINGS = (
    "npm_config_proxy",
    "npm_config_https_proxy",
    "CARGO_HTTP_PROXY",
    "YARN_HTTP_PROXY",
    "YARN_HTTPS_PROXY",
)
"""These tools would prefer a proxy in their own settings, or ignore the usual names."""
_DIRECT = "localhost,127.0.0.1,::1,0.0.0.0,.localhost"
"""The session's own servers are reached without the proxy. So are the host's, where the tracer holds the call."""
_PATIENCE = {
    "UV_HTTP_TIMEOUT": "3600",
    "UV_HTTP_CONNECT_TIMEOUT": "3600",
    "PIP_DEFAULT_TIMEOUT": "3600",
    "POETRY_REQUESTS_TIMEOUT": "3600",
    "CARGO_HTTP_TIMEOUT": "3600",
    "npm_config_fetch_timeout": "3600000",
}
"""These would give up while a card waits. The command's own time limit still ends a download that stalls."""


def preload_file(folder: Path) -> Path:
    """What each Node process must load. `folder` is the session's own."""
    file = folder / "proxy.cjs"
    if not file.exists():
        shutil.copyfile(Path(__file__).with_name("preload.cjs"), file)
    return file


def preload_variable(path: str, environment: Mapping[str, str]) -> dict[str, str]:
    """`path` is where the command finds the `preload_file`. Its own options for Node are kept."""
    quoted = json.dumps(path, ensure_ascii=False)
    return {"NODE_OPTIONS": f"{environment.get('NODE_OPTIONS', '')} --require {quoted}".strip()}


def proxy_variables(port: int, environment: Mapping[str, str]) -> dict[str, str]:
    """`environment` is the command's, whose options for Java are kept."""
    url = f"http://127.0.0.1:{port}"
    variables = dict.fromkeys([*_URL_NAMES, *map(str.upper, _URL_NAMES), *_OVER_SETTINGS], url)
    variables |= {"no_proxy": _DIRECT, "NO_PROXY": _DIRECT, "NODE_USE_ENV_PROXY": "1"}
    variables |= {name: value for name, value in _PATIENCE.items() if name not in environment}
    java = [f"-D{scheme}.proxyHost=127.0.0.1 -D{scheme}.proxyPort={port}" for scheme in ("http", "https")]
    java.append("-Daether.connector.http.useSystemProperties=true")
    # JAVA_TOOL_OPTIONS would reach every JVM, but each would print a line about it.
    for name in ("MAVEN_OPTS", "GRADLE_OPTS"):
        variables[name] = " ".join([environment.get(name, ""), *java]).strip()
    return variables
