"""Follows a command's control flow, so that each simple command is read with what is known by then.

Theory of operation: this is abstract interpretation. A ShellState holds the folders that the shell may be in, and its
variables and functions. Walking a node gives two states: the one after success and the one after failure. `&&` goes on
from the first, and `||` from the second. Where paths join, their states are merged: the folders add up, and a variable
with two values becomes unknown.

Every branch is graded, even one that cannot be reached. A `for` over known words is walked once for each word. Any
other loop is walked until its state stops changing, and is not understood if that takes more than MAX_LOOP_ROUNDS.
"""

from msgspec import structs

from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.repo.paths import Locations
from sentinel_tui.shell.commands import Commands
from sentinel_tui.shell.files import GLOB
from sentinel_tui.shell.parser import Parser
from sentinel_tui.shell.programs import ProgramCatalog
from sentinel_tui.shell.scripts import Scripts
from sentinel_tui.shell.state import ExitStates, ShellState, merged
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
    """Walks the tree of one text. The segments collect in `grader`."""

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

    def read(self, text: str, state: ShellState, span: Span | None = None) -> ShellState:
        program = Parser(text, 0, span).program()
        after = self._run(program, state, None).either
        # What a later part moves or links may be in place before an earlier part gets there.
        if (self._files.has_made_odd_names() or self._files.has_changed_ignores) and _RUNS_SIDE_BY_SIDE.search(text):
            self._run(program, state, None)
        # A script that the command sources may call a function.
        while self._uncalled and not self._has_skipped_a_branch:
            self._run_function(*self._uncalled.popitem()[1], UNKNOWN)
        return after or state

    def _run(self, node: Node, state: ShellState, stdin: Value | None) -> ExitStates:
        if isinstance(node, Simple):
            return self._simple(node, state, stdin)
        self._work_limit.spend(1 + len(state.values) + len(state.functions))
        if isinstance(node, Pipeline):
            return self._pipeline(node, state, stdin)
        # One part of a compound may take some of the text, and leave the rest to mean something else.
        if isinstance(stdin, str) and not is_number(stdin):
            stdin = UNKNOWN
        match node:
            case Chain():
                return self._chain(node, state, stdin)
            case Block():
                outcome = ExitStates(state, None)
                for item in node.items:
                    state = outcome.either or state
                    outcome = self._run(item, state, stdin)
                return ExitStates(outcome.ok, outcome.failed)
            case Script():
                after: ShellState | None = self._script(node, state, stdin)
            case Subshell():
                return ExitStates(state, state, self._run(node.body, state, stdin).output)
            case Function():
                return self._define(node, state)
            case Redirected():
                stdins = [self._redirect(node, self._expander(state, cwd), cwd, stdin) for cwd in state.cwds]
                if len(stdins) == 1:
                    fed = stdins[0]
                else:
                    fed = UNKNOWN
                after = merged(self._run(node.body, state, fed).either, state)
            case Conditional():
                after = self._conditional(node, state, stdin)
            case Case():
                self._expand_everywhere(node.words, node.span, state)
                after = state
                for body in self._branches(node, state):
                    after = merged(after, self._run(body, state, stdin).either)
            case While():
                after = self._repeat(Block([node.condition, node.body]), state, stdin, first=node.condition)
            case For():
                after = self._for(node, state, stdin)
        return ExitStates(after, after)

    def _script(self, node: Script, state: ShellState, stdin: Value | None) -> ShellState:
        for line in node.lines:
            start = len(self._aborts)
            after = self._run(line, state, stdin).either
            for aborted in self._aborts[start:]:
                after = merged(after, aborted)
            state = after or state
        return state

    def _chain(self, node: Chain, state: ShellState, stdin: Value | None) -> ExitStates:
        outcome = self._run(node.first, state, stdin)
        for operator, following in node.rest:
            if operator == "&&":
                entered = outcome.ok
            else:
                entered = outcome.failed
            # What cannot be reached is graded all the same, but leaves no mark on the state.
            after = self._run(following, entered or outcome.either or state, stdin)
            if entered and operator == "&&":
                outcome = ExitStates(after.ok, merged(outcome.failed, after.failed))
            elif entered:
                outcome = ExitStates(merged(outcome.ok, after.ok), after.failed)
        if self.is_script and _is_cd_then_pwd(node):
            return ExitStates(outcome.ok, outcome.failed, after.output)
        return ExitStates(outcome.ok, outcome.failed)

    def _branches(self, node: Case, state: ShellState) -> list[Node]:
        """In a script that chooses by a known word, without the branches for other words."""
        if self.is_script:
            subject = self._expander(state, state.cwds[0]).one(node.words[0])
        else:
            subject = UNKNOWN
        if not isinstance(subject, str) or DIGITS in subject:
            return node.bodies
        pairs = zip(node.patterns, node.bodies, strict=True)
        bodies = [body for patterns, body in pairs if any(_may_match(each, subject) for each in patterns)]
        self._has_skipped_a_branch |= len(bodies) < len(node.bodies)
        return bodies

    def _pipeline(self, node: Pipeline, state: ShellState, stdin: Value | None) -> ExitStates:
        for stage in node.stages:
            outcome = self._run(stage, state, stdin)
            stdin = outcome.output
        # zsh runs the last stage in the shell itself.
        after = merged(state, outcome.either)
        return ExitStates(after, after, outcome.output)

    def _conditional(self, node: Conditional, state: ShellState, stdin: Value | None) -> ShellState | None:
        after = None
        for condition, body in node.branches:
            tested = self._run(condition, state, stdin)
            after = merged(after, self._run(body, tested.ok or state, stdin).either)
            state = tested.failed or tested.ok or state
        if node.otherwise:
            return merged(after, self._run(node.otherwise, state, stdin).either)
        return merged(after, state)

    def _for(self, node: For, state: ShellState, stdin: Value | None) -> ShellState:
        values = self._expand_everywhere(node.words, node.span, state)
        is_exact = len(state.cwds) == 1 and all(isinstance(each, str) and "\0" not in each for each in values)
        if len(values) > MAX_UNROLLED_LOOP:
            values, is_exact = [UNKNOWN], False
        try:
            for value in values or [UNKNOWN]:
                one = value
                if isinstance(value, Unknown):
                    one = structs.replace(value, start="", splits=False)
                entered = self._builtins.assign(state, node.name, one)
                if is_exact:
                    state = merged(state, self._round(node.body, entered, stdin)) or state
                else:
                    state = merged(state, self._repeat(node.body, entered, stdin)) or state
        except Unreadable as error:
            self.give_up(node.span, error)
        return state

    def _repeat(self, body: Node, state: ShellState, stdin: Value | None, first: Node | None = None) -> ShellState:
        """Walks a loop's body until one more round changes nothing. `first` is the condition, which also runs last."""
        for _ in range(MAX_LOOP_ROUNDS):
            before = self._files.changes, self._builtins.has_only_looked
            after = merged(state, self._round(body, state, stdin)) or state
            if after == state and before == (self._files.changes, self._builtins.has_only_looked):
                if first is None:
                    return state
                return merged(state, self._run(first, state, stdin).either) or state
            state = after
        raise Unreadable("a loop changes more than Sentinel follows")

    def _expand_everywhere(self, words: list[Word], span: Span, state: ShellState) -> list[Value]:
        values: list[Value] = []
        for cwd in state.cwds:
            expander = self._expander(state, cwd)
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
