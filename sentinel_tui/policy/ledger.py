"""A TOML file of allow, ask and deny rules, which people may edit by hand."""

import os
import re
from collections.abc import Callable, Iterable, Set
from contextlib import suppress
from pathlib import Path

from msgspec import Struct, field, structs

from sentinel_tui.policy.ledger_format import VERSION, format_rule, parse, parse_alone
from sentinel_tui.policy.ledger_format import LedgerError as LedgerError
from sentinel_tui.policy.rules import Rule
from sentinel_tui.repo.files import open_locked, write_atomically
from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.repo.user_files import read_text
from sentinel_tui.shell.keys import plain_name

MAX_FILE = 10_000_000
MAX_BAD_TABLES = 100
"""Past this many tables that do not parse alone, the rest are not tried."""
_HEADER = f"# Sentinel's ledger. Edits take effect at once; `sentinel ledger` lists the rules.\nversion = {VERSION}\n"
_TABLE_START = lazy(r"^(?=[ \t]*\[\[)", re.MULTILINE)
_COMMENT = lazy(r"^[ \t]*#.*\n", re.MULTILINE)
_PROGRAM = lazy(r"\s*(?:[\w./-]*/)?(\w[\w.+-]*)(?: |$)")
_INLINE_ARRAY = lazy(r"""^[ \t"']*(allow|ask|deny)[ \t"']*=""", re.MULTILINE)

_Block = tuple[str, list[Rule] | None]
"""One table's text with its rules, or with None where it does not parse alone."""


class Contents(Struct, frozen=True):
    """A ledger's rules at one moment, indexed for the monitor."""

    rules: tuple[Rule, ...] = ()
    allowed: dict[tuple[str, ...], list[Rule]] = field(default_factory=dict)
    denied: tuple[Rule, ...] = ()
    problem: str = ""
    """Why the file cannot be read. A deny rule may be lost in it, so nothing is known to be permitted."""
    has_sealed: bool = False
    restrictions: dict[str, list[Rule]] = field(default_factory=dict)
    """The deny and ask rules for commands and paths, by program. Under '' are those that name no one program."""
    hosts: tuple[Rule, ...] = ()
    """The allow and deny rules for hosts."""

    granted: dict[str, list[Rule]] = field(default_factory=dict)
    """The secrets and openings of each shape."""
    writes: tuple[Rule, ...] = ()
    reads: tuple[Rule, ...] = ()
    """The allow rules that let a path be read, as one for writing does too."""

    def granted_to(self, shape: str) -> list[Rule]:
        found = self.granted.get(shape, [])
        if not self.has_sealed:
            return found
        # A sealed rule does not show its shape, so each is tried with this one.
        tried = (structs.replace(rule, by=shape, sealed="") for rule in self.rules if rule.sealed and rule.by)
        return found + [rule for rule in tried if (rule.fingerprint,) in self.allowed]

    def restrictions_for(self, program: str, shape: str) -> list[Rule]:
        """Behind a wrapper, the shape starts with another program than the one that runs."""
        names = {"", plain_name(program), plain_name(shape[:300].partition(" ")[0].rpartition("/")[2])}
        return [rule for name in sorted(names) for rule in self.restrictions.get(name, ())]

    def matching(self, rule: Rule) -> list[Rule]:
        found = self.allowed.get(rule.key, [])
        if self.has_sealed:
            return found + self.allowed.get((rule.fingerprint,), [])
        return found

    @classmethod
    def of(cls, rules: Iterable[Rule], problem: str = "") -> "Contents":
        rules = tuple(rules)
        allowed: dict[tuple[str, ...], list[Rule]] = {}
        granted: dict[str, list[Rule]] = {}
        by_program: dict[str, list[Rule]] = {}
        for rule in rules:
            if rule.action != "allow":
                if rule.kind != "host":
                    by_program.setdefault(_program_of(rule), []).append(rule)
                continue
            allowed.setdefault(rule.key, []).append(rule)
            if rule.by and not rule.sealed:
                granted.setdefault(rule.by, []).append(rule)
        denied = tuple(rule for rule in rules if rule.action == "deny")
        writes = tuple(rule for rule in rules if rule.kind == "write" and rule.action == "allow")
        return cls(
            rules=rules,
            allowed=allowed,
            denied=denied,
            problem=problem,
            has_sealed=any(rule.sealed for rule in rules),
            restrictions=by_program,
            hosts=tuple(rule for rule in rules if rule.kind == "host"),
            granted=granted,
            writes=writes,
            reads=(*writes, *(rule for rule in rules if rule.kind == "read" and rule.action == "allow")),
        )


class Ledger:
    """Reads and edits one ledger file. With no path, the rules live in memory alone."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self._stamp: tuple[int, ...] = ()
        self._contents = Contents()
        self._tables: dict[str, list[Rule] | None] = {}

    def contents(self) -> Contents:
        """The rules as the file holds them at this moment: one `stat` tells whether to read it again."""
        if self.path is None:
            return self._contents
        stamp: tuple[int, ...]
        try:
            status = os.stat(self.path)
            stamp = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        except OSError as error:
            stamp = (error.errno or 0,)
        if stamp != self._stamp:
            # In this order, another thread that finds the new stamp finds the new rules.
            self._contents = self._load(self.path)
            self._stamp = stamp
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
        blocks: list[_Block] = []
        try:
            text = _read(path)
            blocks = self._blocks(text, path)
            return Contents.of(_rules(text, blocks, path))
        except LedgerError as error:
            denials = (rule for _, rules in blocks for rule in rules or () if rule.action == "deny")
            return Contents.of(denials, f"{error} It grants nothing until that is fixed, and everything is asked.")

    def _blocks(self, text: str, path: Path) -> list[_Block]:
        """Only the tables that changed are parsed again, which keeps a long ledger quick to add to."""
        blocks, bad_tables = [], 0
        for block in _TABLE_START.split(text):
            rules = self._tables.get(block)
            if rules is None and bad_tables < MAX_BAD_TABLES:
                rules = parse_alone(block, path)
            if rules is None:
                bad_tables += 1
            blocks.append((block, rules))
        self._tables = dict(blocks)
        return blocks

    def _edited(self, text: str, path: Path, is_dropped: Callable[[Rule], bool], added: list[Rule]) -> str:
        """Edits the text in place, which keeps the person's comments and order."""
        text = text.rstrip("\n") + "\n"
        blocks = self._blocks(text, path)
        wanted = [*(rule for rule in _rules(text, blocks, path) if not is_dropped(rule)), *added]
        pieces = []
        for block, rules in blocks:
            if rules and all(map(is_dropped, rules)):
                pieces += _COMMENT.findall(block)
            else:
                pieces.append(block)
        kept = "".join(pieces)
        edited = kept.rstrip("\n") + "\n" + "".join(map(format_rule, added))
        with suppress(LedgerError):
            if set(_rules(edited, self._blocks(edited, path), path)) == set(wanted):
                return edited
        # Inline arrays cannot be edited by the table, so they are written out as tables.
        edited = "".join(_COMMENT.findall(text)) + f"version = {VERSION}\n" + "".join(map(format_rule, wanted))
        parse(edited, path)
        return edited

    def _rewrite(self, path: Path, is_dropped: Callable[[Rule], bool], added: list[Rule]) -> None:
        path = path.resolve()
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with open_locked(path.with_suffix(".lock")):
                data = self._edited(_read(path) or _HEADER, path, is_dropped, added).encode()
                if len(data) > MAX_FILE:
                    raise LedgerError(f"The ledger {path} is full at {MAX_FILE // 1_000_000} MB. Remove some rules.")
                write_atomically(path, data, draft=path.with_suffix(".new"))
        except (OSError, UnicodeEncodeError) as error:
            raise LedgerError(f"Cannot write the ledger {path}: {error}.") from error


def _rules(text: str, blocks: list[_Block], path: Path) -> list[Rule]:
    if _INLINE_ARRAY.search(blocks[0][0]) or any(rules is None for _, rules in blocks):
        return parse(text, path)
    return [rule for _, rules in blocks for rule in rules or ()]


def _program_of(rule: Rule) -> str:
    """The one program that a deny or ask rule names, or '' if there is none."""
    if rule.kind in ("shape", "command") and (named := _PROGRAM.match(rule.target)):
        return plain_name(named[1])
    return ""


def _is_plain(rule: Rule) -> bool:
    """Indexed by its key alone."""
    return rule.action == "allow" and not rule.sealed and not rule.by and rule.kind not in ("read", "write", "host")


def _read(path: Path) -> str:
    return read_text(path, LedgerError.about, MAX_FILE)
