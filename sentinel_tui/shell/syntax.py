"""The tree that the parser builds."""

from __future__ import annotations

from msgspec import Struct

from sentinel_tui.shell.types import Span


class Unreadable(Exception):
    """The text is not valid bash, or uses syntax that Sentinel does not follow."""


class TooLarge(Exception):
    """The command is past a stated limit."""


class Text(Struct):
    """Literal text in a word."""

    text: str
    quoted: bool


class Variable(Struct):
    """`$name` or `${name…}`."""

    name: str
    quoted: bool
    operator: str = ""
    """As in `${name:-operand}`. A leading '#' is 'length', `[@]` is 'each', other subscripts and slices 'part'."""
    operand: Word = ""


class Substitution(Struct):
    """`$(…)` or backticks, or `<(…)` and `>(…)` with `is_process`."""

    body: Node
    quoted: bool
    is_process: bool = False


class Arithmetic(Struct):
    """`$((…))`."""

    expression: list[Part]


Part = Text | Variable | Substitution | Arithmetic
Word = str | list[Part]
"""A `str` needs no expansion of any kind."""


class Redirect(Struct):
    """A redirection such as `2>file`, or a heredoc."""

    descriptor: str
    operator: str
    target: Word
    """For a heredoc, its body."""


class Assignment(Struct):
    """`name=value`, `name+=value` or `name=(…)`."""

    name: str
    values: list[Word]
    appends: bool = False
    is_array: bool = False


class Simple(Struct):
    """A simple command: assignments, words and redirections."""

    span: Span
    assignments: list[Assignment]
    words: list[Word]
    redirects: list[Redirect]


class Pipeline(Struct):
    """With one stage, a command whose status or effect is in doubt, as behind `!`."""

    stages: list[Node]


class Chain(Struct):
    """Commands joined by `&&` and `||`."""

    first: Node
    rest: list[tuple[str, Node]]


class Block(Struct):
    """Commands that run one after another."""

    items: list[Node]


class Script(Struct):
    """The lines of a whole text. After some errors bash drops the rest of a line, and goes on with the next."""

    lines: list[Node]


class Subshell(Struct):
    """Also a command sent to the background."""

    body: Node


class Conditional(Struct):
    """An `if`. Each branch is a condition and a body."""

    branches: list[tuple[Node, Node]]
    otherwise: Node | None


class While(Struct):
    """A `while` or `until` loop."""

    condition: Node
    body: Node


class For(Struct):
    """A `for` loop over words."""

    span: Span
    name: str
    words: list[Word]
    body: Node


class Case(Struct):
    """A `case` statement."""

    span: Span
    words: list[Word]
    """The subject and all the patterns."""
    bodies: list[Node]
    patterns: list[list[Word]] = []
    """For each body."""


class Function(Struct):
    """A function's definition."""

    name: str
    body: Node


class Redirected(Struct):
    """A compound command with redirections."""

    span: Span
    body: Node
    redirects: list[Redirect]


Node = Simple | Pipeline | Chain | Block | Script | Subshell | Conditional | While | For | Case | Function | Redirected
