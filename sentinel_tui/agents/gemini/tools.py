"""Gemini CLI's tool calls, as effects."""

import json
import os
import re
from urllib.parse import unquote

from sentinel_tui.agents.child import Message
from sentinel_tui.agents.tool_arguments import plain_glob
from sentinel_tui.clipping import start_of
from sentinel_tui.policy.calls import MAIN, Effect, Exec, Read, ToolCall, Use, Write

SHELL = "run_shell_command"
QUESTION = "ask_user"
BOOKKEEPING = ("write_todos", "update_topic", "list_background_processes", "read_background_output")
_LEAVES_FOLDER = re.compile(r"\.\.|(^|[{,])/")


def tool_call(call_id: str, details: Message, cwd: str) -> ToolCall:
    tool, arguments = details["tool"], details["arguments"]
    folder = os.path.normpath(os.path.join(cwd, arguments.get("dir_path") or "."))
    summary, effects = _effects(details, folder, cwd)
    if tool == SHELL:
        cwd = folder
    return ToolCall(call_id, MAIN, tool, summary, tuple(effects), cwd, arguments=json.dumps(arguments))


def _effects(details: Message, folder: str, cwd: str) -> tuple[str, list[Effect]]:
    tool, arguments = details["tool"], details["arguments"]
    # A search decodes the percent signs in its folder's name.
    named = [folder, os.path.normpath(unquote(folder))]
    # With no folder named, it covers each one that the user has added to the workspace.
    folders = dict.fromkeys(named if arguments.get("dir_path") else [folder, *details.get("workspace", ())])
    # Gemini CLI corrects the path that the model wrote, so `paths` has the one that it will use.
    match tool, details["paths"]:
        case "run_shell_command", _:
            return arguments["command"], [Exec(arguments["command"])]
        case "read_file", [path]:
            return os.path.relpath(path, cwd), [Read(path)]
        case "write_file", [path]:
            return os.path.relpath(path, cwd), [Write(path, details.get("newContent"))]
        case "replace", [path]:
            return os.path.relpath(path, cwd), [Read(path), Write(path, details.get("newContent"))]
        case "ask_user", _:
            return arguments["questions"][0]["question"], []
        case "list_directory", _:
            return os.path.relpath(folder, cwd), [Read(folder)]
        case "glob", _ if not _LEAVES_FOLDER.search(arguments["pattern"]):
            return arguments["pattern"], [*map(Read, folders)]
        case "grep_search", _:
            only = plain_glob(arguments.get("include_pattern"))
            reads: list[Effect] = [Read(each, recursive=True, only=only) for each in folders]
            return f"{arguments['pattern']} in {os.path.relpath(folder, cwd)}", reads
    detail = json.dumps(arguments, ensure_ascii=False)
    # "Always" for these covers that call alone, since where it leads stands in free text.
    if tool in ("web_fetch", "glob"):
        subject = detail
    else:
        subject = str(arguments.get("name", ""))
    if tool in BOOKKEEPING:
        return start_of(detail, 200), []
    return start_of(detail, 200), [Use(tool, subject, detail)]
