"""What the shell knows at one point of a command: where it may be, and its variables."""

from msgspec import Struct

from sentinel_tui.shell.syntax import Node, TooLarge, Unreadable
from sentinel_tui.shell.values import DIGITS, PRINTED_DIGITS, UNKNOWN, Value, is_number

MAX_VARIABLES = 1_000
MAX_FOLDERS = 16


class ShellState(Struct, frozen=True):
    """The folders that the shell may be in, and its variables and functions."""

    cwds: tuple[str, ...]
    """As `$PWD` spells them. More than one after a `cd` that may fail."""
    values: dict[str, Value]
    exported: frozenset[str] = frozenset()
    functions: dict[str, Node | None] = {}
    """None where it is not certain which definition holds, if any."""
    exports_all: bool = False

    def assigned(self, name: str, value: Value, *, export: bool = False) -> "ShellState":
        if len(self.values) >= MAX_VARIABLES:
            raise TooLarge(f"it sets more than {MAX_VARIABLES:,} variables")
        if export or self.exports_all:
            exported = self.exported | {name}
        else:
            exported = self.exported
        return ShellState(self.cwds, {**self.values, name: value}, exported, self.functions, self.exports_all)

    def moved(self, *cwds: str) -> "ShellState":
        return ShellState(cwds, self.values, self.exported, self.functions, self.exports_all)

    def defined(self, name: str, body: Node | None) -> "ShellState":
        if len(self.functions) >= MAX_VARIABLES:
            raise TooLarge(f"it defines more than {MAX_VARIABLES:,} functions")
        return ShellState(self.cwds, self.values, self.exported, {**self.functions, name: body}, self.exports_all)


class ExitStates(Struct, frozen=True):
    """The state after a command succeeds and after it fails. None where it cannot end that way."""

    ok: ShellState | None
    failed: ShellState | None
    output: Value = UNKNOWN

    @property
    def either(self) -> ShellState | None:
        return merged(self.ok, self.failed)


def merged(one: ShellState | None, other: ShellState | None) -> ShellState | None:
    """What holds whichever way the command went."""
    if one is None or other is None or one is other:
        return one or other
    cwds = tuple(dict.fromkeys(one.cwds + other.cwds))
    if len(cwds) > MAX_FOLDERS:
        raise Unreadable("it changes folder in too many ways to follow")
    values = one.values
    if values is not other.values:
        values = {name: common(values.get(name), other.values.get(name)) for name in values | other.values}
    functions = {
        name: body if one.functions.get(name) is other.functions.get(name) else None
        for name, body in (one.functions | other.functions).items()
    }
    return ShellState(cwds, values, one.exported | other.exported, functions, one.exports_all or other.exports_all)


def common(one: Value | None, other: Value | None) -> Value:
    if one is not None and one == other:
        return one
    if not (is_number(one) and is_number(other)):
        return UNKNOWN
    if PRINTED_DIGITS in f"{one} {other}":
        return PRINTED_DIGITS
    return DIGITS
