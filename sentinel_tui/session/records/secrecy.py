"""Keeps keys and tokens out of the journal."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from sentinel_tui.repo.classify import is_secret
from sentinel_tui.repo.environment import is_secret_name

BLANK = "[secret]"
SHORTEST_SECRET = 8
PIECE = 12
"""A known key is also looked for in pieces of this length, since an agent may have cut or wrapped it."""
LEARNED_CHARACTERS = 65_536
MOST_LEARNED_FROM_A_FILE = 200

_SETTING = re.compile(
    r"""(?<![\w.-])([\w.-]{1,100})["']?[ \t]*(?:[=: ][ \t]*(?:"([^"\n]{1,4000})"|'([^'\n]{1,4000})')"""
    r"""|=[ \t]*((?:(?! #)[^\r\n]){1,4000})|[: ][ \t]*([^\s"',=]{1,4000}+)(?!=\S))"""
)
_LONG_WORD = re.compile(r"[\w+/-]{16,}")
_CHANGE_OF_KIND = re.compile(r"[a-z](?=[A-Z0-9])|[A-Z](?=[a-z0-9])|[0-9](?=[A-Za-z])")

# What follows runs over JSON, where a line starts after the two characters `\n`.
_START = r"(?:(?<![A-Za-z0-9+/])|(?<=\\[nrt]))"
# A value holds nothing that ends a JSON string or that a shell would run, so blanking it hides no command.
_VALUE = r"""[^\s"'`\\$&;|<>(){}\[\],]"""
_QUOTE = r"""(?:\\(?:\\\\)*"|')?"""
_LONG = f"{{{SHORTEST_SECRET},}}"
_WORD = re.compile(r"(?:(?<!\\)|(?=[^nrtbfu]))[\w+/=-]{12,}")
_FORMS = {
    "sk- sk_live_ rk_live_": r"sk-[\w-]{20,}|[sr]k_live_\w{16,}",
    "ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ glpat-": r"gh[pousr]_\w{30,}|github_pat_\w{30,}|glpat-[\w-]{20,}",
    "aiza akia asia ya29.": r"AIza[\w-]{35}|A[KS]IA[A-Z0-9]{16}|ya29\.[\w.-]{30,}",
    "xox npm_ hf_ pypi-": r"xox[abprs]-[\w-]{10,}|npm_[A-Za-z0-9]{36}|hf_[A-Za-z0-9]{30,}|pypi-[\w-]{50,}",
    "gsk_ xai-": r"(?:gsk_|xai-)[A-Za-z0-9]{40,}",
    ".eyj": r"eyJ[\w-]{8,2000}\.eyJ[\w-]{8,8000}\.[\w-]{8,}",
}
_RULES = {
    **{hints: f"(){_START}(?:{form})" for hints, form in _FORMS.items()},
    "-----begin": r"()-----BEGIN [A-Z ]*PRIVATE KEY-----(?:[A-Za-z0-9+/= ]|\\+[nrt])+",
    # The end of a key whose start was cut away.
    "-----end": r"(\\n)(?:[A-Za-z0-9+/=]{1,100}(?:\\+[rn]){1,2}){1,120}(?=-----END [A-Z ]*PRIVATE KEY)",
    "://": r"""(://[^\s"'\\/:@]{0,200}:)[^\s"'`\\$;|<>()/]{1,500}(?=@)""",
    "authorization": rf"((?i:authorization){_QUOTE}: ?{_QUOTE}(?i:bearer|basic|token) +){_VALUE}+",
    "x-api-key private-token authorization cookie:": (
        rf"((?i:x-api-key|private-token|authorization|cookie): ?){_VALUE}{{16,}}"
    ),
    "password= passphrase=": rf"""(PASS(?:WORD|PHRASE)=(?=["'\\]){_QUOTE})[^"'`\\$&;|<>]{{8,200}}(?=['\\])""",
    "key= token= secret= password= passwd= pass=": (
        rf"((?:KEY|TOKEN|SECRET|PASSWORD|PASSWD|_PASS)={_QUOTE})(?![~.=]|/(?![A-Za-z0-9+/]{{39}})){_VALUE}{_LONG}"
    ),
    # As in YAML, JSON or INI. The digit tells a secret from a type or a name in code.
    "passw secret token key": (
        rf"((?i:password|passwd|secret|token|api_?key|access_key){_QUOTE}(?:: | = ){_QUOTE})"
        rf"(?={_VALUE}{{0,200}}\d)[\w+/=!@#%*-]{_LONG}(?![\w.(\[])"
    ),
    "key= token= password=": (rf"((?:--|[?&])(?:api[_-]?key|(?:access[_-])?token|password)={_QUOTE}){_VALUE}{_LONG}"),
    "--api --token --password": rf"(--(?:api-key|token|password) {_QUOTE})(?={_VALUE}{{0,200}}\d){_VALUE}{_LONG}",
    "curl": rf"""(curl [^"\\|;&]{{0,200}}?(?<= )(?:-u|--user) {_QUOTE}[\w.@-]{{0,100}}:){_VALUE}+""",
}
"""Each pattern keeps its first group. It runs only on text that holds one of its lower-case hints, which is quicker."""


class Redactor:
    """Blanks known secrets, well-known forms of key, and what a label marks as secret, in JSON text."""

    def __init__(self, environment: Mapping[str, str], tree: Path | None = None) -> None:
        """Knows the secrets of the environment, and of files such as `.env` at the top of `tree`."""
        self._values: list[str] = []
        self._pieces: set[str] = set()
        self._blanked: dict[str, str] = {}
        self._know(value for name, value in environment.items() if _is_secret_setting(name, value))
        if tree:
            with suppress(OSError):
                self.learn(f"{tree}/{name}" for name in os.listdir(tree))

    def learn(self, paths: Iterable[str]) -> None:
        """Comes to know what the secret files among these hold, so that it is blanked even without its label."""
        for path in paths:
            if is_secret(path) and os.path.isfile(path):
                with suppress(OSError), open(path, encoding="utf-8-sig", errors="replace") as file:
                    self._know(_secrets_in(file.read(LEARNED_CHARACTERS))[:MOST_LEARNED_FROM_A_FILE])

    def __call__(self, encoded: str) -> str:
        for value in self._values:
            encoded = encoded.replace(value, BLANK)
        if pieces := [piece for piece in self._pieces if piece in encoded]:
            encoded = _WORD.sub(lambda word: BLANK if any(each in word[0] for each in pieces) else word[0], encoded)
        lowered = encoded.lower()
        for hints, pattern in _RULES.items():
            if any(hint in lowered for hint in hints.split()):
                encoded = re.sub(pattern, rf"\1{BLANK}", encoded)
        return encoded

    def again(self, encoded: str) -> str:
        """For a list that is stored at every step: only the objects that are new since the last time are searched."""
        parts = re.split(r'\},\{"(?=\w)', encoded)  # No JSON string can hold this.
        self._blanked = {part: self._blanked.get(part) or self(part) for part in parts}
        return '},{"'.join(self._blanked[part] for part in parts)

    def _know(self, secrets: Iterable[str]) -> None:
        for secret in secrets:
            if (value := json.dumps(secret, ensure_ascii=False)[1:-1]) in self._values:
                continue
            self._values.append(value)
            self._blanked = {}
            if _is_random(word := secret.rstrip("=")):
                pieces = (word[at : at + PIECE] for at in (*range(0, len(word) - PIECE, PIECE), len(word) - PIECE))
                self._pieces.update(piece for piece in pieces if _is_mixed(piece))
        self._values.sort(key=len, reverse=True)


def _secrets_in(text: str) -> list[str]:
    settings = ((name, "".join(forms).strip()) for name, *forms in _SETTING.findall(text))
    # Whoever wrote the file could otherwise name a word of the journal's own, and so break it.
    named = [value for name, value in settings if _is_secret_setting(name, value) and _is_mixed(value)]
    return named + list(filter(_is_random, _LONG_WORD.findall(text)))


def _is_random(word: str) -> bool:
    """In a key, digits and the two cases of letter alternate far more often than in a name or a path."""
    is_likely = _LONG_WORD.fullmatch(word) and re.search(r"\d", word)
    return bool(is_likely) and 4 * len(_CHANGE_OF_KIND.findall(word)) >= len(word)


def _is_mixed(word: str) -> bool:
    return bool(re.search("[A-Za-z]", word) and re.search(r"[\d!@#$%^&*]", word)) or len(word) >= 20


def _is_secret_setting(name: str, value: str) -> bool:
    """A plain word, a number or a path also stands in the JSON for other reasons, and blanking it would break that."""
    is_ordinary = re.fullmatch(r"[A-Za-z][a-z_]{,19}|[\d.]+|[/~$].*|\w+://[^@?]{,60}|[a-z]+(\.[\w-]+)+", value)
    if len(value) < SHORTEST_SECRET or not is_secret_name(name := name.replace("-", "_")):
        return False
    if _is_random(value.rstrip("=")):
        return True
    # A name such as AUTH_USER only tells what a secret is for.
    return not is_ordinary and bool(is_secret_name(name.rpartition("_")[2]) or name == "MYSQL_PWD")
