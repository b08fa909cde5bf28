"""Gemini CLI's tool calls, as effects. It sends no arguments, only what it would show a person."""

import os
import re

from sentinel_tui.agents.acp.tools import opaque, output_text
from sentinel_tui.agents.child import Message
from sentinel_tui.policy.calls import MAIN, Effect, Exec, Read, ToolCall, Write

BOOKKEEPING = ("write_todos", "update_topic")


def tool_call(call_id: str, details: Message, cwd: str) -> ToolCall:
    tool, title = details["toolCallId"].partition("__")[0], details["title"]
    effects: list[Effect] = []
    match tool:
        case "run_shell_command":
            folder = _folder(output_text(details), cwd)
            effects = [Exec(title)] if folder else [Exec(title), opaque(tool, details)]
            cwd = folder or cwd
        case "read_file":
            effects = [Read(each["path"]) for each in details["locations"]]
        case "write_file" | "replace":
            for diff in (each for each in details["content"] if each["type"] == "diff"):
                title = os.path.relpath(os.path.join(cwd, diff["path"]), cwd)
                effects += [*[Read(diff["path"])] * (tool == "replace"), Write(diff["path"], diff["newText"])]
        # Two dots lead out of the folder, or stand for a part of a long path that was left out.
        case "list_directory" if ".." not in title:
            effects = [Read(title)]
        case "glob" | "grep_search" if not title.endswith("across all workspace directories"):
            # The pattern can imitate the words after it, so every reading counts.
            folders = [".", *(title[found.end() :] for found in re.finditer(" within ", title))]
            if not any(".." in folder for folder in folders):
                paths = dict.fromkeys(map(os.path.normpath, folders))
                effects = [Read(path, recursive=tool == "grep_search") for path in paths]
    if not effects and tool not in BOOKKEEPING:
        effects = [opaque(tool, details)]
    return ToolCall(call_id, MAIN, tool, title, tuple(effects), cwd)


def _folder(explanation: str, cwd: str) -> str | None:
    """Reads `[in FOLDER] (description)`. The model wrote both parts, so only one reading may name a real folder."""
    if explanation.startswith("[current working directory "):
        return cwd
    if not explanation.startswith("[in "):
        return None
    text = explanation.removeprefix("[in ")
    readings = {os.path.normpath(os.path.join(cwd, text[: end.start()])) for end in re.finditer("]", text)}
    real = list(filter(os.path.isdir, readings))
    return real[0] if len(real) == 1 else None
