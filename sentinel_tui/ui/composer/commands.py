"""The one table of a session's commands. Slash commands, the command palette and the help screen all read it."""

import re
from typing import NamedTuple


class Command(NamedTuple):
    """One slash command."""

    name: str
    action: str
    """Runs on the session's screen. Its key is that of the binding with the same action."""
    does: str
    argument: str = ""
    """What may follow the name, such as FILE. If the person gives it, the action is called with that string."""


COMMANDS = (
    Command("/undo", "timeline", "undo a turn, a step or a file"),
    Command("/timeline", "timeline", "every checkpoint, with its diff and cost"),
    Command("/diff", "review", "review the changes, hunk by hunk"),
    Command("/plan", "plan", "plan mode, on or off: the agent only reads", argument="[TASK]"),
    Command("/model", "model", "go on with another model", argument="[NAME]"),
    Command("/effort", "effort", "set how hard the model reasons", argument="[LEVEL]"),
    Command("/compact", "compact", "sum up the conversation, to free its context", argument="[FOCUS]"),
    Command("/clear", "clear_conversation", "empty the conversation; what you allowed stays"),
    Command("/ledger", "ledger", "list, search and revoke rules"),
    Command("/authority", "authority", "who holds what, and what was refused"),
    Command("/spend", "spend", "costs by day, repository, session and model"),
    Command("/new", "new_task", "start a new task, with nothing granted"),
    Command("/tab", "app.new_tab", "open another session in a new tab"),
    Command("/sessions", "app.overview", "every session and loop of this repository"),
    Command("/merge", "app.merge", "land this worktree, or open a pull request"),
    Command("/close", "close_tab", "close this tab; its session can be resumed"),
    Command("/export", "export", "save this session as Markdown"),
    Command("/find", "search", "search the transcript, folded output too"),
    Command("/copy", "copy_reply", "copy the last reply; drag to copy other text"),
    Command("/revoke", "revoke", "revoke the rule that you last added"),
    Command("/ps", "jobs", "what runs in the background: ports, logs, stop"),
    Command("/open", "open_server", "open the agent's server in your browser", argument="[PORT]"),
    Command("/history", "history", "search your earlier messages"),
    Command("/editor", "editor", "write the message in $EDITOR"),
    Command("/expand", "expand", "expand or fold commands, output and thinking"),
    Command("/sidebar", "side_bar", "show or hide the side bar"),
    Command("/theme", "theme", "switch the theme", argument="[NAME]"),
    Command("/help", "help", "list the keys and commands"),
    Command("/quit", "app.quit", "quit; the session can be resumed"),
)

OTHER_NAMES = {
    "/exit": "/quit",
    "/resume": "/sessions",
    "/rewind": "/undo",
    "/tasks": "/ps",
    "/permissions": "/ledger",
    "/cost": "/spend",
    "/usage": "/spend",
}
"""What the agents' own screens call these. A command of the agent's or the person's with such a name comes first."""


def named(name: str) -> Command | None:
    return next((command for command in COMMANDS if command.name == name.lower()), None)


def split(text: str) -> tuple[str, str] | None:
    """The name and the rest, if `text` has the form of a command. A path such as /etc/hosts does not."""
    match = re.fullmatch(r"(/[\w:-]*)(?:\s+(.*))?", text.strip(), re.DOTALL)
    if not match:
        return None
    return (match[1], match[2] or "")
