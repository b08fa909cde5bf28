"""Decides what each of another agent's rules becomes in a ledger."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct, structs

from sentinel_tui.agent_setup.rules.foreign import Foreign
from sentinel_tui.policy.calls import MAIN, ToolCall, Use
from sentinel_tui.policy.monitor import Monitor
from sentinel_tui.policy.repository_rules import restrictions_of
from sentinel_tui.policy.rules import Rule
from sentinel_tui.policy.verdicts import Requirement, Verdict
from sentinel_tui.repo.git import run_git
from sentinel_tui.repo.git_index import index_of
from sentinel_tui.repo.paths import folded, within
from sentinel_tui.workspace.importing.sources import Source
from sentinel_tui.workspace.rules.editor import NoRule, NotNeeded, RuleEditor
from sentinel_tui.workspace.rules.replay import command_call
from sentinel_tui.workspace.workspace import Workspace

_RUNS_WHAT_FOLLOWS = ("run", "run-script", "exec", "dlx", "x", "-m", "-c", "-lc", "-e")
_JUDGED_TOOLS = ("WebFetch", "WebSearch", "Skill", "mcp__")
_NOT_THE_USERS = "The repository supplies this file (or git cannot tell), so its allow rules are not yours."


class Step(Struct, frozen=True):
    """One of the other agent's rules, with the ledger rules that it becomes."""

    path: Path
    foreign: Foreign
    rules: tuple[Rule, ...] = ()
    requirements: tuple[Requirement, ...] = ()
    note: str = ""
    """Why it is not taken, or what to know about it."""
    is_needless: bool = False


def plan(editor: RuleEditor, sources: Sequence[Source]) -> list[Step]:
    limits = [each for source in sources for each in source.rules if _is_limit(each)]
    # In Claude Code and Codex a rule that asks outranks one that allows, so it also keeps that one out.
    limited = editor.monitor_with([*editor.denials(), *(rule for each in limits for rule in _denial(each))])
    steps = []
    planned: set[tuple[str, ...]] = set()
    for source in sources:
        is_own = source.is_trusted or _is_the_users(source, editor.workspace)
        origin = editor.locations.shown(str(source.path))
        for foreign in source.rules:
            try:
                if foreign.decision == "allow" and not is_own:
                    raise NoRule(_NOT_THE_USERS)
                step = _step(editor, limited, source.path, foreign)
                fresh = [rule for rule in step.rules if rule.key not in planned and not _is_held(editor, rule)]
                if not fresh:
                    raise NotNeeded("The ledger has it already, or gets it from a rule above.")
            except NoRule as error:
                steps.append(Step(source.path, foreign, note=str(error), is_needless=isinstance(error, NotNeeded)))
                continue
            planned.update(rule.key for rule in fresh)
            rules = tuple(structs.replace(rule, source=f"{origin}: {foreign.written}") for rule in fresh)
            steps.append(structs.replace(step, rules=rules))
    return steps


def _is_limit(foreign: Foreign) -> bool:
    return foreign.decision == "deny" or (foreign.decision == "ask" and not foreign.covers_whole_tool)


def _is_held(editor: RuleEditor, rule: Rule) -> bool:
    """Whether the ledger has the rule, even for an older script: an import must not approve that change unseen."""
    contents = editor.ledger.contents()
    return bool(contents.matching(rule)) or any(rule.key == each.key for each in contents.rules)


def _step(editor: RuleEditor, limited: Monitor, path: Path, foreign: Foreign) -> Step:
    if foreign.kind == "unreadable" or not foreign.target.strip():
        raise NoRule("Sentinel cannot read this rule. If it forbids something, add that with `ledger add --deny`.")
    if foreign.decision == "ask" and foreign.covers_whole_tool:
        raise NotNeeded("It only switches that agent's questions on. Sentinel decides what to ask.")
    if foreign.decision == "ask":
        return Step(path, foreign, restrictions_of(foreign))
    if foreign.decision == "deny":
        rules = _denial(foreign)
        if not rules:
            return Step(path, foreign)
        return Step(path, foreign, rules, note=_doubt(editor, foreign, rules[0]))
    if foreign.kind == "read" or foreign.kind == "write":
        folder = editor.locations.absolute(re.sub(r"/\*\*(/\*)?$", "/", foreign.target))
        if within(editor.locations.home, os.path.realpath(folder)):
            raise NoRule("Too wide: it covers your whole home folder.")
        return Step(path, foreign, (editor.path_rule("allow", foreign.kind, folder),))
    verdict = _allowance(editor, limited, foreign)
    return Step(path, foreign, tuple(verdict.rules), verdict.requirements)


def _denial(foreign: Foreign) -> tuple[Rule, ...]:
    return restrictions_of(structs.replace(foreign, decision="deny"))


def _doubt(editor: RuleEditor, foreign: Foreign, rule: Rule) -> str:
    if foreign.kind == "tool" and not foreign.target.startswith(_JUDGED_TOOLS):
        return "Check it: Sentinel may not judge this tool by name."
    if foreign.kind in ("command", "prefix") and not editor.forbids(rule, foreign.target.replace("*", "x")):
        return "Check it: it may miss. Deny rules match one simple command at a time, and flags only whole."
    return ""


def _allowance(editor: RuleEditor, limited: Monitor, foreign: Foreign) -> Verdict:
    text = foreign.target
    if "*" in text:
        raise NoRule("Too wide: its wildcard stands for things that you have not seen.")
    call = command_call(text)
    if foreign.kind == "tool":
        name, _, target = text.partition(" ")
        call = ToolCall("", MAIN, "", text, (Use(name, target),))
    unlimited = editor.approvals.monitor
    bare = unlimited.judge(call)
    if foreign.kind == "prefix":
        longer, words = unlimited.judge(command_call(f"{text} anything")), text.split()
        is_open = (len(words) == 1 and "/" not in text) or words[-1] in _RUNS_WHAT_FOLLOWS
        if bare.grade == "opaque" or (is_open and longer.outcome != "allow" and longer.rules != bare.rules):
            raise NoRule("Too wide: the words that follow it choose what runs.")
    if bare.outcome != "refuse" and limited.judge(call).outcome == "refuse":
        raise NoRule("One of your deny or ask rules covers it.")
    return editor.approvable(call, unlimited)


def _is_the_users(source: Source, workspace: Workspace) -> bool:
    root = workspace.root
    if source.is_user_wide and not (root / ".git").exists():
        return True
    for path in {source.path, source.path.resolve()}:
        if not path.is_relative_to(root):
            continue
        relative = path.relative_to(root)
        # Where git cannot say what it tracks, the file may be anyone's.
        if run_git(root / ".git", "ls-files", "--", ".git", work_tree=root).returncode:
            return False
        # A tracked entry above the file is a link or a submodule.
        tracked = map(folded, index_of(str(root)).files)
        if any(within(folded(str(relative)), each) for each in tracked):
            return False
    return True
