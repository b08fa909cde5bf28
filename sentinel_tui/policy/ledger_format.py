"""The text of a ledger: TOML to rules, and back."""

import json
import re
from datetime import date, datetime
from pathlib import Path
from typing import Any, get_args

from sentinel_tui.policy.host_names import read_host
from sentinel_tui.policy.rules import Action, Rule, RuleKind
from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.repo.user_files import line_of, tables_in, why_unreadable

VERSION = 1
_KINDS: tuple[RuleKind, ...] = get_args(RuleKind)
_ACTIONS: dict[str, Action] = {"allow": "allow", "ask": "ask", "deny": "deny"}
_KEYS = frozenset((*_KINDS, "by", "script", "sealed", "added", "from"))
_WRITTEN_LINE = lazy(
    r'^(\w+) = (?:"((?>(?:[^"\\\0-\x1f\x7f]++|\\["\\nt])*))"|(\d{4}-\d\d-\d\d [0-2]\d:\d\d:\d\d\+00:00))$', re.M | re.A
)


class LedgerError(Exception):
    """Names the file and the line."""

    @classmethod
    def about(cls, words: str) -> "LedgerError":
        return cls(f"The ledger {words}")


def parse_alone(block: str, path: Path) -> list[Rule] | None:
    """The rules in one table's text, or None where that does not parse alone."""
    try:
        return _as_written(block) or parse(block, path)
    except (LedgerError, ValueError):
        return None


def _as_written(block: str) -> list[Rule]:
    """Reads a table that is just as Sentinel wrote it. tomllib takes several times as long, on every start."""
    header, _, body = block.rstrip("\n").partition("\n")
    if header not in ("[[allow]]", "[[ask]]", "[[deny]]"):
        return []
    table: dict[str, object] = {}
    for key, text, added in _WRITTEN_LINE.findall(body):
        if added:
            table[key] = datetime.fromisoformat(added)
        elif "\\" in text:
            table[key] = json.loads(f'"{text}"')
        else:
            table[key] = text
    if len(table) > body.count("\n"):
        return [_rule(_ACTIONS[header.strip("[]")], table)]
    return []


def parse(text: str, path: Path) -> list[Rule]:
    def error_at(key: str, index: int, why: str) -> LedgerError:
        return LedgerError(f"The ledger {path}, line {line_of(text, [key], index=index)}: {why}.")

    document = tables_in(text, path, LedgerError.about)
    if why := why_unreadable(document.pop("version", VERSION), VERSION):
        raise error_at("version", 0, why)
    rules = []
    for action, tables in document.items():
        if action not in _ACTIONS or not isinstance(tables, list):
            raise error_at(action, 0, f"expected [[allow]], [[ask]] or [[deny]], found {action!r}")
        for index, table in enumerate(tables):
            try:
                rules.append(_rule(_ACTIONS[action], table))
            except ValueError as error:
                raise error_at(action, index, str(error)) from error
    return rules


def _rule(action: Action, table: Any) -> Rule:
    if isinstance(table, dict) and not _KEYS.issuperset(table):
        raise ValueError(f"unknown key {min(table.keys() - _KEYS)!r}")
    kinds = []
    if isinstance(table, dict):
        kinds = [key for key in table if key in _KINDS]
    if len(kinds) != 1:
        raise ValueError(f"a rule needs exactly one of {', '.join(_KINDS)}")
    for key, value in table.items():
        if key != "added" and not isinstance(value, str):
            raise ValueError(f"{key} must be text in quotes")
    if not table[kinds[0]].strip():
        raise ValueError(f"{kinds[0]} is empty")
    if action != "allow" and kinds[0] in ("opening", "contained"):
        raise ValueError(f"only an allow rule can have {kinds[0]}")
    if kinds[0] == "contained" and table["contained"] != "anything":
        raise ValueError('contained can only be "anything"')
    if action == "allow" and kinds[0] == "command":
        raise ValueError(
            "only a deny or ask rule can name the start of a command; `sentinel ledger add` writes a shape"
        )
    if action != "allow" and "sealed" in table:
        raise ValueError("a deny or ask rule cannot be sealed: write its text out")
    target = table[kinds[0]]
    if kinds[0] == "host":
        if action == "ask":
            raise ValueError("a host with no allow rule is asked about already, so an ask rule cannot name one")
        target = read_host(target)
    added = table.get("added")
    if added is not None and not isinstance(added, date):
        raise ValueError("added must be a date, without quotes")
    if added is not None and not isinstance(added, datetime):
        added = datetime(added.year, added.month, added.day)
    by, script, source = table.get("by", ""), table.get("script", ""), table.get("from", "")
    return Rule(kinds[0], target, action, by, script, added, source, table.get("sealed", ""))


def format_rule(rule: Rule) -> str:
    import tomli_w

    table: dict[str, object] = {rule.kind: rule.target, "by": rule.by, "script": rule.script, "sealed": rule.sealed}
    table |= {"added": rule.added, "from": rule.source}
    return f"\n[[{rule.action}]]\n" + tomli_w.dumps({key: value for key, value in table.items() if value})
