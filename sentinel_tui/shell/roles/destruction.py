"""Finds what a call would destroy where its table does not say: in a statement, a flag's name or another reading."""

import os
import re

from msgspec import structs

from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.shell.arguments import Arguments, other_readings, split, values_of
from sentinel_tui.shell.files import Files
from sentinel_tui.shell.previews import is_preview
from sentinel_tui.shell.queries import statement_grade
from sentinel_tui.shell.roles.apply import apply_all
from sentinel_tui.shell.roles.call import ProgramCall
from sentinel_tui.shell.segment_builder import SegmentBuilder
from sentinel_tui.shell.tables import Program
from sentinel_tui.shell.values import Value

MAX_WORDS_BEFORE_A_COMMAND = 12
MAX_WRAPPERS = 2

_DELETING_FLAG = lazy(
    r"--?(force-|auto-|allow-)?((delete|purge|destroy|wipe|erase|nuke|prune|expunge|obliterate)([-_][\w-]+|(?-i:[A-Z])\w+)?"
    r"|(remove|drop|truncate|flush|reset|clear)[-_]?(all|data|db|databases?|schemas?|tables?|collections?|index|indexes"
    r"|files|source[\w-]*|volumes?|offsets|existing|first|target|destination|buckets?|queues?|topics?|users?)"
    r"|remove|drop|truncate|flush|del|vacuum-(time|size|files))",
    re.IGNORECASE,
)
_DELETING_VALUE = lazy(r"delete|purge|destroy|wipe|erase|drop|truncate|prune|remove", re.IGNORECASE)
_NAMES_ACTION = lazy(r"-X|--?(\w+-)?(action|op|operation|mode|method|request|command|cmd|task|verb)")
_NAMES_PROSE = lazy(r"(message|title|note|reason|comment|summary|prompt|label|description|pattern|grep|search)s?$")
_MAY_HOLD_STATEMENT = lazy(r"[\s(]|(?i:^flush(all|db)$)")
_MAY_BE_STATEMENT = ("unknown", "auto", "word", "there", "data", "code")


def find_destruction(call: ProgramCall, words: list[Value], stdin: Value | None, depth: int = 0) -> None:
    """Raises the grade for what it finds, and lowers it for a dry run. `words` follow the program's name."""
    if call.builder.grade in ("look", "edit"):
        return
    values = values_of(call.arguments)
    _read_flags(call, values)
    if call.builder.grade == "destroy" and is_preview(call.arguments):
        _lower_for_preview(call)
    _read_statements(call, values, stdin)
    if depth >= MAX_WRAPPERS or call.builder.grade == "destroy":
        return
    if call.arguments.possible_values and words:
        for arguments in other_readings(call.arguments, words, call.catalog):
            _try_reading(call, arguments, [], stdin, depth)
    takes_anything = call.program.grade == "opaque" and call.program.operands == ("filter",)
    if depth == 0 and (takes_anything or call.program.operands == ("auto",)):
        _try_as_wrapper(call, words, stdin, depth)
    elif depth and call.arguments.rest_role == "command":
        _try_as_wrapper(call, call.arguments.rest, stdin, depth)


def takes_statements(program: Program) -> bool:
    """Whether what it is fed may be a database statement."""
    return program.name == "@unknown" or (program.stdin == "fed" and not program.takes_prose)


def _lower_for_preview(call: ProgramCall) -> None:
    names = call.program.name.split()
    tables = [call.catalog[" ".join(names[: count + 1])] for count in range(len(names))]
    builder = call.builder
    if any(table.grade == "reach" for table in tables):
        builder.grade = "reach"
    else:
        builder.grade = "run"
    builder.why = "It is a dry run, or prints its help."
    # Such a call may still print a secret or run another program, which its grade no longer says.
    builder.inline = builder.inline or builder.why
    call.program = structs.replace(call.program, lasting="")


def _read_flags(call: ProgramCall, values: list[tuple[str, str, str]]) -> None:
    if call.program.operands == ("script",):
        return
    for flag in call.arguments.flags:
        if flag.role == "unknown" and _DELETING_FLAG.fullmatch(flag.name) and flag.value not in ("false", "0", "no"):
            call.builder.raise_to("destroy", f"Its flag {flag.name} says that it deletes.")
    for name, role, value in values:
        if name and role in ("unknown", "word") and _DELETING_VALUE.fullmatch(value) and _NAMES_ACTION.fullmatch(name):
            call.builder.raise_to("destroy", f"Its flag {name} says that it deletes.")


def _read_statements(call: ProgramCall, values: list[tuple[str, str, str]], stdin: Value | None) -> None:
    program, builder = call.program, call.builder
    # An interpreter's code and an agent's prompt mention statements far more often than they run them.
    if program.operands == ("script",) or program.takes_prose:
        return
    roles: tuple[str, ...]
    if program.grade == "opaque":
        roles = (*_MAY_BE_STATEMENT, "filter")
    else:
        roles = _MAY_BE_STATEMENT
    texts = [
        value
        for name, role, value in values
        if name == "--query" or (role in roles and not (name and _NAMES_PROSE.search(name)))
    ]
    if isinstance(stdin, str) and takes_statements(program):
        texts.append(stdin)
    for text in texts:
        if not _MAY_HOLD_STATEMENT.search(text):
            continue
        grade = statement_grade(text)
        if grade == "destroy":
            builder.raise_to("destroy", "It is given a statement that drops or deletes data.")
        elif grade == "opaque":
            builder.inline = builder.inline or "It is given a statement that is more than a plain query."
        elif grade == "look":
            builder.details.append("<query>")


def _try_as_wrapper(call: ProgramCall, words: list[Value], stdin: Value | None, depth: int) -> None:
    """A program that is not looked through may run its last words, as `busybox find . -delete` does."""
    for start, word in enumerate(words[:-1][:MAX_WORDS_BEFORE_A_COMMAND]):
        program = None
        if isinstance(word, str):
            program = call.catalog.get(os.path.basename(word))
        if program and call.builder.grade != "destroy":
            rest = words[start + 1 :]
            _try_reading(call, split(program, rest, call.catalog), rest, stdin, depth)


def _try_reading(call: ProgramCall, arguments: Arguments, words: list[Value], stdin: Value | None, depth: int) -> None:
    program = arguments.program
    builder = SegmentBuilder(program.grade, program.why, call.builder.cwd)
    # What this reading would write may never happen, so it stays out of the command's own record of files.
    other = ProgramCall(program, arguments, builder, locations=call.locations, files=Files(), catalog=call.catalog)
    apply_all(other)
    if arguments.rest_role == "command":
        builder.raise_to("run", "")
    find_destruction(other, words, stdin, depth + 1)
    if builder.grade == "destroy":
        call.builder.raise_to("destroy", f"It may run `{program.name}`. {builder.why}".rstrip())
