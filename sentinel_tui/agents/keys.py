"""What an agent's commands must not find in their environment, and what they must."""

from collections.abc import Iterable

from sentinel_tui.agents.catalog import PROVIDER_KEYS

COMMAND_MARK = "SENTINEL_COMMAND"
_LOGINS = (
    *("ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN", "AWS_BEARER_TOKEN_BEDROCK", "CODEX_ACCESS_TOKEN"),
    *("GOOGLE_CLOUD_ACCESS_TOKEN", "OPENCODE_AUTH_CONTENT"),
)


def key_names(environment: Iterable[str]) -> list[str]:
    """An agent can be set up for any provider, so every `_API_KEY` counts."""
    known = (name for names in PROVIDER_KEYS.values() for name in names)
    return sorted({*known, *_LOGINS, *(name for name in environment if name.endswith("_API_KEY"))})
