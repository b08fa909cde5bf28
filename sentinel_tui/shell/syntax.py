"""The tree that the parser builds."""

from __future__ import annotations

from msgspec import Struct

from sentinel_tui.shell.types import Span


class Unreadable(Exception):
    """The text is not valid bash, or uses syntax that Sentinel does not follow."""


class TooLarge(Exception):
    """The command is past a stated limit."""


class Text(Struct):
    text: str
    quoted: bool


class Variable(Struct):
    name: str
    quoted: bool
    operator: str = ""
    """As in `${name:-operand}`. A leading '#' is 'length', `[@]` is 'each', other subscripts and slices 'part'."""
    operand: Word = ""


class Substitution(Struct):
    body: Node
    quoted: bool
    is_process: bool = False


class Arithmetic(Struct):
    expression: list[Part]


Part = Text | Variable | Substitution | Arithmetic
Word = str | list[Part]
"""A `str` needs no expansion of any kind."""


class Redirect(Struct):
    descriptor: str
    operator: str
    target: Word
    """For a heredoc, its body."""


class Assignment(Struct):
    name: str
    values: list[Word]
    appends: bool = False
    is_array: bool = False


class Simple(Struct):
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
    items: list[Node]


class Script(Struct):
    """The lines of a whole text. After some errors bash drops the rest of a line, and goes on with the next."""

    lines: list[Node]


class Subshell(Struct):
    """Also a command sent to the background."""

    body: Node


class Conditional(Struct):
    branches: list[tuple[Node, Node]]
    otherwise: Node | None


class While(Struct):
    condition: Node
    body: Node


class For(Struct):
    span: Span
    name: str
    words: list[Word]
    body: Node


class Case(Struct):
    span: Span
    words: list[Word]
    """The subject and all the patterns."""
    bodies: list[Node]
    patterns: list[list[Word]] = []
    """For each body."""


class Function(Struct):
    name: str
    body: Node


class Redirected(Struct):
    span: Span
    body: Node
    redirects: list[Redirect]


Node = Simple | Pipeline | Chain | Block | Script | Subshell | Conditional | While | For | Case | Function | Redirected
