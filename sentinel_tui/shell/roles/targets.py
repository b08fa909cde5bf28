"""Adds to a shape what says where a call acts and by how much: remote targets, request paths and amounts."""

import os
import re
from hashlib import sha256
from urllib.parse import unquote

from sentinel_tui.repo.environment import is_secret_name
from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.shell.arguments import values_of
from sentinel_tui.shell.previews import is_preview
from sentinel_tui.shell.roles.call import COMPUTED, ProgramCall
from sentinel_tui.shell.segment_builder import quoted, without_password
from sentinel_tui.shell.values import DIGITS, Unknown, Value

MAX_LEADING_WORDS = 4

_CHANGING_VERB = lazy(
    r"(\w+[-:])?(sync|bisync|mirror|cp|copy|copyto|mv|move|moveto|put|push|upload|deploy|publish|release|promote|restore"
    r"|rollback|revert|scale|resize|set|version|bump|use|pin|migrate|upgrade|downgrade|apply|import|mb|backup|send"
    r"|produce|restart|stop|kill|cancel|revoke|grant|transfer|refund|rotate|expire|retain|keep|alter|failover"
    r"|local|global|default|allow|deny|install|switch|enable|disable|undo|down|goto|force)([-:]\w+)?"
)
_NAMES_TARGET = lazy(
    r"(^-+|[-_])(host(name)?|server|addr(ess)?|url|uri|endpoint|bucket|remote|repo(sitory)?|registry|cluster|instance"
    r"|topic|queue|stack|site|zone|region|tenant|org|account|namespace|database|db|keyspace|broker|dest(ination)?)s?"
    r"([-_](name|id))?$"
)
_NAMES_AMOUNT = lazy(
    r"keep|retain|retention|older|expir|ttl|(max|min)-age|replica|instances|capacity|nodes|partitions|percent|weight"
    r"|amount|quota|revision|version|^--(to|steps?|scale)$"
)
_NAMES_NO_EFFECT = lazy(
    r"timeout|limit|tail|lines|jobs|wait|interval|retr(y|ies)|page|depth|verbos|max-(items|results)"
)
_REMOTE = lazy(r"(?!https?:)[A-Za-z][\w+.-]*://.*|([\w.-]+@[\w.-]+|[A-Za-z][\w-]*):(?!//)\S*|[\w.-]+@[\w.-]+")
_ADDRESS = lazy(r"(https?://[^/?#\s]*|[\w.-]*:[\d\0]+(?=[/?]|$)|localhost(?=/)|:(?=/))([^#\s]*).*", re.IGNORECASE)
_VERSION = lazy(r"v?\d+\.\d+\.\d+\S*")
_METHOD = lazy(r"post|put|patch|delete", re.IGNORECASE)
_BODY_FLAG = lazy(r"--(post|body)-(data|file)|--(data|form|raw|field|raw-field|upload)(-\w+)?|-d")
_BODY_ITEM = lazy(r"[\w.\[\]-]*(=(?!=)|:=|@).*", re.DOTALL)
_DELETING_PATH = lazy(
    r"[/:=_.-](delete|purge|destroy|drop|truncate|wipe|flush(all|db)?|prune|erase)(?![a-z])|(?<=[a-z])(Delete|Purge)(?![a-z])"
    r"|=(DELETE|Delete|Purge)"
)
_DELETING_OVERRIDE = lazy(r"(x-(http-)?method[\w-]*:\s*|_method=)delete", re.IGNORECASE)
_TOKEN = lazy(r"(?=[\w-]{0,200}\d)[\w-]{20,}")


def note_targets(call: ProgramCall, stdin: Value | None) -> None:
    if call.builder.grade in ("look", "edit") or not (call.arguments.flags or call.arguments.operands):
        return
    values = values_of(call.arguments)
    is_sending = _is_sending(call, values, stdin)
    if is_sending:
        _refuse_computed_address(call)
    guessed = [each for each in values if each[1] in ("auto", "unknown", "url")]
    is_changing = bool(guessed) and (is_sending or _has_changing_verb(call))
    for flag, role, value in guessed:
        address = _ADDRESS.fullmatch(value)
        if is_sending and (address or role == "url"):
            _note_request(call, value)
        elif address and not is_changing:
            # A path that is only fetched stays out of the shape.
            if role != "url" and "://" not in value:
                _note(call, flag, address[1])
        elif role != "url" and _matters(call, flag, value, is_changing=is_changing):
            _note(call, flag, value)
    if is_changing and call.program.name == "@unknown":
        for flag, _, value in values:
            if flag in ("--port", "--count"):
                _note(call, flag, value)
    if any(role in ("field", "data", "auto") and _DELETING_OVERRIDE.match(value) for _, role, value in values):
        call.builder.raise_to("destroy", "It asks a server to delete something.")


def _is_sending(call: ProgramCall, values: list[tuple[str, str, str]], stdin: Value | None) -> bool:
    """Whether it makes a request that is not a GET."""
    flags = call.arguments.flags
    if "url" in call.program.operands:
        methods = [flag.value for flag in flags if flag.name in ("-X", "--request")]
        methods += [value for name, _, value in values if name == "--method"]
        if any(str(method).upper() not in ("GET", "HEAD", "OPTIONS") for method in methods):
            return True
        has_body = any(flag.role in ("data", "upload") or _BODY_FLAG.fullmatch(flag.name) for flag in flags)
        return has_body and not any(flag.name in ("-G", "--get") for flag in flags)
    guessed = [value for _, role, value in values if role in ("auto", "unknown")]
    if any(map(_METHOD.fullmatch, guessed)):
        return True
    if not call.program.sends_items and "api" not in guessed[:1] and not any(map(_ADDRESS.fullmatch, guessed)):
        return False
    has_item = any(_BODY_ITEM.fullmatch(value) for value in guessed)
    return has_item or stdin is not None or any(_BODY_FLAG.fullmatch(flag.name) for flag in flags)


def _refuse_computed_address(call: ProgramCall) -> None:
    arguments = call.arguments
    addresses = [*arguments.operands, *(flag.value for flag in arguments.flags if flag.role == "url")]
    if any(isinstance(each, Unknown) and "://" in each.start for each in addresses):
        call.builder.confusion = COMPUTED


def _has_changing_verb(call: ProgramCall) -> bool:
    words = [*call.program.name.split()[1:], *call.arguments.operands[:MAX_LEADING_WORDS]]
    words += [flag.name[2:] for flag in call.arguments.flags if flag.name.startswith("--") and flag.role == "unknown"]
    return any(isinstance(word, str) and _CHANGING_VERB.fullmatch(word) for word in words)


def _matters(call: ProgramCall, flag: str, value: str, *, is_changing: bool) -> bool:
    if not value or re.search(r"\s", value) or is_secret_name(flag.replace("-", "_")):
        return False
    if _REMOTE.fullmatch(value):
        return "::" not in value or is_changing or "@" in value
    if _is_local_path(call, value) or _NAMES_NO_EFFECT.search(flag):
        return False
    if is_changing or _VERSION.fullmatch(value) or _NAMES_TARGET.search(flag) or _NAMES_AMOUNT.search(flag):
        return True
    return bool(flag) and call.program.grade == "reach" and value.isdigit()


def _is_local_path(call: ProgramCall, value: str) -> bool:
    """`store/invoices` may name a bucket, unless `store` is here."""
    if value.startswith(("/", ".", "~")):
        return True
    return os.path.lexists(os.path.join(call.builder.cwd, value.partition("/")[0]))


def _note_request(call: ProgramCall, url: str) -> None:
    address, _, query = re.sub(r"(?i)^https?://([^/@]*@)?", "", url).partition("#")[0].partition("?")
    host, _, path = address.partition("/")
    if _DELETING_PATH.search(unquote(f"/{path}?{query}")) and not is_preview(call.arguments):
        call.builder.raise_to("destroy", "Its address says that it deletes.")
    host = re.sub(r"^127\.0\.0\.1\b", "localhost", host.rpartition("@")[2])
    path = re.sub(r"(?<![^/])\d+(?![^/])", DIGITS, path)
    fields = "&".join(map(without_password, query.split("&")))
    target = f"{host}/{path}?{fields}".removesuffix("?")
    call.builder.details.append(quoted(_without_tokens(target)))


def _note(call: ProgramCall, flag: str, value: str) -> None:
    builder = call.builder
    value = without_password(value)
    if quoted(value) not in builder.literals and f"{flag}={quoted(value)}" not in builder.flags:
        text = quoted(_without_tokens(value))
        if flag:
            builder.details.append(f"{flag}={text}")
        else:
            builder.details.append(text)


def _without_tokens(text: str) -> str:
    """Shapes are stored, and a long id may be a secret, as in a webhook's address. A hash still tells two apart."""
    return _TOKEN.sub(lambda token: "~" + sha256(token[0].encode(errors="replace")).hexdigest()[:10], text)
