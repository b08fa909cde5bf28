"""Reads `prefix_rule` calls from Codex's rule files. They are Starlark, which is parsed here and never run."""

import ast
import math
import shlex
from collections.abc import Iterator
from itertools import product
from pathlib import Path

from msgspec import ValidationError, convert

from sentinel_tui.errors import SessionError
from sentinel_tui.workspace.importing.foreign import Decision, Foreign, Source, text_of
from sentinel_tui.workspace.workspace import Workspace

MAX_ALTERNATIVES = 1_000
_DECISIONS: dict[str, Decision] = {"allow": "allow", "prompt": "ask", "forbidden": "deny"}


def sources(workspace: Workspace) -> Iterator[Source]:
    own = Path(workspace.environment.get("CODEX_HOME") or workspace.home / ".codex").absolute()
    for folder, is_user_wide in {workspace.root / ".codex": False, own: True}.items():
        for path in filter(Path.is_file, sorted((folder / "rules").glob("*.rules"))):
            yield Source(path, is_user_wide, list(_rules(path)))


def _rules(path: Path) -> Iterator[Foreign]:
    try:
        statements = ast.parse(text_of(path)).body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        where = f"{path}, line {getattr(error, 'lineno', None) or 1}"
        raise SessionError(f"{where}: {getattr(error, 'msg', error)}. Nothing was imported.") from error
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
