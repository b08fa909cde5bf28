"""Which environment variables are secret, and which are the keys of model providers."""

import re
from collections.abc import Collection, Iterable, Mapping

from sentinel_tui.repo.lazy_re import lazy

COMMAND_MARK = "SENTINEL_COMMAND"
"""Set for every command of an agent, so that its processes can be told from the person's."""
AGENT_MARK = "SENTINEL_AGENT_PROCESS"
"""Its value names one run of an agent's program, for all that it starts."""

PROVIDER_KEYS = {
    "anthropic": ("ANTHROPIC_API_KEY",),
    "openai": ("OPENAI_API_KEY",),
    "google": ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
}
"""Where the built-in agent looks for each provider's key."""

_LOGINS = (
    "ANTHROPIC_AUTH_TOKEN",
    "ANTHROPIC_CUSTOM_HEADERS",
    "ANTHROPIC_FOUNDRY_API_KEY",
    "AWS_BEARER_TOKEN_BEDROCK",
    "CLAUDE_CODE_OAUTH_TOKEN",
    "CODEX_ACCESS_TOKEN",
    "COPILOT_GITHUB_TOKEN",
    "GOOGLE_CLOUD_ACCESS_TOKEN",
    "OPENCODE_AUTH_CONTENT",
)
_OF_A_KNOWN_PROVIDER = lazy(
    r"(ANTHROPIC|CLAUDE|OPENAI|AZURE_OPENAI|CODEX|GOOGLE|GEMINI|SENTINEL|OPENROUTER|MISTRAL|GROQ|DEEPSEEK|XAI|TOGETHER"
    r"|FIREWORKS|CEREBRAS|COHERE|PERPLEXITY|OPENCODE|ZAI|ZHIPU|MOONSHOT|KIMI|MINIMAX|DASHSCOPE|AI_GATEWAY)"
    r"_\w*(KEY|TOKEN|SECRET|HEADERS)"
)
_SECRET_NAME = lazy(
    r"(?:^|_)(?:API|AUTH|ACCESS|SECRET|PRIVATE|CLIENT)?"
    r"(?:KEYS?|TOKEN|SECRETS?|PASS(?:WORD|WD|PHRASE)?|CREDENTIALS?|AUTH|PAT|DSN|COOKIE|WEBHOOK)(?:_|$)"
    r"|^PGPASSWORD$|(?:SQL|DB|ADMIN|ROOT)_PWD$|CONNECTION_?STRING$"
    r"|(?:DATABASE|DB|REDIS|MONGO\w{0,30}|POSTGRES\w{0,30}|AMQP)_UR[LI]$",
    re.IGNORECASE,
)
_HARMLESS_NAME = lazy(r"GIT_CONFIG_KEY_\d+")
_SECRET_VALUE = lazy(r"://[^/@\s]*:[^/@\s]+@|PRIVATE KEY-----|^authorization:", re.IGNORECASE)
_URL_CREDENTIALS = lazy(r"(?<=://)(?<!ssh://)[^/\s\"'<>]+@")
_PROXY_OR_INDEX = lazy(r".*(_PROXY|INDEX(_URL)?|_REGISTRY|GOPROXY)", re.IGNORECASE)


def is_secret_name(name: str) -> bool:
    """Whether a variable or a setting of this name is likely to hold a secret."""
    return bool(_SECRET_NAME.search(name.replace("-", "_"))) and not _HARMLESS_NAME.fullmatch(name)


def is_provider_key(name: str) -> bool:
    """An agent can be set up for any provider, so every `_API_KEY` counts."""
    return name.endswith("_API_KEY") or _is_of_a_known_provider(name)


def key_names(environment: Iterable[str]) -> list[str]:
    """The variables to unset for an agent's commands. An agent may set the usual ones itself, so they always count."""
    usual = [name for names in PROVIDER_KEYS.values() for name in names]
    present = [name for name in environment if is_provider_key(name)]
    return sorted({*usual, *_LOGINS, *present})


def without_provider_keys(environment: Mapping[str, str], granted: Collection[str] = ()) -> dict[str, str]:
    """`granted` holds `$NAME` for each variable that the person let the command read.

    A grant brings back a key such as STRIPE_API_KEY, but never that of a known provider.
    """
    kept = {}
    for name, value in environment.items():
        is_granted = f"${name}" in granted and not _is_of_a_known_provider(name)
        if is_granted or not is_provider_key(name):
            kept[name] = value
    return kept


def without_secrets(environment: Mapping[str, str], granted: Collection[str], *, network: bool) -> dict[str, str]:
    """The environment of a command in the sandbox."""
    kept = {}
    for name, value in without_provider_keys(environment, granted).items():
        # The address of a proxy or a package index is of no use without its password.
        is_needed = network and _PROXY_OR_INDEX.fullmatch(name)
        is_secret = is_secret_name(name) or (_SECRET_VALUE.search(value) and not is_needed)
        if f"${name}" in granted or not is_secret:
            kept[name] = value
    return kept


def with_bare_addresses(environment: Mapping[str, str], granted: Collection[str]) -> dict[str, str]:
    """Takes the credentials out of package indexes' addresses, so that the address itself can be kept."""
    bare = dict(environment)
    for name, value in environment.items():
        if _PROXY_OR_INDEX.fullmatch(name) and f"${name}" not in granted:
            bare[name] = without_url_credentials(value)
    return bare


def without_url_credentials(text: str) -> str:
    """A name alone counts too, since a token often stands in its place. That of an ssh address is no secret."""
    return _URL_CREDENTIALS.sub("", text)


def _is_of_a_known_provider(name: str) -> bool:
    return name in _LOGINS or bool(_OF_A_KNOWN_PROVIDER.fullmatch(name))
