"""Gives each flag and operand of a call to its role."""

import os
import re
from collections.abc import Callable

from msgspec import structs

from sentinel_tui.shell.arguments import Flag, role_at
from sentinel_tui.shell.roles import code, git, operands, paths, web
from sentinel_tui.shell.roles.call import BULK_DELETE, COMPUTED, ProgramCall
from sentinel_tui.shell.roles.transfers import TRANSFERS, read_transfer
from sentinel_tui.shell.tables import SWITCHES
from sentinel_tui.shell.types import Touch
from sentinel_tui.shell.values import Unknown, Value

_ROLES: dict[str, Callable[[ProgramCall, str, str], object]] = {
    "list": lambda call, value, _: call.touch(value, "list"),
    "read": lambda call, value, _: call.touch(value, "read"),
    "write": lambda call, value, _: call.touch(value, "write"),
    "build": lambda call, value, _: call.touch(value, "write", rewrites=False),
    "mode": lambda call, value, _: call.touch(value, "write", rewrites=False),
    "mkdir": lambda call, value, _: call.touch(value, "mkdir", rewrites=False),
    "variable": lambda call, value, _: call.builder.touches.append(Touch(value, "variable")),
    "tools": operands.as_word,
    "setting": operands.as_word,
    **{
        name.removeprefix("as_"): role
        for module in (code, git, paths, web, operands)
        for name, role in vars(module).items()
        if name.startswith("as_")
    },
}
_LEFT_OUT = frozenset(("text", "pair", "folder", "into", "include", "exclude", "placeholder"))
_WRITES = ("write", "change", "mode")
_TAKE_FOUND_FILES = ("list", "read", "search", "path", "staged", "auto", "filter", "rev", *_WRITES)


def apply_all(call: ProgramCall) -> None:
    arguments, program, builder = call.arguments, call.program, call.builder
    # A flag that changes folder counts for every path, wherever it stands.
    for flag in arguments.flags:
        if flag.role == "folder" and flag.value is not None:
            _change_folder(call, flag.value)
    for flag in arguments.flags:
        if flag.role != "safe":
            _apply_flag(call, flag)
    if program.operands[0] in TRANSFERS:
        read_transfer(call)
        return
    operands = arguments.operands
    for position, operand in enumerate(operands):
        _apply_operand(call, position, operand)
    if program.usual and not operands:
        builder.keep(program.usual)
    if program.implied and len(operands) - len(arguments.doubtful) < len(program.operands):
        apply(call, program.operands[-1], program.implied)
    if program.operands[-1] == "rev" and program.searches == "tracked":
        named = [each.path for each in builder.touches if each.access == "read" and os.path.lexists(each.path)]
        builder.touches += [Touch(path, "search", paths.SEARCHES["tracked"]) for path in named or [call.locations.root]]


def apply(call: ProgramCall, role: str, value: Value, flag: str = "") -> None:
    if role in _LEFT_OUT:
        return
    if isinstance(value, Unknown):
        _apply_unknown(call, role, value, flag)
    else:
        _ROLES[role](call, value, flag)


def _apply_flag(call: ProgramCall, flag: Flag) -> None:
    builder, name, value = call.builder, flag.name, flag.value
    if flag.role == "unknown":
        builder.raise_to("run", f"Sentinel does not know what its flag {name} does.")
    if flag.role in ("keep", "mild", "unknown"):
        builder.flags.add(name)
        if isinstance(value, str) and flag.role != "unknown":
            operands.as_word(call, value, name)
        elif value is not None:
            _apply_to_unknown_flag(call, value, name)
        elif name[1:2] != "-" and len(name) > 2:
            operands.name_if_path(call, name[2:])
    elif flag.role == "setting" and isinstance(value, str):
        if not re.fullmatch(flag.keep, value):
            builder.raise_to("run", f"Its {name} may name a program to run.")
            operands.as_word(call, value, name)
    elif flag.role == "text" and isinstance(value, str) and not value.isdigit():
        # Readers differ from system to system on which flags take a value, and on flags that follow a file.
        if call.program.grade == "look" and call.catalog[call.program.name].operands[0] == "read":
            paths.read_if_file(call, value)
    elif flag.role not in SWITCHES and value is not None:
        apply(call, flag.role, value, name)


def _apply_operand(call: ProgramCall, position: int, operand: Value) -> None:
    arguments, program = call.arguments, call.program
    role, is_doubtful = role_at(program, position), position in arguments.doubtful
    if role == "checkout":
        role = git.checkout_role(call, position, operand)
    elif role == "reset":
        role = git.reset_role(call, position, operand)
    elif role == "auto" and operands.is_handed_to_run(call, position):
        role = "file"
    if is_doubtful:
        _apply_to_unknown_flag(call, operand, arguments.doubtful[position])
    elif arguments.has_unknown_flag and role == "text":
        role = "filter"
    if not (role == "auto" and is_doubtful):
        apply(call, role, operand)
    # If unknown flags took the words before it as their values, this one is the script.
    if program.operands[0] in ("sed", "awk", "jq", "yq") and 0 in arguments.doubtful and position:
        apply(call, program.operands[0], operand)
    if isinstance(operand, Unknown) and operand.found and role != program.operands[-1]:
        call.builder.confusion = COMPUTED


def _apply_to_unknown_flag(call: ProgramCall, value: Value, flag: str) -> None:
    if isinstance(value, Unknown):
        _apply_unknown(call, "auto", value, flag)
    else:
        operands.as_value_of_unknown(call, value, flag)


def _apply_unknown(call: ProgramCall, role: str, value: Unknown, flag: str) -> None:
    builder = call.builder
    if role in ("delete", "tree"):
        builder.raise_to("destroy", BULK_DELETE)
        builder.touches += [structs.replace(each, access="delete") for each in value.found]
    elif role == "dd":
        _apply_unknown_to_dd(call, value)
    elif value.found and role in _TAKE_FOUND_FILES:
        builder.touches += [Touch(each.path, "list") if role == "list" else each for each in value.found]
        if role in _WRITES:
            builder.touches += [structs.replace(each, access="write") for each in value.found]
        if role in _WRITES or value.found_in != builder.cwd or call.files.has_made_odd_names():
            builder.confusion = "The files that it works on are only known at run time."
    elif role == "url" and re.match(r"https?://[^/]+/", value.start) and not value.splits:
        web.as_url(call, value.start, flag)
    elif role in ("data", "field") and re.match(r"[{\[]|[\w\[\]]+=[^@<]|[\w-]+: ", value.start):
        apply(call, role, "", flag)
    elif role == "graphql" and re.match(r"query=\s*(query\b|\{)|(?!query=)\w+=[^@<]", value.start):
        web.as_graphql(call, value.start, flag)
    elif role == "endpoint" and re.match(r"\w+/", value.start) and not value.splits:
        return
    elif not (value.is_token and role in ("rev", "branch", "filter", "auto")):
        builder.confusion = COMPUTED


def _apply_unknown_to_dd(call: ProgramCall, value: Unknown) -> None:
    if value.splits or "=" not in value.start or value.start.startswith("of="):
        call.builder.raise_to("destroy", "It may overwrite a file or a device that is only known at run time.")
    call.builder.confusion = COMPUTED


def _change_folder(call: ProgramCall, value: Value) -> None:
    if isinstance(value, Unknown):
        touches = []
    else:
        touches = call.touch(value, "list")
    if len(touches) == 1:
        call.builder.cwd = touches[0].path
    else:
        call.builder.confusion = "The folder that it runs in is only known at run time."
