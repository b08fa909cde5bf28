"""`sentinel ledger add`, `remove` and `import`. They need the monitor, which a listing does without."""

import os
from argparse import Namespace
from contextlib import suppress

from msgspec import structs

from sentinel_tui.cli.common import confirmed, here, say
from sentinel_tui.cli.ledger_output import ACCESSES, in_scope, phrase
from sentinel_tui.errors import SessionError, UsageError
from sentinel_tui.policy.host_names import read_host
from sentinel_tui.policy.ledger import LedgerError
from sentinel_tui.policy.rules import Action, Rule
from sentinel_tui.policy.verdicts import Requirement
from sentinel_tui.workspace.rules.editor import NoRule, NotNeeded, RuleEditor, prefix_rule
from sentinel_tui.workspace.rules.listing import Entry, problems_of
from sentinel_tui.workspace.rules.replay import command_call


def change(arguments: Namespace) -> int:
    act = {"add": _add, "remove": _remove, "import": _import}[arguments.action]
    try:
        return act(RuleEditor(here(), user=arguments.user), arguments)
    except LedgerError as error:
        raise SessionError(f"{error} Nothing was changed.") from error
    except NotNeeded as error:
        say(str(error))
        return 0


def _add(editor: RuleEditor, arguments: Namespace) -> int:
    action, command = _action(arguments), " ".join(arguments.words)
    paths = [(access, path) for access in ACCESSES for path in getattr(arguments, access)]
    targets = [*(path for _, path in paths), *arguments.host]
    if bool(arguments.words) == bool(targets) or not all(text.strip() for text in targets or [command]):
        raise UsageError(
            "Give either a command in quotes, as in `sentinel ledger add 'npm test'`, or --read, --write or --host."
        )
    rules = [_host_rule(action, host) for host in arguments.host]
    requirements: tuple[Requirement, ...] = ()
    for access, path in paths:
        try:
            rules.append(editor.path_rule(action, access, os.path.abspath(os.path.expanduser(path))))
        except NotNeeded as error:
            say(f"{path}: {error}")
    if command and action != "allow":
        denial = prefix_rule(command)
        if not editor.forbids(denial, command.replace("*", "x")):
            raise NoRule(
                "A deny or ask rule names the start of one simple command, as in 'git push'. This would match none."
            )
        rules.append(structs.replace(denial, action=action, source=command))
    elif command:
        verdict = editor.approvable(command_call(command), editor.monitor_with(editor.restrictions()))
        rules += [structs.replace(rule, source=command) for rule in verdict.rules]
        requirements = verdict.requirements
    for rule in editor.store(rules, requirements):
        say(f"Added: {phrase(rule)}")
    for why in dict.fromkeys(requirement.why for requirement in requirements if not requirement.rule):
        say(f"Still asked about: {why}")
    return 0


def _action(arguments: Namespace) -> Action:
    if arguments.words[1:] and arguments.words[0] in ("allow", "ask", "deny"):
        raise UsageError(
            "To allow a command, write `sentinel ledger add COMMAND`. To deny it, add --deny. To be asked, add --ask."
        )
    if arguments.ask and arguments.deny:
        raise UsageError("Give --ask or --deny, not both.")
    if arguments.ask:
        return "ask"
    if arguments.deny:
        return "deny"
    return "allow"


def _host_rule(action: Action, host: str) -> Rule:
    if action == "ask":
        raise UsageError("A host with no allow rule is asked about already. Leave out --ask, or remove its rule.")
    try:
        return Rule("host", read_host(host), action)
    except ValueError as error:
        raise UsageError(f"--host: {error}.") from error


def _remove(editor: RuleEditor, arguments: Namespace) -> int:
    if problems := problems_of(editor.ledgers):
        raise LedgerError(problems[0])
    listed = in_scope(editor.ledgers, arguments)
    chosen = {entry.number: entry for name in arguments.rules for entry in _named(editor, listed, name)}
    for ledger in editor.ledgers:
        ledger.remove(entry.rule for entry in chosen.values() if entry.ledger is ledger)
    for entry in chosen.values():
        say(f"Removed from the {entry.scope}'s ledger: {phrase(entry.rule)}")
    return 0


def _named(editor: RuleEditor, listed: list[Entry], name: str) -> list[Entry]:
    if name.isdigit():
        found = [entry for entry in listed if str(entry.number) == name]
    else:
        spellings = {name, editor.locations.shown(os.path.realpath(os.path.expanduser(name)))}
        with suppress(ValueError):
            spellings.add(read_host(name))
        prints = {rule.fingerprint for rule in editor.approvals.monitor.judge(command_call(name)).rules}
        prints.add(Rule("shape", name).fingerprint)
        found = [entry for entry in listed if entry.rule.target in spellings or entry.rule.fingerprint in prints]
    if not found:
        raise SessionError(f"No rule matches {name!r}. `sentinel ledger` lists them. Nothing was changed.")
    if len({entry.rule.action for entry in found}) > 1:
        numbers = ", ".join(f"{entry.number} ({entry.rule.action})" for entry in found)
        raise SessionError(f"{name!r} names rules with different actions. Choose by number: {numbers}.")
    return found


def _import(editor: RuleEditor, arguments: Namespace) -> int:
    from sentinel_tui.workspace.importing.plan import plan
    from sentinel_tui.workspace.importing.sources import sources

    if problem := editor.ledger.contents().problem:
        raise LedgerError(problem)
    steps = plan(editor, list(sources(editor.workspace, arguments.agent, only_user_wide=arguments.user)))
    path = None
    for step in steps:
        if step.path != path:
            path = step.path
            say(str(path))
        foreign = step.foreign
        if foreign.kind == "unreadable":
            label = ""
        else:
            label = f"{foreign.decision} "
        say(f"  {'take' if step.rules else 'skip'}  {label}{editor.approvals.shown(foreign.written)}")
        for text in filter(None, [*(f"as {phrase(editor.approvals.sealed(rule))}" for rule in step.rules), step.note]):
            say(f"          {text}")
    rules = [rule for step in steps for rule in step.rules]
    if not rules:
        if steps:
            say("Nothing to add.")
        else:
            say("Found no rules to import.")
        return 0
    noun = "rule" if len(rules) == 1 else "rules"
    what = f"{len(rules)} {noun} to {editor.ledger.path}"
    if not (arguments.yes or confirmed(f"Add {what}?")):
        say("Nothing was added. `--yes` adds them without asking.")
        return 1
    editor.store(rules, [requirement for step in steps for requirement in step.requirements])
    say(f"Added {what}.")
    return 0
