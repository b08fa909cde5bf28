"""Reads SQL with sqlglot, which is slow to import: only a card that needs it imports this."""

import logging
import re
from collections.abc import Iterator
from contextlib import suppress

import sqlglot
from sqlglot import TokenType, exp
from sqlglot.errors import SqlglotError

from sentinel_tui.policy.radius.effects import MigrationEffects, listed

MAX_STATEMENTS = 500
DIALECTS = ("postgres", "mysql", "tsql")
_DOWN = re.compile(r"(?ims)^-- *(?:\+goose |\+migrate |migrate:)down\b.*?(?=^-- *(?:\+\w+ |migrate:)up\b|\Z)")
_BATCH_END = re.compile(r"(?im)^go[ \t]*$")
_DROPS = re.compile(
    r"(?i)\b(drop\s+(table|column|schema|database|partition|owned)|truncate|delete\s+from)\s[^;]{0,100}"
    r"|\bdrop\s[^;]{0,100}\bcascade\b"
)
_REWRITES = re.compile(r"(?i)\b(update\s+\S{1,200}\s+set|replace\s+into|modify|alter\s+column\s+\S{1,200}\s+type)\s")
_TABLE = re.compile(r"(?i)\b(?:alter|create|drop)\s+table\s+(?:if\s+(?:not\s+)?exists\s+)?(?:only\s+)?([\w.\"`]+)")

# Its warnings would be printed over the screen.
logging.getLogger("sqlglot").setLevel(logging.CRITICAL)


def read_sql(text: str, effects: MigrationEffects) -> None:
    statements = list(_statements(_BATCH_END.sub(";", _DOWN.sub("", text))))
    unread = []
    for number, statement in enumerate(statements):
        if number < MAX_STATEMENTS and (tree := _parse(statement)):
            _read(tree, statement, effects)
            continue
        unread.append(statement[:40])
        effects.tables += [re.sub('["`]', "", name) for name in _TABLE.findall(statement)]
        for found in _DROPS.finditer(statement):
            if found.start() < 50:
                effects.drops(statement)
            else:
                effects.drops(found[0])
        for found in _REWRITES.finditer(statement):
            effects.rewrites(statement[found.start() if found.start() > 50 else 0 :][:200].partition(";")[0])
    if unread:
        effects.doubts.append(f"SQL that was not parsed, only searched for keywords: {listed(unread, 2)}")


def _statements(text: str) -> Iterator[str]:
    for dialect in DIALECTS:
        try:
            tokens = sqlglot.tokenize(text, dialect)
        except SqlglotError:
            continue
        start = None
        for token in tokens:
            if token.token_type != TokenType.SEMICOLON:
                if start is None:
                    start = token.start
            elif start is not None:
                yield text[start : token.start]
                start = None
        if start is not None:
            yield text[start:]
        return
    yield from filter(None, map(str.strip, text.split(";")))


def _parse(statement: str) -> exp.Expr | None:
    for dialect in DIALECTS:
        with suppress(SqlglotError, RecursionError):
            tree = sqlglot.parse_one(statement, dialect)
            # sqlglot takes stray words for an expression, and keeps what it does not know as a command.
            if not (isinstance(tree, exp.Condition | exp.Alias) or tree.find(exp.Command)):
                return tree
    return None


def _read(tree: exp.Expr, statement: str, effects: MigrationEffects) -> None:
    kind = str(tree.args.get("kind") or "TABLE").upper()
    if kind in ("FUNCTION", "PROCEDURE") and _DROPS.search(statement):
        effects.alarms.append(f"Defines code that drops data: {listed([statement])}")
    if kind == "TABLE" or (kind in ("INDEX", "VIEW") and isinstance(tree, exp.Create)):
        # sqlglot files a dropped constraint's name as a table.
        tables = (
            each for each in tree.find_all(exp.Table) if each.parent is tree or not isinstance(each.parent, exp.Drop)
        )
        effects.tables += [".".join(filter(None, (each.db, each.name))) for each in tables]
    drops = any(
        str(each.args.get("kind")).upper() in ("TABLE", "COLUMN", "SCHEMA", "DATABASE") or each.args.get("cascade")
        for each in tree.find_all(exp.Drop)
    )
    retypes = any(each.args.get("dtype") for each in tree.find_all(exp.AlterColumn))
    upserts = any(each.expressions for each in tree.find_all(exp.OnConflict))
    if drops or tree.find(exp.Delete, exp.TruncateTable, exp.DropPartition):
        effects.drops(statement)
    elif retypes or upserts or tree.find(exp.Update, exp.Merge, exp.ModifyColumn):
        effects.rewrites(statement)
