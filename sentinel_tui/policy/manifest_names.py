"""Reads the names of the packages that a manifest, or a word on a command line, asks a registry for."""

import json
import os
import re
import tomllib
from collections.abc import Iterator
from typing import Any

from sentinel_tui.policy.ecosystems import Ecosystem
from sentinel_tui.policy.host_names import urls_in
from sentinel_tui.repo.lazy_re import lazy

_PYTHON_NAME = lazy(r"[A-Za-z0-9][\w.-]*")
_PYTHON_LISTS = lazy(r"(^|\.)((optional-|dev-)?dependencies|dependency-groups|build-system\.requires)(\.|$)")
_PYTHON_TABLES = lazy(r"tool\.poetry\.(group\.[^.]+\.)?(dev-)?dependencies|(dev-)?packages")
_LOCAL = lazy(r"\.|/|~/|(file|link|workspace|portal):")
_NODE_TABLES = ("dependencies", "devDependencies", "optionalDependencies", "peerDependencies")
_GO_REQUIREMENT = lazy(r"(?m)^[ \t]*(?:require[ \t]+|.*=>[ \t]*)?([\w-]+\.[^\s/]+\S*)[ \t]+v\d\S*(.*)$")
_GO_IMPORTS = lazy(r"(?m)^import\s*(\([^)]*\)|.*)")
_GO_PATH = lazy(r'"([\w-]+\.[^\s/"]+[^\s"]*)"')
SCRIPT_HEADER = lazy(r"(?m)^# /// script\r?\n((?:#(?: .*)?\r?\n)*)# ///\r?$")
"""The comment in which a Python script declares its packages (PEP 723)."""
INDIRECT = " (indirect)"


def package_named(ecosystem: Ecosystem, word: str) -> str:
    """The name without a version. '' for a local file or folder."""
    urls = urls_in(word)
    if urls:
        return urls[0]
    if _LOCAL.match(word):
        return ""
    if ecosystem.name == "Python":
        found = _PYTHON_NAME.match(word)
        if not found or word[found.end() :].startswith("/") or found[0].endswith((".whl", ".tar.gz")):
            return ""
        return re.sub(r"[-_.]+", "-", found[0]).lower()
    if "npm:" in word:
        word = word.partition("npm:")[2]
    if ecosystem.name == "PHP":
        return word.partition(":")[0]
    return word[:1] + word[1:].partition("@")[0].removesuffix("/...")


def declared_in(ecosystem: Ecosystem, path: str, text: str) -> set[str]:
    """Empty for a manifest that does not parse, from which no manager fetches either."""
    try:
        return {package_named(ecosystem, word) for word in _words(ecosystem, os.path.basename(path), text)} - {""}
    except (ValueError, AttributeError, TypeError):
        return set()


def go_imports(text: str) -> list[str]:
    """Those of a source file that are not from the standard library."""
    return [path for block in _GO_IMPORTS.findall(text) for path in _GO_PATH.findall(block)]


def _words(ecosystem: Ecosystem, name: str, text: str) -> Iterator[str]:
    if ecosystem.declares:
        for found in re.finditer(ecosystem.declares, text):
            yield found[found.lastindex or 0]
    elif name == "package.json":
        yield from _from_package_json(json.loads(text))
    elif name == "go.mod":
        for module, comment in _GO_REQUIREMENT.findall(text):
            yield module + INDIRECT if "indirect" in comment else module
    elif name == "Cargo.toml":
        yield from _from_cargo(tomllib.loads(text))
    elif name in ("pyproject.toml", "Pipfile"):
        yield from _from_python(tomllib.loads(text), "")
    elif os.path.splitext(name)[1] in ("", ".py", ".pyw") and (header := SCRIPT_HEADER.search(text)):
        yield from _from_python(tomllib.loads(re.sub(r"(?m)^# ?", "", header[1])), "")
    elif not name.endswith(".py"):
        for line in text.splitlines():
            word = line.partition(" #")[0].strip().removeprefix("-e ")
            if not word.startswith(("#", "-")):
                yield word


def _from_package_json(manifest: dict[str, Any]) -> Iterator[str]:
    for table in _NODE_TABLES:
        for name, version in (manifest.get(table) or {}).items():
            if _LOCAL.match(str(version)):
                continue
            # An alias or an address fetches something else than the name says.
            yield version if "npm:" in str(version) or "/" in str(version) else name


def _from_cargo(table: dict[str, Any]) -> Iterator[str]:
    for key, value in table.items():
        if not isinstance(value, dict) or key == "package":
            continue
        if not key.endswith("dependencies"):
            yield from _from_cargo(value)
            continue
        for name, source in value.items():
            if not isinstance(source, dict):
                yield name
            elif "path" not in source and "workspace" not in source:
                yield str(source.get("git") or source.get("package", name))


def _from_python(value: object, key: str) -> Iterator[str]:
    if isinstance(value, list) and _PYTHON_LISTS.search(key):
        yield from (item for item in value if isinstance(item, str))
    elif isinstance(value, dict) and _PYTHON_TABLES.fullmatch(key):
        yield from (name for name in value if name != "python")
    elif isinstance(value, dict):
        for name, item in value.items():
            yield from _from_python(item, f"{key}.{name}".lstrip("."))
