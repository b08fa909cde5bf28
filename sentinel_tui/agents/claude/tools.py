"""Claude Code's tool calls, as effects."""

import json
import os
import re
from collections.abc import Mapping
from itertools import takewhile
from pathlib import Path, PurePosixPath
from typing import Any

from sentinel_tui.agents.edits import after_edit
from sentinel_tui.agents.tool_arguments import fetched_host, plain_glob
from sentinel_tui.clipping import start_of
from sentinel_tui.policy.calls import Effect, Exec, Read, ToolCall, Use, Write

Arguments = Mapping[str, Any]

RUNNING = frozenset({"Bash", "Monitor"})
SPAWNING = frozenset({"Agent", "Task"})
STARTING = SPAWNING | {"Skill"}
"""A skill can run as a sub-agent too."""
SKILL_PLUGIN = "this-repository"
"""Holds the repository's trusted skills, as text alone."""
ASKING_A_MODEL = frozenset({"WebFetch", "WebSearch"})
SHOWN_ELSEWHERE = {
    "AskUserQuestion": "a question for you",
    "EnterPlanMode": "start planning",
    "ExitPlanMode": "propose the plan",
    "TaskCreate": "add a to-do",
    "TaskGet": "read a to-do",
    "TaskList": "read the to-do list",
    "TaskUpdate": "update a to-do",
    "TodoWrite": "update the to-do list",
}
"""A card or a panel shows what these hold, so their rows have only these words."""
BOOKKEEPING = SPAWNING | {
    *SHOWN_ELSEWHERE,
    "DeferredToolPlaceholder",
    "ListAgents",
    "ReportFindings",
    "SubagentHandback",
    "TaskOutput",
    "TaskStop",
    "ToolSearch",
}
WITHHELD = ("EnterWorktree", "ExitWorktree", "Workflow", "CronCreate", "CronDelete", "CronList", "ScheduleWakeup")
"""Worktrees and workflows can work where no checkpoint looks. A timer submits a prompt that nobody typed."""

_ORDINARY_ARGUMENTS = {"command", "description", "timeout", "timeout_ms", "persistent", "run_in_background"}
_WILDCARD = re.compile(r"[*?\[{]")


class Unsupervisable(Exception):
    """The call cannot run under supervision. The message is for the model."""


class Translator:
    """Turns a tool's name and arguments into a ToolCall."""

    def __init__(self, home: str) -> None:
        self._home = home

    def call(self, call_id: str, principal: str, tool: str, arguments: Arguments, cwd: str) -> ToolCall:
        """Reads the file that an edit names, so call it off the event loop."""
        summary, effects = self._effects(tool, arguments, cwd)
        return ToolCall(call_id, principal, tool, summary, tuple(effects), cwd, arguments=json.dumps(arguments))

    def _effects(self, tool: str, arguments: Arguments, cwd: str) -> tuple[str, list[Effect]]:
        detail = json.dumps(arguments, ensure_ascii=False)
        match tool:
            case "Bash" | "Monitor" if "command" in arguments and "ws" not in arguments:
                return arguments["command"], [Exec(arguments["command"])]
            case "Read":
                path = self._path(arguments["file_path"], cwd)
                return shown_path(path, cwd), [Read(path)]
            case "Glob":
                return arguments["pattern"], [Read(self._glob_base(arguments, cwd))]
            case "Grep":
                path = self._path(arguments.get("path") or ".", cwd)
                only = "" if arguments.get("type") else plain_glob(arguments.get("glob"))
                return f"{arguments['pattern']} in {shown_path(path, cwd)}", [Read(path, recursive=True, only=only)]
            case "Write":
                path = self._path(arguments["file_path"], cwd)
                return shown_path(path, cwd), [Write(path, arguments["content"])]
            case "Edit":
                path = self._path(arguments["file_path"], cwd)
                return shown_path(path, cwd), [Read(path), Write(path, _edited(Path(path), arguments))]
            case "NotebookEdit":
                path = self._path(arguments["notebook_path"], cwd)
                return shown_path(path, cwd), [Read(path), Write(path)]
            case "WebFetch":
                return arguments["url"], [Use(tool, fetched_host(arguments["url"]), detail)]
            case "Skill" if arguments["skill"].startswith(f"{SKILL_PLUGIN}:"):
                return arguments["skill"].partition(":")[2], []
            case "Skill":
                # Not bookkeeping: a skill can carry hooks.
                return arguments["skill"], [Use(tool, arguments["skill"], detail)]
            case "SendMessage":
                return str(arguments["to"]), [Use(tool, str(arguments["to"]), detail)]
        if tool in SPAWNING and arguments.get("isolation"):
            raise Unsupervisable("Sentinel checkpoints only this working tree. Start the agent without `isolation`.")
        if tool in SHOWN_ELSEWHERE:
            return SHOWN_ELSEWHERE[tool], []
        gist = start_of(str(arguments.get("description") or arguments.get("query") or detail), 200)
        if tool in BOOKKEEPING:
            return gist, []
        return gist, [Use(tool, detail=detail)]

    def _path(self, text: str, cwd: str) -> str:
        """As Claude Code reads it: trimmed, `~` expanded, and `..` folded before any link is followed."""
        text = text.strip().strip("\ufeff")
        if text == "~" or text.startswith("~/"):
            text = self._home + text[1:]
        return os.path.normpath(os.path.join(cwd, text))

    def _glob_base(self, arguments: Arguments, cwd: str) -> str:
        parts = PurePosixPath(arguments["pattern"]).parts
        fixed = list(takewhile(lambda part: not _WILDCARD.search(part), parts))
        if any(".." in part for part in parts[len(fixed) :]):
            return "/"
        return self._path(os.path.join("", *fixed), self._path(arguments.get("path") or ".", cwd))


def sandbox_exit(tool: str, arguments: Arguments) -> Use | None:
    """What a command asks for beyond Claude Code's own sandbox: to leave it, or to reach hosts, ports or sockets."""
    asked = {name: value for name, value in arguments.items() if value and name not in _ORDINARY_ARGUMENTS}
    if tool not in RUNNING or "command" not in arguments or not asked:
        return None
    # The target names the command and the request, so that "always" covers no other.
    return Use(tool, f"outside Claude Code's sandbox: `{arguments['command']}` with {json.dumps(asked)}")


def result_text(response: object) -> str:
    """What a tool gave back, for the transcript."""
    match response:
        case str():
            return response
        case list():
            return "\n".join(filter(None, map(result_text, response)))
        case {"stdout": str(output), "stderr": str(errors)}:
            return "\n".join(filter(None, (output, errors)))
        case {"filePath": _} | {"type": "image" | "pdf"} | {"isAsync": True} | None:
            return ""
        case {"file": {"content": inner}} | {"text": inner} | {"content": inner} | {"result": inner}:
            return result_text(inner)
    return json.dumps(response, ensure_ascii=False)


def shown_path(path: str, cwd: str) -> str:
    if Path(path).is_relative_to(cwd):
        return str(Path(path).relative_to(cwd))
    return path


def _edited(path: Path, arguments: Arguments) -> str | None:
    old, new = arguments["old_string"], arguments["new_string"]
    return after_edit(path, old, new, everywhere=bool(arguments.get("replace_all")))
