"""Splits a program's arguments into subcommands, flags and operands, as its table describes them."""

import re
import sys
from collections.abc import Iterator

from msgspec import Struct, structs

from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.shell.programs import ProgramCatalog
from sentinel_tui.shell.tables import SWITCHES, Program, Variant
from sentinel_tui.shell.types import SEVERITY
from sentinel_tui.shell.values import Unknown, Value, is_number

HANDS_OVER = ("command", "script", "module", "inline")
"""From an operand or a flag with one of these roles onwards, the words belong to another program."""

MAX_READINGS = 16

# Flags that take no value in any program that has them.
_COMMON_SWITCH = lazy(r"--(force|all|recursive|yes|quiet|verbose|delete|prune|purge|hard|volumes|no-[\w-]+)")
_BACKUP_SUFFIX = lazy(r"|\.(bak|backup|old|orig|tmp)\d*|~")


class Flag(Struct):
    """One flag of a call, with its role and its value."""

    name: str
    role: str
    """'unknown' where the table does not list it."""
    value: Value | None = None
    keep: str = ""
    """The `keep` pattern of the table that lists it."""
    is_leading: bool = False
    """No operand comes before it."""
    may_be_value: bool = False
    """It follows an unknown flag, which may take it as its value."""


class Arguments(Struct):
    """A call's words, sorted. `rest` holds those that belong to another program."""

    program: Program
    flags: list[Flag]
    operands: list[Value]
    doubtful: dict[int, str]
    """The operands that follow an unknown flag, and so may be its value, each with that flag."""
    rest: list[Value]
    rest_role: str = ""
    has_unknown_flag: bool = False
    has_computed_flag: bool = False
    dashes_at: int | None = None
    """How many operands come before the first `--`."""
    count: tuple[int, str] | None = None
    """The number after a flag such as `-j`, and how many operands come before it."""
    possible_values: tuple[int, ...] = ()
    """Which words follow an unknown flag where a subcommand could stand."""


def split(program: Program, words: list[Value], catalog: ProgramCatalog) -> Arguments:
    found = Arguments(program, [], [], {}, [])
    pending = words[::-1]
    if pending and program.dashless and re.fullmatch(program.dashless, str(pending[-1])):
        pending[-1] = f"-{pending[-1]}"
    flags_ended = after_unknown = False
    while pending and not found.rest_role:
        word = pending.pop()
        if isinstance(word, Unknown):
            if word.may_be_flag and not flags_ended and not word.found:
                if _take_computed_value(found, word):
                    continue
                found.has_computed_flag = True
        elif word == "--" and not flags_ended:
            flags_ended = not found.program.passes_flags
            found.flags.append(Flag("--", "safe"))
            if found.dashes_at is None:
                found.dashes_at = len(found.operands)
            continue
        elif word[:1] == "-" and word != "-" and not flags_ended:
            start = len(found.flags)
            may_be_value = after_unknown and not _COMMON_SWITCH.fullmatch(found.flags[-1].name)
            after_unknown = _take_flag(found, word, pending)
            for flag in found.flags[start:]:
                flag.may_be_value |= may_be_value
            continue
        if after_unknown and found.program.has_subcommands and not found.operands:
            found.possible_values += (len(words) - len(pending) - 1,)
        if isinstance(word, str) and found.program.has_subcommands and _take_subcommand(found, word, catalog):
            # An unknown flag may have taken this word as its value, and then it is no subcommand.
            found.has_computed_flag |= after_unknown and any(
                isinstance(each, str) and each[:1] != "-" for each in pending
            )
            after_unknown = False
            continue
        _take_operand(found, word, pending, after_unknown)
        flags_ended |= found.program.flags_first and not after_unknown
        after_unknown = False
    found.rest += pending[::-1]
    found.program = _with_variants(found)
    return found


def other_readings(arguments: Arguments, words: list[Value], catalog: ProgramCatalog) -> Iterator[Arguments]:
    """How the words read if unknown flags before a subcommand take values, as in `git --git-dir .git push`."""
    program = catalog[arguments.program.name.partition(" ")[0]]
    pending = [(arguments, words)]
    for _ in range(MAX_READINGS):
        if not pending:
            return
        reading, read_words = pending.pop()
        for at in reading.possible_values[:MAX_READINGS]:
            shorter = read_words[: at - 1] + read_words[at + 1 :]
            other = split(program, shorter, catalog)
            pending.append((other, shorter))
            yield other


def values_of(arguments: Arguments) -> list[tuple[str, str, str]]:
    """The flag, the role and the text of each value that is known. An operand's flag is empty."""
    values = [(flag.name, flag.role, flag.value) for flag in arguments.flags if isinstance(flag.value, str)]
    for position, operand in enumerate(arguments.operands):
        if not isinstance(operand, str):
            continue
        role = role_at(arguments.program, position)
        flag = arguments.doubtful.get(position, "")
        if flag and role != "url":
            values.append((flag, "unknown", operand))
        else:
            values.append((flag, role, operand))
    return values


def role_at(program: Program, position: int) -> str:
    roles = program.operands
    if position < len(roles):
        return roles[position]
    return roles[-1]


def _take_subcommand(found: Arguments, word: str, catalog: ProgramCatalog) -> bool:
    if found.operands or " " in word:
        return False
    subcommand = catalog.get(f"{found.program.name} {word}")
    if subcommand:
        found.program = subcommand
    return subcommand is not None


def _take_operand(found: Arguments, word: Value, pending: list[Value], after_unknown: bool) -> None:
    # A flag may have changed what the operands are, as `command -v` does.
    if found.program.operands[-1] in HANDS_OVER:
        program = _with_variants(found)
    else:
        program = found.program
    role = role_at(program, len(found.operands))
    if role == "task" and not found.operands and word in program.runs.split():
        found.program, role = structs.replace(program, defined_in=""), "command"
    if role == "tools" and found.dashes_at is not None:
        role = "command"
    if role in HANDS_OVER:
        found.rest, found.rest_role = [word], role
        # An unknown flag may have taken this word as its value, which would make the next one the program.
        found.has_computed_flag |= after_unknown and bool(pending)
        return
    if after_unknown:
        unknown = (each.name for each in reversed(found.flags) if each.role == "unknown")
        found.doubtful[len(found.operands)] = next(unknown, "")
    found.operands.append(word)


def _take_computed_value(found: Arguments, word: Unknown) -> bool:
    """For `--message="$text"`."""
    name, equals, start = word.start.partition("=")
    role = found.program.flags.get(name)
    if not equals or word.splits or role is None or role in SWITCHES:
        return False
    found.flags.append(Flag(name, role, Unknown(start)))
    return True


def _take_flag(found: Arguments, word: str, pending: list[Value]) -> bool:
    """Returns whether the next word may be the value of a flag that the table does not list."""
    program = found.program
    if word not in program.flags and is_number(word):
        return False
    if word.startswith("--") or not program.bundles:
        name, equals, value = word.partition("=")
        if name not in program.flags and name[1:2] != "-" and program.flags.get(word[:2], "safe") not in SWITCHES:
            name, equals, value = word[:2], "=", word[2:]
        if equals:
            return _add(found, name, value, pending)
        return _add(found, name, None, pending)
    may_take_next = False
    for position, letter in enumerate(word[1:], 2):
        role = program.flags.get(f"-{letter}")
        if role is None and letter.isdigit():
            continue
        if role is None and word[position:] and not program.any_flag:
            # The rest may be its value or more flags, so the shape holds it all and the flags count too.
            _add(found, f"-{word[position - 1 :]}", None, pending)
            found.flags += [Flag(f"-{each}", "safe", may_be_value=True) for each in word[position - 1 :]]
            return True
        if role in ("safe", "keep", "mild", None):
            may_take_next = _add(found, f"-{letter}", None, pending)
        else:
            return _add(found, f"-{letter}", word[position:] or None, pending)
    return may_take_next


def _add(found: Arguments, name: str, value: Value | None, pending: list[Value]) -> bool:
    role = found.program.flags.get(name) or ("safe" if found.program.any_flag else "unknown")
    if role == "count" and value is None and pending and is_number(pending[-1]):
        value = pending.pop()
        found.count = len(found.operands), str(value)
    elif role == "suffix":
        # BSD sed takes the suffix as a word of its own.
        if value is None and pending and (pending[-1] == "" or sys.platform == "darwin"):
            value = pending.pop()
        if isinstance(value, Unknown) or not _BACKUP_SUFFIX.fullmatch(value or ""):
            role = "unknown"
    elif role != "unknown" and role not in SWITCHES:
        if value is None:
            if pending:
                value = pending.pop()
            else:
                value = ""
        second: Value
        if role == "pair" and pending:
            second = pending.pop()
        else:
            second = ""
        found.has_computed_flag |= any(isinstance(each, Unknown) and each.splits for each in (value, second))
    if role in HANDS_OVER and value is not None:
        found.rest, found.rest_role = [value], role
        value = None
        if role == "module":
            role = "keep"
        else:
            role = "safe"
    found.has_unknown_flag |= role == "unknown"
    found.flags.append(Flag(name, role, value, found.program.keep, not found.operands))
    return role == "unknown" and value is None


def _with_variants(found: Arguments) -> Program:
    program = found.program
    if not program.variants:
        return program
    names = {flag.name for flag in found.flags}
    for variant in program.variants:
        is_missed = variant.flags and variant.flags.isdisjoint(names)
        if is_missed and not (found.has_unknown_flag and _is_abbreviated(variant, found)):
            continue
        if _applies(variant, found, names):
            grade = variant.sets.get("grade")
            # An unknown flag may cancel the one that makes it milder, as `--no-dry-run` does.
            is_milder = grade is not None and SEVERITY[grade] < SEVERITY[program.grade]
            hides_destruction = grade == "opaque" and program.grade == "destroy"
            if not (is_milder and found.has_unknown_flag) and not hides_destruction:
                program = structs.replace(program, **variant.sets)
    return program


def _applies(variant: Variant, found: Arguments, names: set[str]) -> bool:
    """Its conditions other than `flags`."""
    if variant.also and variant.also.isdisjoint(names):
        return False
    if variant.leading and not any(flag.is_leading and flag.name in variant.flags for flag in found.flags):
        return False
    count = len(found.operands) + len(found.rest)
    if not variant.unless.isdisjoint(names) or count < variant.least:
        return False
    if variant.most is not None and (count > variant.most or any(_is_many(each) for each in found.operands)):
        return False
    if variant.operand and not any(variant.operand.search(_known(each)) for each in found.operands):
        return False
    return not variant.value or any(
        variant.value.search(f"{flag.name}={_known(flag.value)}") for flag in found.flags if flag.value is not None
    )


def _is_abbreviated(variant: Variant, found: Arguments) -> bool:
    return any(
        full.startswith(flag.name)
        for flag in found.flags
        if flag.role == "unknown" and flag.name.startswith("--")
        for full in variant.flags
    )


def _is_many(value: Value) -> bool:
    return isinstance(value, Unknown) and (value.splits or bool(value.found))


def _known(value: Value) -> str:
    if isinstance(value, str):
        return value
    return value.start
