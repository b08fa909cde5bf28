"""`sentinel grade`: what the monitor would say to a command. It runs nothing and stores nothing."""

import json
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path

from msgspec import structs

from sentinel_tui.agent_setup.finding import find_setup
from sentinel_tui.cards.rule_text import with_plain_quotes
from sentinel_tui.cli.common import add_ask_option, here
from sentinel_tui.errors import UsageError
from sentinel_tui.policy.context import Context, assumed_context
from sentinel_tui.policy.monitor import Monitor
from sentinel_tui.policy.verdicts import Verdict
from sentinel_tui.printable import printable
from sentinel_tui.shell.analyzer import MAX_COMMAND
from sentinel_tui.shell.types import Segment, stricter
from sentinel_tui.workspace.config import chosen_agent, load_config
from sentinel_tui.workspace.policy_loader import monitor_for, repository_rules
from sentinel_tui.workspace.rules.replay import command_call, replay
from sentinel_tui.workspace.workspace import Workspace

MAX_SCRIPT_LINES = 12
_VERBS = {"list": "lists", "search": "searches", "name": "is given", "mkdir": "makes", "variable": "reads the variable"}


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("command", metavar="COMMAND", nargs="?", help="shell text, in quotes; - reads it from standard input")
    add("--json", action="store_true", help="one JSON object: verdict, grade, shapes, reason")
    add("--replay", metavar="FILE", help='grade each JSON line of FILE (- for standard input), then answer "always"')
    add("--contained", action="store_true", help="assume that commands run in the sandbox")
    add("--agent", metavar="NAME", help="use this agent's trusted set-up (default: your usual agent's)")
    add_ask_option(parser)
    add("--root", metavar="DIR", help="the repository to grade in, which need not exist (default: this one)")


def run(arguments: Namespace) -> int:
    if (arguments.command is None) == (arguments.replay is None):
        raise UsageError("Give either a command in quotes, as in `sentinel grade 'git push'`, or --replay FILE.")
    workspace = here()
    if arguments.root:
        root = Path(arguments.root).resolve()
        repository = workspace.find(root, workspace.environment)
        if repository.root == root:
            repository_root = repository.repository
        else:
            repository_root = root
        workspace = structs.replace(workspace, root=root, cwd=root, repository=repository_root)
    context = _context(arguments, workspace)
    if arguments.replay is not None:
        for verdict in replay(workspace, arguments.replay, context):
            print(_as_json(verdict), flush=True)
        return 0
    command = arguments.command
    if command == "-":
        # One byte past the limit is enough for the monitor to refuse it.
        command = sys.stdin.buffer.read(MAX_COMMAND + 1).decode(errors="surrogateescape")
    config = load_config(workspace)
    agent = chosen_agent(arguments.agent or config.agent or "builtin", config).name
    rules = repository_rules(workspace, agent)
    found = find_setup(agent, workspace.root, workspace.cwd)
    if found.parts:
        from sentinel_tui.workspace.trust import allowed  # Slow to import, and many repositories have no set-up.

        rules.allow(allowed(workspace, found).rules)
    monitor = monitor_for(workspace, rules)
    for problem in monitor.problems():
        print(f"sentinel: {printable(problem)}", file=sys.stderr)
    verdict = monitor.judge(command_call(command), context)
    if arguments.json:
        print(_as_json(verdict))
    else:
        print("\n".join(printable(line, lines=False) for line in _explained(command, verdict, monitor)))
    return 0


def _context(arguments: Namespace, workspace: Workspace) -> Context:
    """A replay leaves out the person's settings, as it does their ledger. `--ask irreversible` implies the sandbox."""
    wanted = arguments.ask
    if wanted is None and arguments.replay is None and arguments.contained:
        wanted = load_config(workspace).ask
    return assumed_context(wanted, is_contained=arguments.contained or arguments.ask == "irreversible")


def _as_json(verdict: Verdict) -> str:
    return json.dumps(
        {"verdict": verdict.outcome, "grade": verdict.grade, "shapes": verdict.shapes, "reason": verdict.reason}
    )


def _explained(command: str, verdict: Verdict, monitor: Monitor) -> Iterator[str]:
    yield f"{verdict.outcome} ({verdict.grade}): {verdict.reason}"
    by_span: dict[tuple[int, int], list[Segment]] = {}
    if verdict.shapes or verdict.outcome != "refuse":
        for segment in monitor.segments(command):
            by_span.setdefault(segment.span, []).append(segment)
    asked: dict[object, list[str]] = {}
    for requirement in verdict.requirements:
        asked.setdefault(requirement.span, []).append(requirement.why)
    for (start, end), segments in sorted(by_span.items()):
        grade = segments[0].grade
        for segment in segments:
            grade = stricter(grade, segment.grade)
        facts = list(dict.fromkeys(fact for segment in segments for fact in _facts(segment, monitor)))
        facts.sort(key=lambda fact: fact[0] != "shape")
        facts += [("script", line) for segment in segments for line in _script(segment)]
        facts += [("asks", why) for why in asked.get((start, end), ())]
        yield ""
        yield from (f"  {line}" for line in command[start:end].split("\n"))
        yield from (f"    {name:<9}{fact}" for name, fact in [("grade", grade), *facts])
    if verdict.outcome == "ask":
        yield ""
        if verdict.grade == "destroy" or not verdict.rules:
            gates_only = all(requirement.gate for requirement in verdict.requirements)
            if gates_only:
                yield "Asked once in each session."
            else:
                yield "Asked every time."
        elif not monitor.problems():
            yield from (f'"Always" would remember {with_plain_quotes(rule.describe())}' for rule in verdict.rules)


def _facts(segment: Segment, monitor: Monitor) -> Iterator[tuple[str, str]]:
    if segment.shape and segment.grade != "opaque":
        yield "shape", segment.shape
    for touch in segment.touches:
        if touch.access == "variable":
            path = touch.path
        else:
            path = monitor.locations.shown(touch.path)
        yield "effect", f"{_VERBS.get(touch.access, touch.access + 's')} {path}"


def _script(segment: Segment) -> Iterator[str]:
    if segment.definition:
        lines = segment.definition.text.expandtabs(4).splitlines() or ["(no definition was found)"]
        yield from lines[:MAX_SCRIPT_LINES]
        if len(lines) > MAX_SCRIPT_LINES:
            yield f"({len(lines) - MAX_SCRIPT_LINES:,} more lines)"
