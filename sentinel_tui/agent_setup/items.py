"""Says what each part of a set-up holds."""

import json
import re
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import Any

from sentinel_tui.agent_setup.documents import parse
from sentinel_tui.agent_setup.parts import File, Part
from sentinel_tui.agent_setup.rules.files import rule_file_at
from sentinel_tui.agent_setup.trusted import Item, Kind

_SERVER_KEYS = ("mcpServers", "mcp_servers", "mcp")
_PLUGIN_KEYS = ("enabledPlugins", "plugin", "packages", "extensions")
_DEFINITION_KEYS: dict[str, Kind] = {"command": "command", "agent": "sub-agent"}
_RULE_LISTS = {"permissions": ("allow", "ask", "deny"), "tools": ("allowed", "confirmationRequired", "exclude")}
_KNOWN_KEYS = ("$schema", "hooks", "permission", *_SERVER_KEYS, *_PLUGIN_KEYS, *_DEFINITION_KEYS)


def items_in(part: Part, place: str, kind: Kind) -> Iterator[Item]:
    """Raises SettingsError for a settings file that does not parse."""
    for file in part.files:
        inside = PurePath(file.path).relative_to(place)
        if kind in ("setting", "allow rule"):
            yield from _allow_rules(file)
        if kind == "setting":
            yield from _in_settings(file)
        elif kind == "skill" and inside.name.casefold() == "skill.md":
            yield Item(kind, PurePath(file.path).parent.name, file.path, _description(file))
        elif kind in ("command", "sub-agent") and inside.suffix.casefold() in (".md", ".toml"):
            yield Item(kind, ":".join((*inside.parent.parts, inside.stem)), file.path, _description(file))
        elif kind in ("hook script", "plugin"):
            yield Item(kind, str(inside), file.path)


def _allow_rules(file: File) -> Iterator[Item]:
    if rule_file := rule_file_at(file.path):
        allowed = (rule.written for rule in rule_file.rules_in(file.text) if rule.decision == "allow")
        yield from (Item("allow rule", written, file.path) for written in dict.fromkeys(allowed))


def _in_settings(file: File) -> Iterator[Item]:
    settings = parse(file.text, Path(file.path), dict[str, Any])
    for event, groups in _table(settings.get("hooks")).items():
        for group in map(_table, _list(groups)):
            name = f"{event} {group.get('matcher') or ''}".strip()
            yield from (Item("hook", name, file.path, _what_runs(hook)) for hook in _list(group.get("hooks")))
    for key in _SERVER_KEYS:
        servers = {name: each for name, each in _table(settings.get(key)).items() if isinstance(each, dict)}
        yield from (Item("MCP server", name, file.path, _what_runs(each)) for name, each in servers.items())
    for key in _PLUGIN_KEYS:
        enabled = [name for name, is_on in _table(settings.get(key)).items() if is_on]
        yield from (Item("plugin", str(name), file.path) for name in (*enabled, *_list(settings.get(key))))
    for key, kind in _DEFINITION_KEYS.items():
        yield from (Item(kind, name, file.path) for name in _table(settings.get(key)))
    for key, value in settings.items():
        if key in _RULE_LISTS:
            others = (name for name in _table(value) if name not in _RULE_LISTS[key])
            yield from (Item("setting", f"{key}.{name}", file.path) for name in others)
        elif key not in _KNOWN_KEYS:
            yield Item("setting", key, file.path)


def _what_runs(definition: object) -> str:
    """The command or address of a hook or a server."""
    fields = _table(definition)
    start = fields.get("command") or fields.get("url") or fields.get("httpUrl") or json.dumps(fields, default=str)
    words = [*(_list(start) or [start]), *_list(fields.get("args"))]
    return " ".join(" ".join(map(str, words)).split())


def _description(file: File) -> str:
    found = re.search(r"^description *[:=] *(\S.*)", file.text, re.MULTILINE)
    return found[1].strip("\"'>|-\r ") if found else ""


def _table(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []
