"""An ACP tool call, as effects. Only its id is sure to be there, so whatever is unclear stays opaque."""

import json
import os
import shlex

from sentinel_tui.agents.child import Message
from sentinel_tui.policy.calls import MAIN, Effect, Exec, Read, ToolCall, Use, Write


def tool_call(call_id: str, details: Message, cwd: str) -> ToolCall:
    kind, title = str(details.get("kind") or "other"), str(details.get("title") or "")
    given = details.get("rawInput")
    if not isinstance(given, dict):
        given = {}
    command = given.get("command")
    if kind == "execute" and command and isinstance(command, str | list):
        if isinstance(command, str):
            text = command
        else:
            text = shlex.join(command)
        folder = next((given[key] for key in ("cwd", "workdir", "dir_path", "directory") if given.get(key)), ".")
        folder = os.path.normpath(os.path.join(cwd, folder))
        return ToolCall(call_id, MAIN, kind, summary=text, effects=(Exec(text),), cwd=folder)
    effects = file_effects(kind, details) or (opaque(kind, details),)
    return ToolCall(call_id, MAIN, kind, summary=title or kind, effects=effects, cwd=cwd)


def file_effects(kind: str, details: Message) -> tuple[Effect, ...]:
    paths = [each["path"] for each in details.get("locations") or ()]
    diffs = {each["path"]: each for each in details.get("content") or () if each.get("type") == "diff"}
    if kind in ("edit", "delete"):
        named = dict.fromkeys([*diffs, *paths])
        return tuple(Write(path, _whole_text(diffs.get(path)), deletes=kind == "delete") for path in named)
    if kind in ("read", "search") and not diffs:
        return tuple(Read(path, recursive=kind == "search") for path in paths)
    return ()


def opaque(name: str, details: Message) -> Use:
    """A kind covers many tools, so "always" is tied to the title too."""
    shown = {key: details[key] for key in ("title", "rawInput", "locations", "content") if details.get(key)}
    return Use(name, str(details.get("title") or ""), json.dumps(shown, ensure_ascii=False))


def output_text(details: Message) -> str:
    blocks = [each.get("content") or {} for each in details.get("content") or ()]
    return "\n".join(block["text"] for block in blocks if block.get("type") == "text")


def _whole_text(diff: Message | None) -> str | None:
    """Beside an old text, the new one may be only a fragment."""
    if diff and not diff.get("oldText"):
        return diff.get("newText")
    return None
