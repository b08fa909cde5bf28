"""Which values in a secret file or a variable are the secrets, and where they stand in a text."""

import json
import re
from base64 import b64decode
from collections.abc import Iterable, Iterator
from contextlib import suppress
from urllib.parse import parse_qsl, quote, unquote

from sentinel_tui.repo.environment import is_secret_name
from sentinel_tui.repo.lazy_re import lazy

MIN_PASSWORD = 6
MIN_KEY = 8

_SETTING = lazy(
    r"""(?<![\w.-])([\w.-]{1,100})["']?[ \t]*(?:[=: ][ \t]*(?:"((?:[^"\\]|\\.){1,8000})"|'([^']{1,8000})')"""
    r"""|(?:=|:[ \t])[ \t]*((?:(?![ \t]#)[^\r\n]){1,8000}))"""
)
# A setting that is commented out may still hold a working key.
_COMMENT = lazy(r"(?m)^[ \t]*#++(?![ \t]*(export )?\w+=).*")
_YAML_BLOCK = lazy(r"(?m)^([ \t]*)([\w.-]{1,100}):[ \t]*[|>][+-]?\r?\n((?:\1[ \t]+\S.*\n?)+)")
_XML_ELEMENT = lazy(r"<(\w{1,50})>([^<\n]{1,4000})</\1>")
_NETRC_PASSWORD = lazy(r"""\b(password)\s+"?([^\s"]+)""")
_PGPASS_PASSWORD = lazy(r"(?m)^(?:[^:\n]*:){4}(.+?)\r?$")
_HTPASSWD_HASH = lazy(r"(?m)^[^:\n]+:(\S+)")
_PRIVATE_KEY = lazy(r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(.*?)(?:-----END|\Z)", re.DOTALL)
_OPENSSH_HEADER = "b3BlbnNzaC1rZXktdjE"
_URL_LOGIN = lazy(r"""://([^\s/:@"']{0,200})(?::([^\s"'/]{1,500}))?@""")
_URL_QUERY = lazy(r"""://[^\s"'?]{1,500}\?([^\s"']+)""")
_INNER_SETTING = lazy(r"(?:[;&]|\s-{0,2}D?)([\w.-]{1,100})=([^;&\s]+)")
_SCHEME_AND_TOKEN = lazy(r"\b(?:Bearer|Basic) +([\w.+/=~-]{8,})")
_SHELL_DEFAULT = lazy(r"\$\{\w+:?[-=](.+)\}")
_LONG_WORD = lazy(r"[\w+/-]{16,}")
_CHANGE_OF_KIND = lazy(r"[a-z](?=[A-Z0-9])|[A-Z](?=[a-z0-9])|[0-9](?=[A-Za-z])")

_LIST_OF_SECRETS = lazy(r"env|\.vars|secret|(?<!\.)credentials$|tfvars", re.IGNORECASE)
_STAGE = lazy(r"(_(\d+|PROD|PRODUCTION|STAGING|DEV|TEST|LOCAL|LIVE|OLD|NEW|BASE|B64|BASE64|DATA|VALUE))+$")
_PASSWORD_NAME = lazy(
    r"(PASSWORD|PASSWD|PASSPHRASE|(^|_)PASS|_PWD|_PW|SECRET|TOKEN"
    r"|(API|SECRET|ACCESS|PRIVATE|SIGNING|ENCRYPTION|MASTER|AUTH|APP)_?KEY)$"
)
_PUBLIC_NAME = lazy(
    r"PUBLIC|PUBLISHABLE|(^|_)(ID|UUID|SHA|COMMIT|REVISION|VERSION|DIGEST|IMAGE|TAG|BUCKET|HOST|ARN|NAME|MODEL"
    r"|FILE|PATH|DIR|SOCK|CERT|CERTIFICATE)$"
)
_USUAL_WORD = lazy(
    r"(?>(true|false|none|null|undefined|enabled|disabled|required|optional|default|localhost|postgres|postgresql|mysql"
    r"|mariadb|mongodb|redis|rabbitmq|minioadmin|elastic|docker|password|passwd|secret|token|admin|example|sample|dummy"
    r"|testing|test|development|dev|production|staging|local|placeholder|unused|redacted|bearer|string|ollama|my|db"
    r"|root|user|api|key|change|replace|me|this|it|not|set|needed|fake|todo|[ _-])+)",
    re.IGNORECASE,
)
_PLACEHOLDER = lazy(
    r"<.*>|\{\{.*|\$\{.*|\$\(.*|\$(?-i:[A-Z_][A-Z0-9_]*|[a-z_]+)|(\w+[_-])?[x*.]+"
    r"|(\w+-)?your[ _-].*|.*[ _-]here|\[secret\]|[\[{|>].?",
    re.IGNORECASE,
)
_NUMBER = lazy(r"\d{1,7}[a-z]{0,3}|\d+(\.\d+)+(:\d+)?")
_PATH = lazy(r"(~|\.{0,2})/[\w.@ /-]*|[\w./-]+\.(json|pem|key|p8|p12|txt|ya?ml)")
_PLAIN_WORD = lazy(r"[A-Za-z_]{1,15}|\d+")
_WORD_START = r"(?:(?<![A-Za-z0-9_])|(?<=\\[nrt])|(?<=\s-p)|(?<=\dm))"


def values_in_file(path: str, text: str) -> set[str]:
    """The secrets in the text of a secret file. None holds a line break."""
    file_name = path.rpartition("/")[2]
    settings = list(_settings(file_name, text))
    values = {*_private_key_lines(text), *_in_urls(text)}
    for name, value in settings:
        values |= values_in_setting(name, value)
        # In a file that exists to hold secrets, a key may have any name.
        may_be_key = _LIST_OF_SECRETS.search(file_name) and not _PUBLIC_NAME.search(_upper_snake(name))
        if may_be_key and _is_key(value) and not _PATH.fullmatch(value):
            values.add(value)
    words = text.split()
    if len(words) == 1 and not re.search(r"[=:][^=]", words[0]) and _may_be_password(words[0]):
        values.add(words[0])
    elif _LIST_OF_SECRETS.search(file_name):
        values.update(filter(is_random, text.splitlines()))
    if file_name.endswith("_history"):
        # Typed commands hold prose too, as in `git commit -m "token: refresh it"`.
        values = {value for value in values if re.search(r"\d", value)}
    # A password that is also the name of the user or the database is no secret.
    names = {value for name, value in settings if re.search(r"(USER|NAME|DB|DATABASE)$", name.upper())}
    return {value for value in values if value not in names or is_random(value)}


def values_in_setting(name: str, value: str) -> set[str]:
    """The secrets in one variable or setting: its whole value, or parts such as the password of a URL."""
    name, value = _upper_snake(name), value.strip()
    if "PRIVATE KEY" in value:
        return set(_private_key_lines(value))
    if value.startswith("{") and (settings := _json_settings(value)):
        return {each for setting in settings for each in values_in_setting(*setting)}
    values = {*_in_urls(value), *_SCHEME_AND_TOKEN.findall(value)}
    for inner_name, inner_value in _INNER_SETTING.findall(value):
        values |= values_in_setting(inner_name, inner_value)
    if re.match(r"[\w+:]+://", value):
        if "WEBHOOK" in name or "://hooks." in value:
            values.update(filter(_is_key, re.split(r"[/?=&]", value)[3:]))
        return values
    for line in map(str.strip, value.splitlines()):
        if _is_secret_setting(name, line):
            values.add(line)
    return values


def spellings(value: str) -> set[str]:
    """The value as it is, and as programs write it in JSON and in a URL."""
    in_url = quote(value, safe="", errors="replace")
    return {value, json.dumps(value)[1:-1], json.dumps(value, ensure_ascii=False)[1:-1], in_url}


def spans_of(values: Iterable[str], text: str) -> list[tuple[int, int]]:
    """Where the values stand, in order, with overlaps joined. A plain word counts only as a whole word."""
    found = []
    for value in values:
        if value in text:
            found += [match.span() for match in re.finditer(_pattern(value), text)]
    spans: list[tuple[int, int]] = []
    for start, end in sorted(found):
        if spans and start < spans[-1][1]:
            spans[-1] = spans[-1][0], max(end, spans[-1][1])
        else:
            spans.append((start, end))
    return spans


def stands_in(value: str, text: str) -> bool:
    return value in text and bool(re.search(_pattern(value), text))


def is_random(word: str) -> bool:
    """In a key, digits and the two cases of letter alternate far more often than in a name or a path."""
    word = word.rstrip("=")
    if not _LONG_WORD.fullmatch(word) or not re.search(r"\d", word):
        return False
    return 4 * len(_CHANGE_OF_KIND.findall(word)) >= len(word)


def _pattern(value: str) -> str:
    if _PLAIN_WORD.fullmatch(value):
        return rf"{_WORD_START}{value}(?![A-Za-z0-9_])"
    return re.escape(value)


def _settings(file_name: str, text: str) -> Iterator[tuple[str, str]]:
    settings = _json_settings(text)
    if settings:
        yield from settings
        return
    if file_name.endswith("netrc"):
        yield from _NETRC_PASSWORD.findall(text)
    elif file_name == ".pgpass":
        yield from (("password", re.sub(r"\\(.)", r"\1", each)) for each in _PGPASS_PASSWORD.findall(text))
    elif file_name == ".htpasswd":
        yield from (("password", each) for each in _HTPASSWD_HASH.findall(text))
    for name, value in _XML_ELEMENT.findall(text):
        yield from ((name, value), (name, _without_entities(value)))
    yield from ((name, block) for _, name, block in _YAML_BLOCK.findall(text))
    is_kubernetes = "kind: Secret" in text
    for name, double_quoted, single_quoted, bare in _SETTING.findall(_COMMENT.sub("", text)):
        value = (double_quoted or single_quoted or bare).strip()
        if bare and file_name.endswith("_history"):
            value = value.partition(" ")[0]
        for reading in _readings(value, is_quoted=not bare):
            yield name, reading
        if is_kubernetes:
            with suppress(ValueError):
                yield name, b64decode(value, validate=True).decode()
        if "\\" in double_quoted:
            yield name, re.sub(r"\\(.)", r"\1", double_quoted.replace("\\n", "\n"))
        # A mapping on one line, or a setting behind a label.
        if bare and re.match(r"\{|[\w.-]+=[^=]", value):
            for part in re.split(r"[{},]", value)[:50]:
                inner = _SETTING.search(part)
                if inner:
                    yield inner[1], inner[2] or inner[3] or inner[4]


def _readings(value: str, *, is_quoted: bool) -> set[str]:
    """Programs differ on whether `#` starts a comment, backticks quote, and `${A:-b}` is expanded."""
    readings = {value, *_SHELL_DEFAULT.findall(value)}
    if not is_quoted:
        readings |= {value.partition("#")[0], value.strip("`")}
    return readings


def _json_settings(text: str) -> list[tuple[str, str]]:
    settings, pending = [], []
    if text.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            pending.append(("", json.loads(text)))
    while pending:
        name, value = pending.pop()
        if isinstance(value, dict):
            # As in Terraform's outputs, the name of a `value` is that of the object around it.
            pending += [(name if key == "value" else key, inner) for key, inner in value.items()]
        elif isinstance(value, list):
            pending += [(name, inner) for inner in value]
        elif isinstance(value, str):
            settings.append((name, value))
    return settings


def _private_key_lines(text: str) -> Iterator[str]:
    """Line by line, since a key is printed with line numbers, with indentation and with `\\n` for its line breaks."""
    for body in _PRIVATE_KEY.findall(text):
        for word in re.sub(r"\\+[nr]", " ", body).split():
            # Every OpenSSH key of one type starts with the same line.
            if re.fullmatch(r"[A-Za-z0-9+/=]{8,}", word) and not word.startswith(_OPENSSH_HEADER):
                yield word


def _in_urls(text: str) -> Iterator[str]:
    for user, password in _URL_LOGIN.findall(text):
        if password != user and _may_be_password(password):
            yield from (password, unquote(password))
        elif _is_key(user):
            yield user
    for query in _URL_QUERY.findall(text):
        for name, value in parse_qsl(query):
            if _is_secret_setting(_upper_snake(name), value) or (name == "sig" and _is_key(value)):
                yield value


def _upper_snake(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[.-]", "_", name).upper()


def _is_secret_setting(name: str, value: str) -> bool:
    name = _STAGE.sub("", name)
    if name.startswith("EXISTING_"):
        # As in Helm charts, this names a secret that is kept elsewhere.
        return False
    if "PASS" in name and _PASSWORD_NAME.search(name) and value.isdigit():
        return len(value) >= MIN_PASSWORD
    is_password = bool(_PASSWORD_NAME.search(name))
    if not is_password and (not is_secret_name(name) or _PUBLIC_NAME.search(name)):
        return False
    if not _may_be_password(value) or ("PUBLIC" in name and not is_password):
        return False
    if is_password or _is_key(value):
        return True
    # A name such as AUTH_USER only tells what a secret is for, and CACHE_KEY=user_profile is no key.
    is_mixed = re.search(r"[A-Za-z]", value) and re.search(r"\d", value) and not re.search(r"[/: ]", value)
    return is_secret_name(name.rpartition("_")[2]) and len(value) >= MIN_KEY and bool(is_mixed)


def _may_be_password(value: str) -> bool:
    if len(value) < MIN_PASSWORD:
        return False
    if is_random(value):
        return True
    return not any(pattern.fullmatch(value) for pattern in (_USUAL_WORD, _PLACEHOLDER, _NUMBER, _PATH))


def _is_key(value: str) -> bool:
    """One word, of which a long part is random."""
    if re.search(r"\s|://", value):
        return False
    return is_random(value) or any(map(is_random, re.findall(r"[A-Za-z0-9+]{16,}", value)))


def _without_entities(text: str) -> str:
    from html import unescape  # Its tables are slow to load, and few secret files are XML.

    return unescape(text)
