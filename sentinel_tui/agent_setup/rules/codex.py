"""Reads `prefix_rule` calls from Codex's rule files. They are Starlark, which is parsed here and never run."""

import ast
import math
import shlex
from collections.abc import Iterator
from itertools import product
from pathlib import Path

from msgspec import ValidationError, convert

from sentinel_tui.agent_setup.documents import SettingsError
from sentinel_tui.agent_setup.rules.foreign import Decision, Foreign

MAX_ALTERNATIVES = 1_000
_DECISIONS: dict[str, Decision] = {"allow": "allow", "prompt": "ask", "forbidden": "deny"}


def rules_in(text: str, path: Path, _base: str) -> Iterator[Foreign]:
    try:
        statements = ast.parse(text).body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        where = f"{path}, line {getattr(error, 'lineno', None) or 1}"
        raise SettingsError(f"{where}: {getattr(error, 'msg', error)}.") from error
    for statement in statements:
        try:
            match statement:
                case ast.Expr(ast.Call(ast.Name("prefix_rule")) as call):
                    yield from _prefixes(call)
                case ast.Expr(ast.Constant() | ast.Call(ast.Name("host_executable"))):
                    pass
                case _:
                    raise ValueError
        except (ValueError, TypeError, KeyError, ValidationError):
            yield Foreign(f"line {statement.lineno}", "deny", "unreadable", "")


def _prefixes(call: ast.Call) -> list[Foreign]:
    given: dict[str | None, ast.expr] = dict(zip(("pattern", "decision"), call.args, strict=False))
    given |= {keyword.arg: keyword.value for keyword in call.keywords}
    pattern = convert(ast.literal_eval(given["pattern"]), list[str | list[str]])
    decision = _DECISIONS[ast.literal_eval(given.get("decision", ast.Constant("allow")))]
    choices = [[each] if isinstance(each, str) else each for each in pattern]
    known = {"pattern", "decision", "justification", "match", "not_match"}
    if given.keys() - known or not choices or not 0 < math.prod(map(len, choices)) <= MAX_ALTERNATIVES:
        raise ValueError
    return [Foreign(text, decision, "prefix", text) for text in map(shlex.join, product(*choices))]
