"""A TOML file of allow and deny rules, which people may edit by hand."""

import fcntl
import os
import re
import tomllib
from collections.abc import Callable, Iterable, Iterator
from datetime import date, datetime
from pathlib import Path
from typing import Any, get_args

from msgspec import Struct, field

from sentinel_tui.policy.rules import Action, Rule, RuleKind

VERSION = 1
LARGEST_FILE = 10_000_000
_KINDS: tuple[RuleKind, ...] = get_args(RuleKind)
_HEADER = f"# Sentinel's ledger. Edits take effect at once; `sentinel ledger` lists the rules.\nversion = {VERSION}\n"
_TABLE_START = re.compile(r"^(?=[ \t]*\[\[)", re.MULTILINE)


class LedgerError(Exception):
    """Names the file and the line."""


class Contents(Struct, frozen=True):
    rules: tuple[Rule, ...] = ()
    allowed: dict[tuple[str, ...], list[Rule]] = field(default_factory=dict)
    denied: tuple[Rule, ...] = ()
    problem: str = ""
    denials_lost: bool = False
    """The broken part may be a deny rule, so nothing can be known to be permitted."""

    def matching(self, rule: Rule) -> list[Rule]:
        return self.allowed.get(rule.key, [])

    @classmethod
    def of(cls, rules: Iterable[Rule], problem: str = "", denials_lost: bool = False) -> "Contents":
        rules = tuple(rules)
        allowed: dict[tuple[str, ...], list[Rule]] = {}
        for rule in rules:
            if rule.action == "allow":
                allowed.setdefault(rule.key, []).append(rule)
        return cls(rules, allowed, tuple(rule for rule in rules if rule.action == "deny"), problem, denials_lost)


class Ledger:
    """With no path it lives in memory alone."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self._stamp: tuple[int, ...] | None = ()
        self._contents = Contents()

    def contents(self) -> Contents:
        """The rules as the file holds them at this moment: one `stat` tells whether to read it again."""
        if self.path is None:
            return self._contents
        stamp: tuple[int, ...] | None
        try:
            status = os.stat(self.path)
            stamp = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        except OSError as error:
            stamp = None if isinstance(error, FileNotFoundError) else (error.errno or 0,)
        if stamp != self._stamp:
            self._stamp, self._contents = stamp, self._load(self.path)
        return self._contents

    def add(self, rules: Iterable[Rule]) -> None:
        """A rule that is there already is replaced."""
        fresh = {rule.key: rule for rule in rules}
        if self.path is None:
            # In place, so that a long replay stays linear.
            for rule in fresh.values():
                self._contents.allowed[rule.key] = [rule]
            return
        self._rewrite(self.path, lambda rule: rule.key in fresh, list(fresh.values()))

    def remove(self, rules: Iterable[Rule]) -> None:
        keys = {rule.key for rule in rules}
        if self.path:
            self._rewrite(self.path, lambda rule: rule.key in keys, [])

    def _load(self, path: Path) -> Contents:
        text = None
        try:
            text = _read(path)
            return Contents.of(_parse(text, path))
        except LedgerError as error:
            denials, lost = _salvage_denials(text, path) if text is not None else ([], True)
            return Contents.of(denials, f"{error} It grants nothing until that is fixed.", lost)

    def _rewrite(self, path: Path, is_dropped: Callable[[Rule], bool], added: list[Rule]) -> None:
        path = path.resolve()
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with path.with_suffix(".lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                text = _edited(_read(path) or _HEADER, path, is_dropped, added)
                draft = path.with_suffix(".new")
                with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
                    file.write(text.encode())
                    file.flush()
                    os.fsync(file.fileno())
                draft.replace(path)
        except (OSError, UnicodeEncodeError) as error:
            raise LedgerError(f"Cannot write the ledger {path}: {error}.") from error


def _read(path: Path) -> str:
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise LedgerError(f"The ledger {path} is larger than {LARGEST_FILE // 1_000_000} MB.")
        return path.read_text(encoding="utf-8-sig")
    except FileNotFoundError:
        return ""
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise LedgerError(f"The ledger {path}, line {line}: it is not UTF-8 text.") from error
    except OSError as error:
        raise LedgerError(f"Cannot read the ledger {path}: {error.strerror}.") from error


def _parse(text: str, path: Path) -> list[Rule]:
    def fault(pattern: str, index: int, why: str) -> LedgerError:
        starts = [found.end() for found in re.finditer(pattern, text, re.MULTILINE)] or [0]
        line = text.count("\n", 0, starts[min(index, len(starts) - 1)]) + 1
        return LedgerError(f"The ledger {path}, line {line}: {why}.")

    try:
        document = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        found = re.search(r"line (\d+)", str(error))
        line = found[1] if found else text.rstrip().count("\n") + 1
        raise LedgerError(f"The ledger {path}, line {line}: {str(error).partition(' (at ')[0]}.") from error
    version = document.pop("version", VERSION)
    if version != VERSION:
        raise fault(r"^\s*version", 0, f"this Sentinel reads format {VERSION}, not {version!r}; upgrade Sentinel")
    rules = []
    for action, tables in document.items():
        start = rf"^[ \t\[]*{re.escape(action)}"
        if action not in ("allow", "deny") or not isinstance(tables, list):
            raise fault(start, 0, f"expected [[allow]] or [[deny]], found {action!r}")
        for index, table in enumerate(tables):
            try:
                rules.append(_rule("allow" if action == "allow" else "deny", table))
            except ValueError as error:
                raise fault(start, index, str(error)) from error
    return rules


def _rule(action: Action, table: Any) -> Rule:
    kinds = [kind for kind in _KINDS if isinstance(table, dict) and kind in table]
    if len(kinds) != 1:
        raise ValueError(f"a rule needs exactly one of {', '.join(_KINDS)}")
    if unknown := table.keys() - {*kinds, "by", "script", "added", "from"}:
        raise ValueError(f"unknown key {min(unknown)!r}")
    for key in (kinds[0], "by", "script", "from"):
        if not isinstance(table.get(key, ""), str):
            raise ValueError(f"{key} must be text in quotes")
    if not table[kinds[0]].strip():
        raise ValueError(f"{kinds[0]} is empty")
    if action == "allow" and kinds[0] == "command":
        raise ValueError("only a deny rule can name the start of a command; `sentinel ledger add` writes a shape")
    added = table.get("added")
    if added is not None and not isinstance(added, date):
        raise ValueError("added must be a date, without quotes")
    if added is not None and not isinstance(added, datetime):
        added = datetime(added.year, added.month, added.day)
    return Rule(
        kinds[0], table[kinds[0]], action, table.get("by", ""), table.get("script", ""), added, table.get("from", "")
    )


def _format(rule: Rule) -> str:
    import tomli_w

    table = {rule.kind: rule.target, "by": rule.by, "script": rule.script, "added": rule.added, "from": rule.source}
    return f"\n[[{rule.action}]]\n" + tomli_w.dumps({key: value for key, value in table.items() if value})


def _blocks(text: str, path: Path) -> Iterator[tuple[str, list[Rule] | None]]:
    """Each table's text with its rules, or with None where it does not parse alone."""
    for block in _TABLE_START.split(text):
        try:
            yield block, _parse(block, path)
        except LedgerError:
            yield block, None


def _salvage_denials(text: str, path: Path) -> tuple[list[Rule], bool]:
    blocks = list(_blocks(text, path))
    denials = [rule for _, rules in blocks for rule in rules or () if rule.action == "deny"]
    return denials, any(rules is None and "deny" in block.lower() for block, rules in blocks)


def _edited(text: str, path: Path, is_dropped: Callable[[Rule], bool], added: list[Rule]) -> str:
    """Edits the text in place, which keeps the person's comments and order."""
    before = _parse(text, path)
    wanted = [*(rule for rule in before if not is_dropped(rule)), *added]
    if len(wanted) - len(added) < len(before):
        text = "".join(
            "".join(re.findall(r"(?m)^[ \t]*#.*\n", block)) if rules and all(map(is_dropped, rules)) else block
            for block, rules in _blocks(text, path)
        )
    text = text.rstrip("\n") + "\n" + "".join(map(_format, added))
    try:
        if set(_parse(text, path)) == set(wanted):
            return text
    except LedgerError:
        pass
    # Inline arrays cannot be appended to.
    return _HEADER + "".join(map(_format, wanted))
