"""Keeps keys and tokens out of the journal."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from sentinel_tui.repo.blank import BLANK
from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.repo.live_secrets import LiveSecrets
from sentinel_tui.repo.secret_values import MIN_KEY, is_random, spans_of

PIECE = 12
"""A known key is also looked for in pieces of this length, since an agent may have cut or wrapped it."""

_JSON_STRING = lazy(r'"(?>(?:[^"\\]++|\\.)*)"')

# What follows runs over JSON, where a line starts after the two characters `\n`.
_START = r"(?:(?<![A-Za-z0-9+/])|(?<=\\[nrt])|(?<=://))"
# A value holds nothing that ends a JSON string or that a shell would run, so blanking it hides no command.
_VALUE = r"""[^\s"'`\\$&;|<>(){}\[\],]"""
_QUOTE = r"""(?:\\(?:\\\\)*"|')?"""
_LONG = f"{{{MIN_KEY},}}"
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

# These run over plain text, and only where blanking too much costs nothing.
_LABEL = r"(?:key|token|secret|pass(?:word|wd|phrase)?|pwd|credentials?|auth|cookie)"
_ANY_VALUE = r"""(?!<\w+>|\[secret\])(?:'[^']+'|"[^"]+"|[^\s'"&;|]+)"""
_AFTER_A_LABEL = lazy(
    "("
    + "|".join(
        (
            r"\b(?:bearer|basic|identified by)\s+",
            r"""authorization["']?\s*:\s*["']?(?:\w+\s+)?""",
            rf"""{_LABEL}(?:[_-]\w{{1,30}})?["'\]]{{0,4}}\s*[=:](?![=:])\s*["']{{0,4}}""",
            rf"\s--?[\w-]{{0,30}}{_LABEL}\s+(?!-)",
            r"""\s(?:-u|--user)[\s=]*["']?[^\s:'"]+:""",
            r"\b(?:mysql|mariadb|sshpass|mongo|login)\w*\s(?:[^\n;|&]{0,200}?\s)?-p\s*",
            r"\bredis-cli\s(?:[^\n;|&]{0,200}?\s)?-a\s*",
        )
    )
    + f"){_ANY_VALUE}",
    re.IGNORECASE,
)
_IN_A_URL = lazy(r"(://[^/:@\s]*:)[^/@\s]+(?=@)")
_LONG_AND_RANDOM = lazy(r"(?<![\w+])(?=[A-Za-z+]*\d)(?=[\d+]*[A-Za-z])[A-Za-z0-9+]{24,}")


class Redactor:
    """Blanks known secrets, well-known forms of key, and what a label marks as secret, in JSON text."""

    def __init__(self, environment: Mapping[str, str], tree: Path | None = None) -> None:
        """Starts with the secrets of the environment, and of files such as `.env` at the top of `tree`."""
        home = ""
        if tree and environment.get("HOME"):
            home = os.path.realpath(environment["HOME"])
        self.secrets = LiveSecrets(environment, str(tree or ""), home)
        self._values: frozenset[str] = frozenset()
        self._encoded: dict[str, str] = {}
        self._pieces: set[str] = set()
        self._blanked: dict[str, str] = {}
        if tree:
            with suppress(OSError):
                self.secrets.learn(f"{tree}/{name}" for name in os.listdir(tree))

    def __call__(self, encoded: str) -> str:
        self._catch_up()
        if present := [value for spelled, value in self._encoded.items() if spelled in encoded]:
            encoded = _JSON_STRING.sub(lambda string: _without(present, string[0]), encoded)
        if pieces := [piece for piece in self._pieces if piece in encoded]:
            encoded = _WORD.sub(lambda word: BLANK if any(each in word[0] for each in pieces) else word[0], encoded)
        lowered = encoded.lower()
        for hints, pattern in _RULES.items():
            if any(hint in lowered for hint in hints.split()):
                encoded = re.sub(pattern, rf"\1{BLANK}", encoded)
        return encoded

    def again(self, encoded: str) -> str:
        """For a list that is stored at every step: only the objects that are new since the last time are searched."""
        self._catch_up()
        parts = re.split(r'\},\{(?="\w)', encoded)  # No JSON string can hold this.
        self._blanked = {part: self._blanked.get(part) or self(part) for part in parts}
        return "},{".join(self._blanked[part] for part in parts)

    def in_text(self, text: str) -> str:
        """The same for plain text."""
        return str(json.loads(self(json.dumps(text, ensure_ascii=False))))

    def widely(self, text: str) -> str:
        """For plain text. Also blanks any value after a label, however short, and any long random word."""
        text = _IN_A_URL.sub(rf"\1{BLANK}", self.in_text(text))
        text = _AFTER_A_LABEL.sub(rf"\1{BLANK}", text)
        return _LONG_AND_RANDOM.sub(BLANK, text)

    def _catch_up(self) -> None:
        values = self.secrets.ever_seen
        if values is self._values:
            return
        self._encoded = {json.dumps(value, ensure_ascii=False)[1:-1]: value for value in values}
        self._pieces = {piece for value in values if is_random(value) for piece in _pieces_of(value.rstrip("="))}
        self._blanked = {}
        # Last, since the journal's writer thread and the event loop may both be here.
        self._values = values


def blanked(text: str, spans: Iterable[tuple[int, int]]) -> str:
    """The spans are in order, and do not overlap."""
    kept, position = [], 0
    for start, end in spans:
        kept.append(text[position:start])
        position = end
    return BLANK.join([*kept, text[position:]])


def _without(values: list[str], json_string: str) -> str:
    text = json.loads(json_string)
    spans = spans_of(values, text)
    # One word alone may be a name of the journal's own, such as an event's type.
    if not spans or re.fullmatch(r"[A-Za-z_]{1,19}", text):
        return json_string
    return json.dumps(blanked(text, spans), ensure_ascii=False)


def _pieces_of(key: str) -> list[str]:
    starts = [*range(0, len(key) - PIECE, PIECE), len(key) - PIECE]
    pieces = [key[start : start + PIECE] for start in starts]
    return [piece for piece in pieces if re.search("[A-Za-z]", piece) and re.search(r"\d", piece)]
