"""Follows a command's control flow, so that each simple command is read with what is known by then."""

from msgspec import structs

from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.repo.paths import Locations
from sentinel_tui.shell.commands import Commands
from sentinel_tui.shell.files import GLOB
from sentinel_tui.shell.parser import Parser
from sentinel_tui.shell.programs import ProgramCatalog
from sentinel_tui.shell.scope import ExitStates, ShellState, merged
from sentinel_tui.shell.scripts import Scripts
from sentinel_tui.shell.syntax import (
    Block,
    Case,
    Chain,
    Conditional,
    For,
    Function,
    Node,
    Pipeline,
    Redirected,
    Script,
    Simple,
    Subshell,
    Text,
    Unreadable,
    While,
    Word,
)
from sentinel_tui.shell.types import Span
from sentinel_tui.shell.values import DIGITS, UNKNOWN, Unknown, Value, is_number

MAX_UNROLLED_LOOP = 500
MAX_LOOP_ROUNDS = 6

_RUNS_SIDE_BY_SIDE = lazy(r"(?<![&>])&(?![&>])|(?<!\|)\|(?!\|)|[<>]\(")


class Walker(Commands):
    def __init__(self, command: str, locations: Locations, catalog: ProgramCatalog, scripts: Scripts) -> None:
        super().__init__(command, locations, catalog, scripts)
        self.lost: list[Span] = []
        """The parts that were not understood."""
        self.is_script = False
        """The text is only searched for what it destroys, so it is read as it runs when nothing fails."""
        self._has_skipped_a_branch = False

    def give_up(self, span: Span, error: Unreadable) -> None:
        super().give_up(span, error)
        self.lost.append(span)

    def read(self, text: str, scope: ShellState, span: Span | None = None) -> ShellState:
        program = Parser(text, 0, span).program()
        after = self._run(program, scope, None).either
        # What a later part moves or links may be in place before an earlier part gets there.
        if (self._files.has_made_odd_names() or self._files.has_changed_ignores) and _RUNS_SIDE_BY_SIDE.search(text):
            self._run(program, scope, None)
        # A script that the command sources may call a function.
        while self._uncalled and not self._has_skipped_a_branch:
            self._run_function(*self._uncalled.popitem()[1], UNKNOWN)
        return after or scope

    def _run(self, node: Node, scope: ShellState, stdin: Value | None) -> ExitStates:
        if isinstance(node, Simple):
            return self._simple(node, scope, stdin)
        self._work_limit.spend(1 + len(scope.values) + len(scope.functions))
        if isinstance(node, Pipeline):
            return self._pipeline(node, scope, stdin)
        # One part of a compound may take some of the text, and leave the rest to mean something else.
        if isinstance(stdin, str) and not is_number(stdin):
            stdin = UNKNOWN
        match node:
            case Chain():
                return self._chain(node, scope, stdin)
            case Block():
                outcome = ExitStates(scope, None)
                for item in node.items:
                    outcome = self._run(item, scope := outcome.either or scope, stdin)
                return ExitStates(outcome.ok, outcome.failed)
            case Script():
                after: ShellState | None = self._script(node, scope, stdin)
            case Subshell():
                return ExitStates(scope, scope, self._run(node.body, scope, stdin).output)
            case Function():
                return self._define(node, scope)
            case Redirected():
                stdins = [self._redirect(node, self._expander(scope, cwd), cwd, stdin) for cwd in scope.cwds]
                after = merged(self._run(node.body, scope, stdins[0] if len(stdins) == 1 else UNKNOWN).either, scope)
            case Conditional():
                after = self._conditional(node, scope, stdin)
            case Case():
                self._expand_everywhere(node.words, node.span, scope)
                after = scope
                for body in self._branches(node, scope):
                    after = merged(after, self._run(body, scope, stdin).either)
            case While():
                after = self._repeat(Block([node.condition, node.body]), scope, stdin, first=node.condition)
            case For():
                after = self._for(node, scope, stdin)
        return ExitStates(after, after)

    def _script(self, node: Script, scope: ShellState, stdin: Value | None) -> ShellState:
        for line in node.lines:
            start = len(self._aborts)
            after = self._run(line, scope, stdin).either
            for aborted in self._aborts[start:]:
                after = merged(after, aborted)
            scope = after or scope
        return scope

    def _chain(self, node: Chain, scope: ShellState, stdin: Value | None) -> ExitStates:
        outcome = self._run(node.first, scope, stdin)
        for operator, following in node.rest:
            if operator == "&&":
                entered = outcome.ok
            else:
                entered = outcome.failed
            # What cannot be reached is graded all the same, but leaves no mark on the scope.
            after = self._run(following, entered or outcome.either or scope, stdin)
            if entered and operator == "&&":
                outcome = ExitStates(after.ok, merged(outcome.failed, after.failed))
            elif entered:
                outcome = ExitStates(merged(outcome.ok, after.ok), after.failed)
        if self.is_script and _is_cd_then_pwd(node):
            return ExitStates(outcome.ok, outcome.failed, after.output)
        return ExitStates(outcome.ok, outcome.failed)

    def _branches(self, node: Case, scope: ShellState) -> list[Node]:
        """In a script that chooses by a known word, without the branches for other words."""
        subject = self._expander(scope, scope.cwds[0]).one(node.words[0]) if self.is_script else UNKNOWN
        if not isinstance(subject, str) or DIGITS in subject:
            return node.bodies
        pairs = zip(node.patterns, node.bodies, strict=True)
        bodies = [body for patterns, body in pairs if any(_may_match(each, subject) for each in patterns)]
        self._has_skipped_a_branch |= len(bodies) < len(node.bodies)
        return bodies

    def _pipeline(self, node: Pipeline, scope: ShellState, stdin: Value | None) -> ExitStates:
        for stage in node.stages:
            outcome = self._run(stage, scope, stdin)
            stdin = outcome.output
        # zsh runs the last stage in the shell itself.
        after = merged(scope, outcome.either)
        return ExitStates(after, after, outcome.output)

    def _conditional(self, node: Conditional, scope: ShellState, stdin: Value | None) -> ShellState | None:
        after = None
        for condition, body in node.branches:
            tested = self._run(condition, scope, stdin)
            after = merged(after, self._run(body, tested.ok or scope, stdin).either)
            scope = tested.failed or tested.ok or scope
        return merged(after, self._run(node.otherwise, scope, stdin).either if node.otherwise else scope)

    def _for(self, node: For, scope: ShellState, stdin: Value | None) -> ShellState:
        values = self._expand_everywhere(node.words, node.span, scope)
        is_exact = len(scope.cwds) == 1 and all(isinstance(each, str) and "\0" not in each for each in values)
        try:
            for value in (values if len(values) <= MAX_UNROLLED_LOOP else [UNKNOWN]) or [UNKNOWN]:
                one = value
                if isinstance(value, Unknown):
                    one = structs.replace(value, start="", splits=False)
                entered = self._builtins.assign(scope, node.name, one)
                if is_exact and len(values) <= MAX_UNROLLED_LOOP:
                    scope = merged(scope, self._round(node.body, entered, stdin)) or scope
                else:
                    scope = merged(scope, self._repeat(node.body, entered, stdin)) or scope
        except Unreadable as error:
            self.give_up(node.span, error)
        return scope

    def _repeat(self, body: Node, scope: ShellState, stdin: Value | None, first: Node | None = None) -> ShellState:
        """Goes round until another round would teach nothing new."""
        for _ in range(MAX_LOOP_ROUNDS):
            before = self._files.changes, self._builtins.has_only_looked
            after = merged(scope, self._round(body, scope, stdin)) or scope
            if after == scope and before == (self._files.changes, self._builtins.has_only_looked):
                return (merged(scope, self._run(first, scope, stdin).either) if first else scope) or scope
            scope = after
        raise Unreadable("a loop changes more than Sentinel follows")

    def _expand_everywhere(self, words: list[Word], span: Span, scope: ShellState) -> list[Value]:
        values: list[Value] = []
        for cwd in scope.cwds:
            expander = self._expander(scope, cwd)
            values += expander.words(words)
            self._note(span, expander.touches + expander.listed)
        return values


def _is_cd_then_pwd(node: Chain) -> bool:
    parts = [node.first, *(part for _, part in node.rest)]
    return [part.words[:1] for part in parts if isinstance(part, Simple)] == [["cd"], ["pwd"]] and len(parts) == 2


def _may_match(pattern: Word, subject: str) -> bool:
    if isinstance(pattern, str) or not all(isinstance(part, Text) for part in pattern):
        return True
    text = "".join(part.text for part in pattern if isinstance(part, Text))
    return text == subject or GLOB.search(text) is not None
