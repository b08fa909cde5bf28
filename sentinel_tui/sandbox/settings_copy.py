"""Takes the credentials out of a tool's settings file, and leaves the rest as it is."""

import os
import re

from sentinel_tui.repo.environment import is_secret_name, without_url_credentials
from sentinel_tui.repo.lazy_re import lazy

_SECRET_WORD = lazy(
    r"token|passw(or)?d|passphrase|secret|api_?key|auth(ident)?$|headers?$|^BUNDLE_\w+__(COM|ORG|IO)$", re.I
)
_HARMLESS_KEYS = {"signingkey", "always-auth", "npmalwaysauth"}
_SETTING = lazy(r"""(\s*)[#;]*\s*(?:-\s+)?["']?(//\S+?:[\w-]+|:?[\w.@/-]+)["']?(?:\s*[=:]\s*|\s+)(.*)""", re.DOTALL)
_INLINE = lazy(r"""\b([\w.-]+)(\s*[=:(]\s*|\s+)("[^"\n]*"|'[^'\n]*')""")
_IN_VALUE = lazy(
    r"(?:(?<=password=)|(?<=token=)|(?<=bearer )|(?<=authorization: basic ))[^\s\"';&<]+|(?<=/)t/[\w-]{16,}/"
    r"|\b(?:gh[pousr]_|github_pat_|glpat-|npm_(?!config)|pypi-)[\w-]{20,}",
    re.IGNORECASE,
)
_XML_COMMENT = lazy(r"<!--.*?-->", re.DOTALL)
_XML_CREDENTIALS = lazy(r"<(httpHeaders|packageSourceCredentials|apikeys)\b[^>]*(?<!/)>.*?</\1>", re.DOTALL)
_XML_VALUE = lazy(r"<([\w.-]+)(?:\s[^<>]*)?>(?:<!\[CDATA\[.*?\]\]>|[^<])*</\1>", re.DOTALL)
_NAMES_FILE = lazy(
    r"""^\s*(path|excludesfile|attributesfile|template|templatedir|hookspath|cafile|cainfo|sslcainfo|cert)"""
    r"""\s*=\s*"?([^"\n#;]+)""",
    re.IGNORECASE | re.MULTILINE,
)


def without_credentials(text: str) -> str:
    text = _IN_VALUE.sub("", without_url_credentials(text))
    if text.lstrip("\ufeff \t\r\n").startswith("<"):
        text = _XML_CREDENTIALS.sub("", _XML_COMMENT.sub("", text))
        return _XML_VALUE.sub(lambda found: "" if _is_secret_key(found[1]) else found[0], text)
    kept = []
    lines = text.splitlines(keepends=True)
    while lines:
        line = lines.pop(0)
        setting = _SETTING.fullmatch(line)
        if setting and _is_secret_key(setting[2]) and not setting[3].rstrip().endswith(("{", "(")):
            _drop_continuation(lines, setting[3].strip(), indent=len(setting[1]))
        elif line.lstrip().startswith("["):
            kept.append(line)  # A section's name, such as [credential "https://example.com"].
        else:
            kept.append(_INLINE.sub(_blanked, line))
    return "".join(kept)


def paths_named_in(text: str, file: str, home: str) -> tuple[list[str], list[str]]:
    """The further settings that git includes, and the rest: certificates, lists of ignored names, hooks."""
    included, others = [], []
    for key, value in _NAMES_FILE.findall(text):
        path = value.strip()
        if path.startswith("~/"):
            path = home + path[1:]
        if key.lower() == "path":
            included.append(os.path.join(os.path.dirname(file), path))
            continue
        is_folder_key = key.lower() in ("templatedir", "hookspath")
        if os.path.isabs(path) and os.path.isdir(path) == is_folder_key:
            others.append(path)
    return included, others


def _is_secret_key(key: str) -> bool:
    name = key.rpartition(":")[2]
    if name.lower() in _HARMLESS_KEYS:
        return False
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|\.", "_", name)
    return is_secret_name(words) or bool(_SECRET_WORD.search(name))


def _blanked(found: re.Match[str]) -> str:
    if _is_secret_key(found[1]):
        return f'{found[1]}{found[2]}""'
    return found[0]


def _drop_continuation(lines: list[str], value: str, indent: int) -> None:
    """Takes away the further lines of a value that has several."""
    closing = {'"""': '"""', "'''": "'''", "[": "]"}
    for start, end in closing.items():
        if value.startswith(start) and end not in value[len(start) :]:
            while lines and end not in lines.pop(0):
                pass
            return
    while lines and value.endswith("\\"):
        value = lines.pop(0).strip()
    while lines and lines[0].strip() and len(lines[0]) - len(lines[0].lstrip()) > indent:
        lines.pop(0)
