"""`sentinel ledger`: list, add, remove and import rules."""

import json
import os
import sys
from argparse import SUPPRESS, ArgumentParser, Namespace
from collections.abc import Callable
from typing import Literal

from msgspec import structs

from sentinel_tui.cli.common import here
from sentinel_tui.policy.ledger import LedgerError
from sentinel_tui.policy.rules import Rule
from sentinel_tui.policy.verdicts import Need
from sentinel_tui.session.errors import SessionError, UsageError
from sentinel_tui.session.printable import printable
from sentinel_tui.session.rules.replay import command_call
from sentinel_tui.session.rules.rulebook import Entry, NoRule, NotNeeded, Rulebook, entries, prefix_rule

_ACCESSES: tuple[Literal["read", "write"], ...] = ("read", "write")


def configure(parser: ArgumentParser) -> None:
    parser.set_defaults(act=_list, search=[])
    parser.add_argument("--json", action="store_true", help="list as one JSON object a line")
    parser.add_argument("--user", action="store_true", help="the user-wide ledger, which every repository shares")
    actions = parser.add_subparsers(metavar="ACTION")

    def action(name: str, act: Callable[[Rulebook, Namespace], int], about: str) -> Callable[..., object]:
        each = actions.add_parser(name, help=about, description=about, allow_abbrev=False)
        each.set_defaults(act=act)
        each.add_argument("--user", action="store_true", default=SUPPRESS, help="the user-wide ledger")
        return each.add_argument

    for name, about in (("list", "list the rules (the default)"), ("search", "list the rules that hold these words")):
        add = action(name, _list, about)
        add("search", metavar="WORD", nargs="*")
        add("--json", action="store_true", default=SUPPRESS, help="one JSON object a line")
    add = action("add", _add, 'store what "always" would for a command, or a rule for a path')
    add("words", metavar="COMMAND", nargs="*", help="shell text; quote it if it holds flags")
    add("--deny", action="store_true", help="refuse every command that starts so, or the paths")
    for access in _ACCESSES:
        add(f"--{access}", metavar="PATH", action="append", default=[], help=f"a file or folder to {access}")
    add = action("remove", _remove, "remove rules")
    add("rules", metavar="RULE", nargs="+", help="a number from the list, or a shape, path or command in quotes")
    action("path", _path, "print the ledger file's path")
    add = action("import", _import, "take over your rules from Claude Code and Codex")
    add("agent", nargs="?", choices=["claude", "codex"], help="only this agent's (default: both)")
    add("--yes", action="store_true", help="add them without asking")


def run(arguments: Namespace) -> int:
    try:
        status: int = arguments.act(Rulebook(here(), user=arguments.user), arguments)
    except LedgerError as error:
        raise SessionError(f"{error} Nothing was changed.") from error
    except NotNeeded as error:
        _say(str(error))
        return 0
    return status


def _say(text: str) -> None:
    print(printable(text, lines=False))


def _phrase(rule: Rule) -> str:
    return f"{rule.action:<5}  {rule.describe()}" + ("  [script pinned]" if rule.script else "")


def _in_scope(book: Rulebook, arguments: Namespace) -> list[Entry]:
    return [entry for entry in entries(book.ledgers) if entry.scope == "user" or not arguments.user]


def _list(book: Rulebook, arguments: Namespace) -> int:
    found = [entry for entry in _in_scope(book, arguments) if entry.matches(" ".join(arguments.search))]
    scope = ""
    for entry in found:
        rule = entry.rule
        if arguments.json:
            fields = {**structs.asdict(rule), "added": rule.added and rule.added.isoformat()}
            print(json.dumps({"number": entry.number, "ledger": entry.scope, **fields}))
            continue
        if entry.scope != scope:
            scope = entry.scope
            _say(f"The {scope}'s ledger, {entry.ledger.path}")
        _say(f"{entry.number:>5}  {_phrase(rule)}")
        history = [f"added {rule.added:%Y-%m-%d}" if rule.added else "", f"from {rule.source}" if rule.source else ""]
        if any(history):
            _say(" " * 14 + " ".join(filter(None, history)))
    problems = book.problems()
    if not (found or problems or arguments.json):
        _say("No rule matches." if arguments.search else 'No rules yet. Answer "always", or see `sentinel ledger -h`.')
    for problem in problems:
        print(f"sentinel: {printable(problem)}", file=sys.stderr)
    return 1 if problems else 0


def _path(book: Rulebook, arguments: Namespace) -> int:
    _say(str(book.ledger.path))
    return 0


def _add(book: Rulebook, arguments: Namespace) -> int:
    if arguments.words[1:] and arguments.words[0] in ("allow", "deny"):
        raise UsageError("To allow a command, write `sentinel ledger add COMMAND`. To deny it, add --deny.")
    arguments.command = " ".join(arguments.words) if arguments.words else None
    command, rules = arguments.command, []
    needs: tuple[Need, ...] = ()
    paths = [(access, path) for access in _ACCESSES for path in getattr(arguments, access)]
    if (command is None) == (not paths) or not all(text.strip() for text in [path for _, path in paths] or [command]):
        raise UsageError(
            "Give either a command in quotes, as in `sentinel ledger add 'npm test'`, or --read or --write."
        )
    for access, path in paths:
        try:
            absolute = os.path.abspath(os.path.expanduser(path))
            rules.append(book.path_rule("deny" if arguments.deny else "allow", access, absolute))
        except NotNeeded as error:
            _say(f"{path}: {error}")
    if command and arguments.deny:
        rules.append(structs.replace(prefix_rule(command), source=command))
        if not book.forbids(rules[0], command.replace("*", "x")):
            raise NoRule("A deny rule names the start of one simple command, as in 'git push'. This would match none.")
    elif command:
        verdict = book.approvable(command_call(command), book.monitor_with(book.denials()))
        rules += [structs.replace(rule, source=command) for rule in verdict.rules]
        needs = verdict.needs
    for rule in book.store(rules, needs):
        _say(f"Added: {_phrase(rule)}")
    for why in dict.fromkeys(need.why for need in needs if not need.rule):
        _say(f"Still asked about: {why}")
    return 0


def _remove(book: Rulebook, arguments: Namespace) -> int:
    if problems := book.problems():
        raise LedgerError(problems[0])
    listed = _in_scope(book, arguments)
    chosen = {entry.number: entry for name in arguments.rules for entry in _named(book, listed, name)}
    for ledger in book.ledgers:
        ledger.remove(entry.rule for entry in chosen.values() if entry.ledger is ledger)
    for entry in chosen.values():
        _say(f"Removed from the {entry.scope}'s ledger: {_phrase(entry.rule)}")
    return 0


def _named(book: Rulebook, listed: list[Entry], name: str) -> list[Entry]:
    if name.isdigit():
        found = [entry for entry in listed if str(entry.number) == name]
    else:
        spellings = {name, book.places.shown(os.path.realpath(os.path.expanduser(name)))}
        prints = {rule.fingerprint for rule in book.keeper.monitor.judge(command_call(name)).rules}
        prints.add(Rule("shape", name).fingerprint)
        found = [entry for entry in listed if entry.rule.target in spellings or entry.rule.fingerprint in prints]
    if not found:
        raise SessionError(f"No rule matches {name!r}. `sentinel ledger` lists them. Nothing was changed.")
    if len({entry.rule.action for entry in found}) > 1:
        numbers = ", ".join(f"{entry.number} ({entry.rule.action})" for entry in found)
        raise SessionError(f"{name!r} names both allow and deny rules. Choose by number: {numbers}.")
    return found


def _import(book: Rulebook, arguments: Namespace) -> int:
    from sentinel_tui.session.importing import claude, codex
    from sentinel_tui.session.importing.plan import plan

    if problem := book.ledger.contents().problem:
        raise LedgerError(problem)
    readers = [read for name, read in (("claude", claude), ("codex", codex)) if arguments.agent in (None, name)]
    sources = [source for reader in readers for source in reader.sources(book.workspace)]
    steps = plan(book, [source for source in sources if source.is_user_wide or not arguments.user])
    path = None
    for step in steps:
        if step.path != path:
            path = step.path
            _say(str(path))
        foreign = step.foreign
        label = "" if foreign.kind == "unreadable" else f"{foreign.decision} "
        _say(f"  {'take' if step.rules else 'skip'}  {label}{book.keeper.shown(foreign.written)}")
        for text in filter(None, [*(f"as {_phrase(book.keeper.sealed(rule))}" for rule in step.rules), step.note]):
            _say(f"          {text}")
    rules = [rule for step in steps for rule in step.rules]
    if not rules:
        _say("Nothing to add." if steps else "Found no rules to import.")
        return 0
    what = f"{len(rules)} rule{'s' * (len(rules) > 1)} to {book.ledger.path}"
    if not (arguments.yes or _confirmed(f"Add {what}?")):
        _say("Nothing was added. `--yes` adds them without asking.")
        return 1
    book.store(rules, [need for step in steps for need in step.needs])
    _say(f"Added {what}.")
    return 0


def _confirmed(question: str) -> bool:
    try:
        return os.isatty(0) and input(f"{printable(question)} [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        return False
