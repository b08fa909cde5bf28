"""The five tools that any principal may have: what the model is told of them, and the check on what it sends."""

from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct
from pydantic_ai.messages import ToolCallPart
from pydantic_ai.tools import ToolDefinition

from sentinel_tui.agents.system_prompt import roles_text
from sentinel_tui.policy.calls import Grant

DEFAULT_TIMEOUT, MAX_TIMEOUT = 120, 3600

_Text = Annotated[str, Meta(min_length=1)]
Name = Annotated[str, Meta(min_length=1, pattern=r"^[^\x00]*$")]
_Count = Annotated[int, Meta(ge=0, le=10**9)]


class ReadArguments(Struct, frozen=True):
    """The arguments of `read`."""

    path: Name
    offset: _Count | None = None
    limit: _Count | None = None


class WriteArguments(Struct, frozen=True):
    """The arguments of `write`."""

    path: Name
    content: str


class EditArguments(Struct, frozen=True):
    """The arguments of `edit`."""

    path: Name
    old: _Text
    new: str
    everywhere: bool | None = None


class BashArguments(Struct, frozen=True):
    """The arguments of `bash`."""

    command: Name
    timeout: Annotated[float, Meta(ge=0)] | None = None


class SubagentArguments(Struct, frozen=True):
    """The arguments of `subagent`."""

    role: _Text
    task: _Text
    grant: Grant | None = None


Arguments = ReadArguments | WriteArguments | EditArguments | BashArguments | SubagentArguments


class Tool(Struct, frozen=True):
    """A tool's argument type, and its description for the model."""

    arguments: type[Struct]
    description: str
    properties: dict[str, Any]


def field(kind: str, description: str) -> dict[str, Any]:
    return {"type": kind, "description": description}


STRING = {"type": "string"}
_STRINGS = {"type": "array", "items": STRING}

TOOLS = {
    "read": Tool(
        ReadArguments,
        "Read a text file, or list a folder. A long one comes in pages.",
        {"path": STRING, "offset": field("integer", "First line, from 1"), "limit": field("integer", "Most lines")},
    ),
    "write": Tool(
        WriteArguments,
        "Create a file, with its folders, or replace all that it holds.",
        {"path": STRING, "content": STRING},
    ),
    "edit": Tool(
        EditArguments,
        "Replace text in a file. `old` must match exactly, with its indentation, in one place only.",
        {"path": STRING, "old": STRING, "new": STRING, "everywhere": field("boolean", "Replace every match")},
    ),
    "bash": Tool(
        BashArguments,
        "Run a command in a new shell in the working folder, with no input. Long output is cut in the middle.",
        {"command": STRING, "timeout": field("integer", f"Seconds, {DEFAULT_TIMEOUT} unless given")},
    ),
    "subagent": Tool(
        SubagentArguments,
        "Hand a task to a new agent and get its report. It sees nothing of this conversation. Grant it only the paths "
        "and commands that it needs; it cannot get more than you have. Such calls side by side run at the same time.",
        {
            "role": field("string", "One of the roles listed"),
            "task": STRING,
            "grant": {"type": "object", "properties": {"read": _STRINGS, "write": _STRINGS, "exec": _STRINGS}},
        },
    ),
}


def definitions(
    roles: Mapping[str, str], *, delegates: bool, known: Mapping[str, Tool] = TOOLS
) -> list[ToolDefinition]:
    more = {"subagent": f" Roles:\n{roles_text(roles)}"} if roles else {}
    return [
        ToolDefinition(
            name=name,
            description=tool.description + more.get(name, ""),
            parameters_json_schema=_schema(tool),
            strict=False,
        )
        for name, tool in known.items()
        if delegates or tool.arguments is not SubagentArguments
    ]


def parse(call: ToolCallPart, offered: list[ToolDefinition], known: Mapping[str, Tool] = TOOLS) -> Any:
    """The tool's arguments. Raises ValueError, worded for the model, unless the call is whole and fits its tool."""
    names = [tool.name for tool in offered]
    if call.tool_name not in names:
        raise ValueError(f"There is no tool named {call.tool_name!r}. The tools are: {', '.join(names)}.")
    try:
        if call.args and isinstance(call.args, str):
            fields = msgspec.json.decode(call.args)
        else:
            fields = call.args
        return msgspec.convert(fields or {}, known[call.tool_name].arguments, strict=False)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(f"The arguments for {call.tool_name} are not valid: {error}.") from error


def _schema(tool: Tool) -> dict[str, Any]:
    required = [each.name for each in msgspec.structs.fields(tool.arguments) if each.required]
    return {"type": "object", "properties": tool.properties, "required": required}
