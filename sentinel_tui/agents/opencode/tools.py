"""OpenCode's tool calls, as effects."""

import json
import os
import re
from pathlib import Path

from sentinel_tui.agents.child import Message
from sentinel_tui.agents.edits import after_edit
from sentinel_tui.agents.patches import patch_effects, patch_summary
from sentinel_tui.agents.protocol import Setup
from sentinel_tui.agents.tool_arguments import fetched_host, plain_glob
from sentinel_tui.clipping import start_of
from sentinel_tui.policy.calls import Effect, Exec, Read, ToolCall, Use, Write

BOOKKEEPING = ("todowrite", "todoread", "invalid")
_MENTION = re.compile(r"(?<![\w`])@(\.?[^\s`,.]*(?:\.[^\s`,.]+)*)", re.ASCII)


def tool_call(call_id: str, principal: str, tool: str, arguments: Message, setup: Setup) -> ToolCall:
    """Reads the files that an edit names, so call it off the event loop."""
    cwd = _folded(arguments.get("workdir") if tool == "bash" else None, setup)
    summary, effects = _effects(tool, arguments, setup)
    return ToolCall(call_id, principal, tool, summary, effects=tuple(effects), cwd=cwd)


def _effects(tool: str, arguments: Message, setup: Setup) -> tuple[str, list[Effect]]:
    match tool, arguments:
        case "bash", {"command": str(command)}:
            return command, [Exec(command)]
        case "read", {"filePath": str(name)}:
            return _shown(name, setup), [Read(_file(name, setup))]
        case "write", {"filePath": str(name), "content": str(content)}:
            return _shown(name, setup), [Write(_file(name, setup), content)]
        case "edit", {"filePath": str(name)}:
            path = _file(name, setup)
            return _shown(name, setup), [Read(path), Write(path, _edited(Path(path), arguments))]
        case "apply_patch", {"patchText": str(patch)}:
            effects = patch_effects(patch, str(setup.cwd))
            return patch_summary(effects, str(setup.cwd)), effects
        case "glob", {"pattern": str(pattern)}:
            return pattern, [Read(_file(arguments.get("path") or ".", setup))]
        case "grep", {"pattern": str(pattern)}:
            name, only = arguments.get("path") or ".", plain_glob(arguments.get("include"))
            path = _file(name, setup)
            # Given a file, OpenCode may search its whole folder.
            folder = path
            if os.path.isfile(path):
                folder = os.path.dirname(path)
            return f"{pattern} in {_shown(name, setup)}", [Read(path), Read(folder, recursive=True, only=only)]
        case "question", {"questions": [{"question": str(first)}, *_]}:
            return first, []
        case "invalid", {"tool": str(name)}:
            return name, []
        case "task", {"prompt": str(task)}:
            return start_of(str(arguments.get("description") or task), 200), _mentioned(task, setup)
    detail = json.dumps(arguments, ensure_ascii=False)
    match tool, arguments:
        case "webfetch", {"url": str(url)}:
            return url, [Use(tool, fetched_host(url), detail)]
        case "skill", {"name": str(name)}:
            return name, [Use(tool, name, detail)]
    if tool in BOOKKEEPING:
        return start_of(detail, 200), []
    return start_of(detail, 200), [Use(tool, detail=detail)]


def _folded(name: str | None, setup: Setup) -> str:
    return os.path.normpath(os.path.join(setup.cwd, name or "."))


def _file(name: str, setup: Setup) -> str:
    """OpenCode folds `..` in a relative path, and leaves an absolute one to the system."""
    if os.path.isabs(name):
        return name
    return _folded(name, setup)


def _shown(name: str, setup: Setup) -> str:
    return _file(name, setup).removeprefix(f"{setup.cwd}/")


def _mentioned(task: str, setup: Setup) -> list[Effect]:
    """OpenCode attaches each file that a task names with an @, with no call of its own."""
    home = setup.environment.get("HOME", "/")
    names = (home + name[1:] if name.startswith("~/") else name for name in _MENTION.findall(task) if name)
    paths = (os.path.normpath(os.path.join(setup.root, name)) for name in names)
    return [Read(path) for path in paths if os.path.exists(path)]


def _edited(path: Path, arguments: Message) -> str | None:
    old, new = arguments["oldString"], arguments["newString"]
    return after_edit(path, old, new, everywhere=bool(arguments.get("replaceAll")))
