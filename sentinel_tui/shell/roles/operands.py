"""The roles for words that may choose what runs, and the guesses for those that no table describes."""

import os
import re

from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.repo.paths import within
from sentinel_tui.shell.roles.call import ProgramCall
from sentinel_tui.shell.roles.web import SCHEME, as_url
from sentinel_tui.shell.segment_builder import quoted, without_password
from sentinel_tui.shell.values import is_number

MAX_LEADING_WORDS = 2

_HOST = lazy(r"([\w.-]++@)?([\w.-]+\.(com|org|net|io|dev|app|ai|co|cloud|internal)|\d+(\.\d+){3})(?![\w.-])")
_PACKAGE = lazy(r"[\w.-]+\.(com|org|net|io|dev)/")
_PATH = lazy(r"[/~.].*|(?=\S*+\Z)[^\s@=][^\s=]*(/\S*|\.[A-Za-z]\w{0,7}(:\S*)?)", re.DOTALL)
_IDENTIFIER = lazy(r"[0-9a-f]{7,}|[0-9a-f-]{36}|[\d.]+[a-z]{0,2}")
_FREE = ("auto", "filter", "path", "change")
_NAMES_CODE = lazy(
    r"^-\w$|exec|require|plugin|pre(load)?$|command|cmd|script|import|loader|eval|hook|editor|pager|program|bin|module"
)
_NAMES_TEXT = lazy(r"(filter|pattern|query|search|text|note|reason|comment|summary|prompt|label|commit|-id)s?$")
_NAMES_TARGET = lazy(
    r"env|target|stag|prod|live|profile|context|host|region|account|cluster|namespace|project|app\b|branch|remote|ref\b"
    r"|mode|action|method|op\b|db\b|database|table|user|role|repo|to\b|dest|all\b|true|false|yes|\b(rm|delete|drop)\b"
)
_NAMES_OUTPUT = lazy(
    r"(?i)--?(\w+[-_])?(out|output|junit-?xml|dest|destination|(report|log)(?=.))[-_]?(file|dir|path)?"
)
_CODE_FILE = lazy(r"\.(py|sh|[cm]?[jt]s|rb|pl|php|lua|so|dylib)$")
_CODE = lazy(r"[;|&`<>\n]|\$\(|\w\(")


def as_value_of_unknown(call: ProgramCall, value: str, flag: str) -> None:
    """For a flag that the table does not list, so that its name is all there is to go by."""
    if is_number(value):
        return
    if _NAMES_OUTPUT.fullmatch(flag) and _PATH.fullmatch(value) and not SCHEME.match(value):
        call.touch(value, "write", rewrites=False)
    if call.program.operands[-1] not in _FREE or _NAMES_CODE.search(flag) or _CODE_FILE.search(value):
        as_word(call, value, flag)
    elif _NAMES_TEXT.search(flag) or _is_past_leading_words(call, value, flag):
        as_filter(call, value, flag)
    else:
        as_auto(call, value, flag)


def _is_past_leading_words(call: ProgramCall, value: str, flag: str) -> bool:
    """Once a subcommand has chosen what runs, a plain value only matters where it says where it acts."""
    has_subcommand = bool(call.arguments.operands) and 0 not in call.arguments.doubtful
    return has_subcommand and bool(re.fullmatch(r"[\w-]+", value)) and not _NAMES_TARGET.search(f"{flag} {value}")


def is_handed_to_run(call: ProgramCall, position: int) -> bool:
    """A program that no table describes may be a wrapper, as in `retry ./deploy.sh` or `with-env node seed.js`."""
    operands = call.arguments.operands
    value = operands[position]
    if not isinstance(value, str) or not _PATH.fullmatch(value) or SCHEME.match(value):
        return False
    before = None
    if position and position not in call.arguments.doubtful:
        before = call.catalog.get(str(operands[position - 1]))
    if before and before.operands == ("script",):
        return True
    path = os.path.join(call.builder.cwd, value)
    is_program = value.endswith(".sh") or (os.path.isfile(path) and os.access(path, os.X_OK))
    return is_program and call.program.name == "@unknown" and not call.builder.files


def name_if_path(call: ProgramCall, value: str) -> None:
    for part in re.split(r"[=,:]", value, maxsplit=8):
        part = part.removeprefix("@")
        if _PATH.fullmatch(part) and not part.startswith("//"):
            call.touch(part, "name")


def as_word(call: ProgramCall, value: str, flag: str) -> None:
    name_if_path(call, value)
    value = without_password(value)
    has_ids = "/" in value and not SCHEME.match(value)
    if has_ids:
        call.builder.keep(re.sub(r"(?<=/)\d+(?=/|$)", "\0", value), flag)
    else:
        call.builder.keep(value, flag)


def as_path(call: ProgramCall, value: str, flag: str) -> None:
    if value.startswith("-") or SCHEME.match(value) or _PACKAGE.match(value):
        as_word(call, value, flag)
        return
    locations = call.locations
    for touch in call.touch(value.partition("::")[0].removeprefix("@"), "name"):
        # A rule for reading a folder does not cover giving it to this program, so the folder joins the shape.
        if not locations.is_inside(touch.path) and not within(touch.path, call.builder.cwd):
            call.builder.flags.add(f"<{quoted(locations.shown(locations.folder_of(touch.path)))}>")


def as_archive(call: ProgramCall, value: str, flag: str) -> None:
    as_path(call, value, flag)
    if call.program.grade == "run" and value != "-":
        call.touch(value, "write", rewrites=False)


def as_filter(call: ProgramCall, value: str, flag: str) -> None:
    # A word with no slash may still be a link that leads out of the tree.
    if not re.search(r"[\s|]", value) or os.path.lexists(os.path.join(call.builder.cwd, value)):
        as_path(call, value, flag)


def as_auto(call: ProgramCall, value: str, flag: str) -> None:
    builder = call.builder
    if SCHEME.match(value):
        as_url(call, value, flag)
    elif _HOST.match(value) or value.startswith("-"):
        as_word(call, value, flag)
    elif _PATH.fullmatch(value):
        as_path(call, value, flag)
    elif not re.search(r"\s", value):
        # Past the words that choose what runs, one with a digit in it is an id.
        is_id = len(builder.literals) >= MAX_LEADING_WORDS and not flag and re.search(r"\d", value)
        if value and not is_number(value) and not is_id and not _IDENTIFIER.fullmatch(value):
            as_word(call, value, flag)
        call.touch(value, "name")
    elif _CODE.search(value) or call.catalog.get(os.path.basename("".join(value.split()[:1]))):
        builder.inline = "One of its arguments may be code."


def as_dd(call: ProgramCall, value: str, flag: str) -> None:
    """An operand of `dd`: `if=` is read, `of=` is overwritten, and the rest are sizes and options."""
    name, _, path = value.partition("=")
    if name == "if":
        call.touch(path, "read")
    elif name == "of":
        call.builder.raise_to("destroy", "It overwrites whatever `of=` names, byte for byte.")
        as_word(call, value, flag)


def as_there(call: ProgramCall, value: str, flag: str) -> None:
    """A place on another machine or in a container. It joins the shape, and is not checked as a path here."""
    call.builder.keep(without_password(value), flag)


def as_mount(call: ProgramCall, value: str, flag: str) -> None:
    as_there(call, value, flag)
    source = re.search(r"(?:^|\b(?:src|source)=)([/.~][^:,]*)", value)
    if source:
        call.touch(source[1], "name")


def as_task(call: ProgramCall, value: str, flag: str) -> None:
    as_word(call, value, flag)
    if "=" not in value:
        call.builder.tasks.append(value)
