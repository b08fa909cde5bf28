"""Which of the screen's requests reach the server, and with which of their fields. Whatever is not listed does not."""

from fnmatch import fnmatchcase

from sentinel_tui.agents.child import Message
from sentinel_tui.agents.codex.commands import COMMANDS

# None of these starts a model request or changes how a conversation is held.
_PASSED = (
    *("*/read", "*/list", "account/*", "accountSession/*", "fuzzyFileSearch*", "feedback/*", "server/diagnostics"),
    *("thread/search*", "thread/name/set", "thread/readState/update", "thread/metadata/update", "thread/revert"),
    *("thread/archive", "thread/unarchive", "thread/delete", "thread/unsubscribe", "thread/backgroundTerminals/*"),
    *("thread/goal/get", "thread/section/move", "threadSection/*", "plugin/installed", "memory/status"),
    *("mcpServer/oauth/login", "config/value/write", "config/batchWrite", "skills/config/write"),
    # The person's own doing: what the screen runs or reads for itself, as for /diff.
    *("command/exec*", "fs/*"),
)
_MODEL_CHOICES = ("model", "effort", "summary", "personality", "serviceTier", "collaborationMode")
_MESSAGE = ("input", "clientUserMessageId", "additionalContext")
_OPENING = ("model", "modelProvider", "personality", "serviceTier")
_FIELDS = {
    "thread/start": (*_OPENING, "historyMode", "sessionStartSource", "threadSource"),
    "thread/resume": (*_OPENING, "threadId", "excludeTurns", "initialTurnsPage"),
    "thread/fork": (*_OPENING, "threadId", "excludeTurns", "beforeTurnId", "lastTurnId", "threadSource"),
    "turn/start": (*_MESSAGE, *_MODEL_CHOICES, "serviceTierForTurn", "turnTrigger"),
    "turn/steer": _MESSAGE,
    "thread/settings/update": ("threadId", *_MODEL_CHOICES),
}
CHOSEN_SETTINGS = (
    "model_reasoning_effort",
    "model_reasoning_summary",
    "model_verbosity",
    "personality",
    "service_tier",
)


def is_passed(method: str) -> bool:
    return any(fnmatchcase(method, pattern) for pattern in _PASSED)


def changes_permissions(params: Message) -> bool:
    return any(params.get(name) for name in ("approvalPolicy", "approvalsReviewer", "permissions", "sandboxPolicy"))


def allowed_fields(method: str, params: Message) -> Message:
    """Leaves out approvals, the sandbox, the folder and the screen's own tools."""
    return {name: params[name] for name in _FIELDS[method] if name in params}


def opening(method: str, params: Message, options: Message) -> Message:
    """A request that opens a conversation, with Sentinel's `options` and the person's choice of model."""
    chosen = {name: value for name, value in (params.get("config") or {}).items() if name in CHOSEN_SETTINGS}
    return {
        **allowed_fields(method, params),
        **options,
        "model": params.get("model") or options["model"],
        "config": chosen | options["config"],
    }


def message_text(params: Message) -> str:
    return "\n".join(each["text"] for each in params["input"] if each["type"] == "text")


def typed_part(text: str) -> str:
    """The screen does not say what was pasted, so a message of several lines is taken to hold a paste."""
    return "" if "\n" in text.strip() else text


def review_prompt(target: Message) -> str:
    """Codex's own review runs in a sub-agent, so an ordinary turn does the job."""
    subjects = {
        "baseBranch": f"Review the changes since this branch left {target.get('branch')}.",
        "commit": f"Review commit {target.get('sha')}.",
        "custom": target.get("instructions", ""),
    }
    return COMMANDS["review"].with_arguments(subjects.get(target["type"], ""))
