"""What an adapter hands to the monitor: a tool call, as effects."""

from typing import Literal

from msgspec import Struct

MAIN = "main"
"""The principal id of a session's top agent."""
PERSON = "you"
"""Stands for a principal in the events of a command that the person ran."""
CHECK_TOOL = "check"
"""The tool of a loop's check."""
HOOK, MCP_SERVER = "hook", "MCP server"
"""The tools of the calls in which a session starts the repository's own trusted code."""


class Read(Struct, frozen=True):
    """Reads a file or lists a folder. Paths are absolute, or relative to the call's `cwd`."""

    path: str
    recursive: bool = False
    """It reads the contents of files at any depth beneath `path`, as a search does."""
    only: str = ""
    """A glob that narrows a recursive read by file name."""


class Write(Struct, frozen=True):
    path: str
    after: str | None = None
    """The whole text that the file will hold, where the adapter can tell. Cards show it as a diff."""
    deletes: bool = False


class Exec(Struct, frozen=True):
    """Runs shell text."""

    command: str


class Use(Struct, frozen=True):
    """An Exec that is not shell text: a web fetch, an MCP tool, or a tool that the adapter does not know."""

    name: str
    target: str = ""
    """What "always" is tied to beside the name, such as a host."""
    detail: str = ""
    """The full arguments, for the card."""
    leaves_sandbox: bool = False
    """The agent asks to run a command past its own sandbox."""


Effect = Read | Write | Exec | Use


class ToolCall(Struct, frozen=True):
    """A call with no effects (a to-do list, say) is journalled and allowed."""

    id: str
    principal: str
    tool: str
    summary: str
    """The command, the path or the gist, as the transcript shows it."""
    effects: tuple[Effect, ...]
    cwd: str = ""
    """Absolute. Empty means the folder that the session started in."""
    is_rewritable: bool = False
    """Its adapter runs whatever command the host holds for it, so a person's edit can take its place."""
    arguments: str = ""
    """The agent's own arguments as JSON, for the repository's hooks. The monitor does not read them."""


class Todo(Struct, frozen=True):
    """One item of an agent's to-do list."""

    text: str
    status: Literal["pending", "in_progress", "completed"] = "pending"


class Grant(Struct, frozen=True):
    """What a model asks for on behalf of a sub-agent. A request only: it carries no authority."""

    read: tuple[str, ...] = ()
    write: tuple[str, ...] = ()
    exec: tuple[str, ...] = ()
