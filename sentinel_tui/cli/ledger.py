"""`sentinel ledger`: list, add, remove and import rules."""

import json
import sys
from argparse import SUPPRESS, ArgumentParser, Namespace
from collections.abc import Callable, Sequence

from msgspec import structs

from sentinel_tui.cli.common import here, say
from sentinel_tui.cli.ledger_output import ACCESSES, in_scope, phrase
from sentinel_tui.policy.ledger import Ledger
from sentinel_tui.printable import printable
from sentinel_tui.workspace.policy_loader import ledgers_of
from sentinel_tui.workspace.rules.listing import problems_of


def configure(parser: ArgumentParser) -> None:
    parser.set_defaults(action="list", search=[])
    parser.add_argument("--json", action="store_true", help="list as one JSON object a line")
    parser.add_argument("--user", action="store_true", help="the user-wide ledger, which every repository shares")
    actions = parser.add_subparsers(metavar="ACTION")

    def action(name: str, about: str) -> Callable[..., object]:
        each = actions.add_parser(name, help=about, description=about, allow_abbrev=False)
        each.set_defaults(action=name)
        each.add_argument("--user", action="store_true", default=SUPPRESS, help="the user-wide ledger")
        return each.add_argument

    for name, about in (("list", "list the rules (the default)"), ("search", "list the rules that hold these words")):
        add = action(name, about)
        add("search", metavar="WORD", nargs="*")
        add("--json", action="store_true", default=SUPPRESS, help="one JSON object a line")
    add = action("add", 'store what "always" would for a command, or a rule for a path or a host')
    add("words", metavar="COMMAND", nargs="*", help="shell text; quote it if it holds flags")
    add("--deny", action="store_true", help="refuse every command that starts so, or the paths or hosts")
    add("--ask", action="store_true", help="always ask about every command that starts so, or the paths")
    add("--host", metavar="HOST[:PORT]", action="append", default=[], help="a host that contained commands may reach")
    for access in ACCESSES:
        add(f"--{access}", metavar="PATH", action="append", default=[], help=f"a file or folder to {access}")
    add = action("remove", "remove rules")
    add("rules", metavar="RULE", nargs="+", help="a number from the list, or a shape, path or command in quotes")
    action("path", "print the ledger file's path")
    add = action("import", "take over your rules from Claude Code and Codex")
    add("agent", nargs="?", choices=["claude", "codex", "gemini", "opencode"], help="only this agent's (default: all)")
    add("--yes", action="store_true", help="add them without asking")


def run(arguments: Namespace) -> int:
    if arguments.action in ("list", "search"):
        return _list(ledgers_of(here()), arguments)
    if arguments.action == "path":
        say(str(ledgers_of(here())[arguments.user].path))
        return 0
    from sentinel_tui.cli.ledger_changes import change

    return change(arguments)


def _list(ledgers: Sequence[Ledger], arguments: Namespace) -> int:
    found = [entry for entry in in_scope(ledgers, arguments) if entry.matches(" ".join(arguments.search))]
    scope = ""
    for entry in found:
        rule = entry.rule
        if arguments.json:
            fields = {**structs.asdict(rule), "added": rule.added and rule.added.isoformat()}
            print(json.dumps({"number": entry.number, "ledger": entry.scope, **fields}))
            continue
        if entry.scope != scope:
            scope = entry.scope
            say(f"The {scope}'s ledger, {entry.ledger.path}")
        say(f"{entry.number:>5}  {phrase(rule)}")
        history = []
        if rule.added:
            history.append(f"added {rule.added:%Y-%m-%d}")
        if rule.source:
            history.append(f"from {rule.source}")
        if history:
            say(" " * 14 + " ".join(history))
    problems = problems_of(ledgers)
    if not (found or problems or arguments.json):
        if arguments.search:
            say("No rule matches.")
        else:
            say('No rules yet. Answer "always", or see `sentinel ledger -h`.')
    for problem in problems:
        print(f"sentinel: {printable(problem)}", file=sys.stderr)
    return int(bool(problems))
