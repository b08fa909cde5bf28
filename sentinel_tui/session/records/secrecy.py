"""Keeps keys and tokens out of the journal and out of the environment of commands."""

import json
import re
from collections.abc import Mapping

_PROVIDER_VARIABLE = re.compile(
    r"(ANTHROPIC|CLAUDE|OPENAI|AZURE_OPENAI|CODEX|GOOGLE|GEMINI|SENTINEL|OPENROUTER|MISTRAL|GROQ|DEEPSEEK|XAI|TOGETHER"
    r"|FIREWORKS|CEREBRAS|COHERE|PERPLEXITY)_\w*(KEY|TOKEN|SECRET|HEADERS)|AWS_BEARER_TOKEN_BEDROCK"
)
_SECRET_VARIABLE = re.compile(r"(?:^|_)(?:KEY|APIKEY|TOKEN|SECRET|PASSWORD|PASSWD)$", re.IGNORECASE)
_SHORTEST_SECRET = 8
# These run over JSON, where a line starts after the two characters `\n`.
_KNOWN_FORMS = (
    r"(?:(?<![A-Za-z0-9+/])|(?<=\\[nrt]))"
    r"(?:sk-[\w-]{20,}|[sr]k_live_\w{16,}|gh[pousr]_\w{30,}|github_pat_\w{30,}|glpat-[\w-]{20,}|xox[abprs]-[\w-]{10,}"
    r"|AIza[\w-]{35}|A[KS]IA[A-Z0-9]{16}|npm_[A-Za-z0-9]{36}|hf_[A-Za-z0-9]{30,}|pypi-[\w-]{50,})"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----(?:[A-Za-z0-9+/= ]|\\[nrt])+"
)

# A value holds nothing that ends a JSON string or that a shell would run, so blanking it hides no command.
_VALUE = r"""[^\s"'`\\$&;|<>(){}\[\],]"""
_QUOTE = r"""(?:\\(?:\\\\)*"|')?"""
_SECRET_WORD = "(?:KEY|TOKEN|SECRET|PASSWORD|PASSWD)"
_AFTER_A_LABEL = tuple(
    re.compile(pattern)
    for pattern in (
        r"""(://[^\s"'\\/:@]{0,200}:)[^\s"'`\\$;|<>()/]{1,500}(?=@)""",
        rf"((?i:authorization){_QUOTE}: ?{_QUOTE}(?i:bearer|basic|token) +){_VALUE}+",
        rf"((?i:x-api-key|private-token|authorization): ?){_VALUE}{{16,}}",
        rf"({_SECRET_WORD}={_QUOTE})(?![/~.=]){_VALUE}{{{_SHORTEST_SECRET},}}",
        # As in YAML or JSON. The digit tells a secret from a type or a name in code.
        rf"((?i:password|passwd|secret|token|api_?key){_QUOTE}: {_QUOTE})(?={_VALUE}{{0,200}}\d)[\w+/=!@#%*-]{{8,}}",
        rf"((?:--|[?&])(?:api[_-]?key|(?:access[_-])?token|password)={_QUOTE}){_VALUE}{{{_SHORTEST_SECRET},}}",
    )
)


def without_provider_keys(environment: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in environment.items() if not _PROVIDER_VARIABLE.fullmatch(name)}


class Redactor:
    """Blanks the environment's secrets, well-known forms of key, and what a label marks as secret, in JSON text."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        values = {
            json.dumps(value, ensure_ascii=False)[1:-1]
            for name, value in environment.items()
            if _SECRET_VARIABLE.search(name) and len(value) >= _SHORTEST_SECRET and not _is_ordinary(value)
        }
        self._pattern = re.compile("|".join([*map(re.escape, sorted(values, key=len, reverse=True)), _KNOWN_FORMS]))

    def __call__(self, encoded: str) -> str:
        encoded = self._pattern.sub("[secret]", encoded)
        for labelled in _AFTER_A_LABEL:
            encoded = labelled.sub(r"\1[secret]", encoded)
        return encoded


def _is_ordinary(value: str) -> bool:
    """A plain word, a number or a path also stands in the JSON for other reasons, and blanking it would break that."""
    return bool(re.fullmatch(r"[A-Za-z][a-z_]{,19}|[\d.]+|/.*", value))
