"""A TOML file of allow and deny rules, which people may edit by hand."""

import fcntl
import os
import re
import tomllib
from collections.abc import Callable, Iterable, Set
from contextlib import suppress
from datetime import date, datetime
from pathlib import Path
from typing import Any, get_args

from msgspec import Struct, field, structs

from sentinel_tui.policy.rules import Action, Rule, RuleKind
from sentinel_tui.toml_faults import syntax_fault

VERSION = 1
LARGEST_FILE = 10_000_000
_KINDS: tuple[RuleKind, ...] = get_args(RuleKind)
_HEADER = f"# Sentinel's ledger. Edits take effect at once; `sentinel ledger` lists the rules.\nversion = {VERSION}\n"
_TABLE_START = re.compile(r"^(?=[ \t]*\[\[)", re.MULTILINE)
_COMMENT = re.compile(r"^[ \t]*#.*\n", re.MULTILINE)
_INLINE_ARRAY = re.compile(r"""^[ \t"']*(allow|deny)[ \t"']*=""", re.MULTILINE)

_Block = tuple[str, list[Rule] | None]
"""One table's text with its rules, or with None where it does not parse alone."""


class LedgerError(Exception):
    """Names the file and the line."""


class Contents(Struct, frozen=True):
    rules: tuple[Rule, ...] = ()
    allowed: dict[tuple[str, ...], list[Rule]] = field(default_factory=dict)
    denied: tuple[Rule, ...] = ()
    problem: str = ""
    denials_lost: bool = False
    """The broken part may be a deny rule, so nothing can be known to be permitted."""
    has_sealed: bool = False
    denied_by_program: dict[str, list[Rule]] = field(default_factory=dict)
    """Under '' are those that name no one program."""

    granted: dict[str, list[Rule]] = field(default_factory=dict)
    """The secrets and openings of each shape."""
    writes: tuple[Rule, ...] = ()

    def granted_to(self, shape: str) -> list[Rule]:
        found = self.granted.get(shape, [])
        if not self.has_sealed:
            return found
        # A sealed rule does not show its shape, so each is tried with this one.
        tried = (structs.replace(rule, by=shape, sealed="") for rule in self.rules if rule.sealed and rule.by)
        return found + [rule for rule in tried if (rule.fingerprint,) in self.allowed]

    def denials_for(self, program: str) -> list[Rule]:
        named = self.denied_by_program.get(program.lower(), []) if program else []
        return self.denied_by_program.get("", []) + named

    def matching(self, rule: Rule) -> list[Rule]:
        found = self.allowed.get(rule.key, [])
        return found + self.allowed.get((rule.fingerprint,), []) if self.has_sealed else found

    @classmethod
    def of(cls, rules: Iterable[Rule], problem: str = "", denials_lost: bool = False) -> "Contents":
        rules = tuple(rules)
        allowed: dict[tuple[str, ...], list[Rule]] = {}
        for rule in rules:
            if rule.action == "allow":
                allowed.setdefault(rule.key, []).append(rule)
        denied = tuple(rule for rule in rules if rule.action == "deny")
        by_program: dict[str, list[Rule]] = {}
        for rule in denied:
            program = re.match(r"\s*(?:[\w./-]*/)?([\w.+-]+)(?: |$)", rule.target)
            is_named = program and rule.kind in ("shape", "command") and not program[1].startswith("-")
            by_program.setdefault(program[1].lower() if program and is_named else "", []).append(rule)
        granted: dict[str, list[Rule]] = {}
        for rule in rules:
            if rule.action == "allow" and rule.by and not rule.sealed:
                granted.setdefault(rule.by, []).append(rule)
        writes = tuple(rule for rule in rules if (rule.action, rule.kind) == ("allow", "write"))
        has_sealed = any(rule.sealed for rule in rules)
        return cls(rules, allowed, denied, problem, denials_lost, has_sealed, by_program, granted, writes)


class Ledger:
    """With no path it lives in memory alone."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self._stamp: tuple[int, ...] | None = ()
        self._contents = Contents()
        self._tables: dict[str, list[Rule] | None] = {}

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
        held = self._contents
        if self.path or not all(_is_plain(rule) and key not in held.allowed for key, rule in fresh.items()):
            self._change(fresh.keys(), list(fresh.values()))
        else:
            # Without indexing every rule again, so that a long replay stays quick.
            held.allowed.update({key: [rule] for key, rule in fresh.items()})
            self._contents = structs.replace(held, rules=(*held.rules, *fresh.values()))

    def remove(self, rules: Iterable[Rule]) -> None:
        self._change({rule.key for rule in rules}, [])

    def _change(self, dropped: Set[tuple[str, ...]], added: list[Rule]) -> None:
        if self.path is None:
            self._contents = Contents.of([*(rule for rule in self._contents.rules if rule.key not in dropped), *added])
        elif dropped:
            self._rewrite(self.path, lambda rule: rule.key in dropped, added)

    def _load(self, path: Path) -> Contents:
        text = None
        try:
            text = _read(path)
            return Contents.of(self._rules(text, path))
        except LedgerError as error:
            denials, lost = _salvage_denials(self._blocks(text, path)) if text is not None else ([], True)
            return Contents.of(denials, f"{error} It grants nothing until that is fixed.", lost)

    def _blocks(self, text: str, path: Path) -> list[_Block]:
        """Only the tables that changed are parsed again, which keeps a long ledger quick to add to."""
        blocks = [
            (block, self._tables[block] if block in self._tables else _parse_alone(block, path))
            for block in _TABLE_START.split(text)
        ]
        self._tables = dict(blocks)
        return blocks

    def _rules(self, text: str, path: Path) -> list[Rule]:
        blocks = self._blocks(text, path)
        if _INLINE_ARRAY.search(blocks[0][0]) or any(rules is None for _, rules in blocks):
            return _parse(text, path)
        return [rule for _, rules in blocks for rule in rules or ()]

    def _edited(self, text: str, path: Path, is_dropped: Callable[[Rule], bool], added: list[Rule]) -> str:
        """Edits the text in place, which keeps the person's comments and order."""
        text = text.rstrip("\n") + "\n"
        wanted = [*(rule for rule in self._rules(text, path) if not is_dropped(rule)), *added]
        kept = "".join(
            "".join(_COMMENT.findall(block)) if rules and all(map(is_dropped, rules)) else block
            for block, rules in self._blocks(text, path)
        )
        edited = kept.rstrip("\n") + "\n" + "".join(map(_format, added))
        with suppress(LedgerError):
            if set(self._rules(edited, path)) == set(wanted):
                return edited
        # Inline arrays cannot be edited by the table, so they are written out as tables.
        edited = "".join(_COMMENT.findall(text)) + f"version = {VERSION}\n" + "".join(map(_format, wanted))
        self._rules(edited, path)
        return edited

    def _rewrite(self, path: Path, is_dropped: Callable[[Rule], bool], added: list[Rule]) -> None:
        path = path.resolve()
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with path.with_suffix(".lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                data = self._edited(_read(path) or _HEADER, path, is_dropped, added).encode()
                if len(data) > LARGEST_FILE:
                    raise LedgerError(
                        f"The ledger {path} is full at {LARGEST_FILE // 1_000_000} MB. Remove some rules."
                    )
                draft = path.with_suffix(".new")
                with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
                    file.write(data)
                    file.flush()
                    os.fsync(file.fileno())
                draft.replace(path)
        except (OSError, UnicodeEncodeError) as error:
            raise LedgerError(f"Cannot write the ledger {path}: {error}.") from error


def _is_plain(rule: Rule) -> bool:
    """Indexed by its key alone."""
    return rule.action == "allow" and not rule.sealed and not rule.by and rule.kind != "write"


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
        raise LedgerError(f"The ledger {path}, {syntax_fault(error, text)}") from error
    version = document.pop("version", VERSION)
    if type(version) is not int:
        raise fault(r"^\s*version", 0, "version must be a whole number, without quotes")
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
    if isinstance(table, dict) and (unknown := table.keys() - {*kinds, "by", "script", "sealed", "added", "from"}):
        raise ValueError(f"unknown key {min(unknown)!r}")
    if len(kinds) != 1:
        raise ValueError(f"a rule needs exactly one of {', '.join(_KINDS)}")
    for key in (kinds[0], "by", "script", "sealed", "from"):
        if not isinstance(table.get(key, ""), str):
            raise ValueError(f"{key} must be text in quotes")
    if not table[kinds[0]].strip():
        raise ValueError(f"{kinds[0]} is empty")
    if action == "deny" and kinds[0] in ("opening", "contained"):
        raise ValueError(f"only an allow rule can have {kinds[0]}")
    if kinds[0] == "contained" and table["contained"] != "anything":
        raise ValueError('contained can only be "anything"')
    if action == "allow" and kinds[0] == "command":
        raise ValueError("only a deny rule can name the start of a command; `sentinel ledger add` writes a shape")
    if action == "deny" and "sealed" in table:
        raise ValueError("a deny rule cannot be sealed: write its text out")
    added = table.get("added")
    if added is not None and not isinstance(added, date):
        raise ValueError("added must be a date, without quotes")
    if added is not None and not isinstance(added, datetime):
        added = datetime(added.year, added.month, added.day)
    by, script, source, sealed = (table.get(key, "") for key in ("by", "script", "from", "sealed"))
    return Rule(kinds[0], table[kinds[0]], action, by, script, added, source, sealed)


def _format(rule: Rule) -> str:
    import tomli_w

    table: dict[str, object] = {rule.kind: rule.target, "by": rule.by, "script": rule.script, "sealed": rule.sealed}
    table |= {"added": rule.added, "from": rule.source}
    return f"\n[[{rule.action}]]\n" + tomli_w.dumps({key: value for key, value in table.items() if value})


def _parse_alone(block: str, path: Path) -> list[Rule] | None:
    try:
        return _parse(block, path)
    except LedgerError:
        return None


def _salvage_denials(blocks: list[_Block]) -> tuple[list[Rule], bool]:
    denials = [rule for _, rules in blocks for rule in rules or () if rule.action == "deny"]
    broken = (_COMMENT.sub("", block).lower() for block, rules in blocks if rules is None)
    # A table whose name is misspelt may have been meant to deny.
    return denials, any(re.search(r"deny|^[ \t]*\[(?!\[?\s*allow)", block, re.MULTILINE) for block in broken)
