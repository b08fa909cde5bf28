"""Reads one simple command: its words, assignments and redirections, then the function, builtin or program."""

from abc import ABC, abstractmethod
from itertools import product

from msgspec import structs

from sentinel_tui.repo.paths import Locations
from sentinel_tui.shell.builtins import Builtins
from sentinel_tui.shell.expansion import Expander
from sentinel_tui.shell.grader import Grader
from sentinel_tui.shell.lexer import check_depth
from sentinel_tui.shell.parser import Parser
from sentinel_tui.shell.programs import ProgramCatalog
from sentinel_tui.shell.redirections import keeps_output, prints_nothing, read_redirections
from sentinel_tui.shell.scripts import Scripts
from sentinel_tui.shell.segment_builder import Site
from sentinel_tui.shell.state import ExitStates, ShellState, common, merged
from sentinel_tui.shell.statements import DECLARES
from sentinel_tui.shell.syntax import Assignment, Function, Node, Redirected, Simple, Unreadable
from sentinel_tui.shell.types import Segment, Span, Touch
from sentinel_tui.shell.values import DIGITS, PRINTED_DIGITS, UNKNOWN, Array, Unknown, Value, are_countable
from sentinel_tui.shell.work_limit import WorkLimit

MAX_MARKED = 20_000
"""How far into a command the parts of a `bash -c` are marked one by one."""
MAX_PRINTED_NUMBERS = 4

_IGNORE_ASSIGNMENTS = ("echo", "printf", "test", "[", "true", "false")
_LEAD_TO_BUILTINS = ("command", "time")
_GONE = Unknown()


class Commands(ABC):
    """The part of the walker that reads simple commands. Walker adds the control flow."""

    def __init__(self, command: str, locations: Locations, catalog: ProgramCatalog, scripts: Scripts) -> None:
        self.grader = Grader(command, locations, catalog, scripts, self._read_nested)
        self.is_lost = False
        """Some of the text was not understood, so what it holds may be missing from the segments."""
        self.unread: dict[str, Span] = {}
        """The texts given to another shell that were not understood."""
        self._builtins = Builtins(self.grader, locations, catalog)
        self._locations = locations
        self._files = self.grader.files
        self._work_limit = WorkLimit()
        self._depth = 0
        self._early_exits: list[ShellState] = []
        """The states at each `break`, `continue` and `return`."""
        self._aborts: list[ShellState] = []
        """The states at each place where an error would make bash drop the rest of the line."""
        self._uncalled: dict[int, tuple[Node, ShellState]] = {}
        self._spellings: dict[str, dict[str, None]] = {}
        """How `$PWD` has spelled each folder that was entered through a link."""

    @abstractmethod
    def _run(self, node: Node, state: ShellState, stdin: Value | None) -> ExitStates: ...

    def give_up(self, span: Span, error: Unreadable) -> None:
        self.is_lost = True
        self.grader.give_up(span, f"Sentinel cannot follow it: {error}.")

    def _read_nested(self, text: str, site: Site, parameters: list[Value]) -> Value:
        """The text of a `bash -c`."""
        self._work_limit.spend(len(text))
        outer = self._depth, self._builtins.locals
        self._depth, self._builtins.locals = site.depth, []
        try:
            state = ShellState((site.cwd, *self._spellings.get(site.cwd, ())), _numbered(parameters))
            for name, value in site.variables.items():
                state = self._builtins.assign(state, name, value, export=True)
            return self._run(self._parsed_inside(text, site), state, site.stdin).output
        except Unreadable:
            self.unread[text] = site.span
            raise
        finally:
            self._depth, self._builtins.locals = outer

    def _parsed_inside(self, text: str, site: Site) -> Node:
        # Where the text stands unchanged in the command, a card can mark its segments one by one.
        start = self.grader.command.find(text, site.span[0], min(site.span[1], MAX_MARKED))
        if start < 0:
            return Parser(text.replace(DIGITS, "${RANDOM}"), site.depth, site.span).program()
        parser = Parser(self.grader.command[: start + len(text)], site.depth)
        parser.at = start
        return parser.program()

    def _round(self, body: Node, state: ShellState, stdin: Value | None) -> ShellState | None:
        start = len(self._early_exits)
        after = self._run(body, state, stdin).either
        for early in self._early_exits[start:]:
            self._work_limit.spend(1 + len(early.values))
            after = merged(after, early)
        return after

    def _expander(self, state: ShellState, cwd: str) -> Expander:
        return Expander(
            state,
            cwd,
            self._locations,
            self._files,
            self._work_limit,
            self._substitute,
            self._aborts.append,
            self.grader.note_difference,
        )

    def _substitute(self, body: Node, state: ShellState) -> Value:
        start = len(self._aborts)
        output = self._run(body, state, UNKNOWN).output
        del self._aborts[start:]
        return output

    def _note(self, span: Span, touches: list[Touch]) -> None:
        if any(touch.access == "write" for touch in touches):
            self.grader.segments.append(Segment(span, "edit", "", "It writes files that its text names.", (*touches,)))
        elif touches:
            self.grader.segments.append(Segment(span, "look", "", "It only reads.", (*touches,)))

    def _folders(self, cwd: str) -> list[str]:
        if cwd != self._locations.root:
            return self._files.leads_to(cwd, "/")
        return [cwd]

    def _redirect(
        self, node: Simple | Redirected, expander: Expander, cwd: str, stdin: Value | None, *, is_silent: bool = False
    ) -> Value | None:
        for folder in self._folders(cwd):
            touches, fed = read_redirections(node.redirects, expander, folder, self._files, stdin, is_silent=is_silent)
            self._note(node.span, touches + expander.touches)
        return fed

    def _simple(self, node: Simple, state: ShellState, stdin: Value | None) -> ExitStates:
        outcome: ExitStates | None = None
        for cwd in state.cwds:
            for folder in self._folders(cwd):
                self._work_limit.step(len(state.values) + len(state.functions))
                if folder != cwd:
                    self._spellings.setdefault(folder, {})[cwd] = None
                if len(state.cwds) == 1:
                    here = state
                else:
                    here = state.moved(cwd)
                try:
                    after = self._simple_in(node, here, Site(node.span, folder, stdin, {}, self._depth))
                except Unreadable as error:
                    self.give_up(node.span, error)
                    after = ExitStates(here, here)
                outcome = _either_way(outcome, after)
        return outcome or ExitStates(state, state)

    def _simple_in(self, node: Simple, state: ShellState, site: Site) -> ExitStates:
        if not node.assignments and not node.redirects and not state.exported:
            # Most commands are plain words, which need no expansion.
            plain: list[Value] = [word for word in node.words if isinstance(word, str)]
            if plain and len(plain) == len(node.words):
                self._work_limit.spend(len(plain) + sum(map(len, node.words)))
                return self._call(plain, state, site)
        return self._expand_and_call(node, state, site)

    def _expand_and_call(self, node: Simple, state: ShellState, site: Site) -> ExitStates:
        cwd = state.cwds[0]
        expander = self._expander(state, cwd)
        if node.words and node.words[0] in DECLARES:
            words = [value for word in node.words for value in expander.declared(word)]
        else:
            words = expander.words(node.words)
        # Any other program is judged by the files that it is given.
        if expander.listed and words[0] in ("echo", "printf"):
            expander.touches += expander.listed
        changed = state
        for assignment in node.assignments:
            if words[:1] != ["read"] or assignment != Assignment("IFS", [""]):
                inner = self._expander(changed, cwd)
                changed = self._builtins.assign(changed, assignment.name, _value(assignment, inner), export=bool(words))
                expander.touches += inner.touches
                self._work_limit.spend(len(changed.values))
                if words and self._minds_assignments(words[0], state):
                    raise Unreadable(f"shells differ on a variable that is set for `{words[0]}` alone")
        if node.redirects:
            site.stdin = self._redirect(node, expander, cwd, site.stdin, is_silent=prints_nothing(words))
        else:
            self._note(node.span, expander.touches)
        if not words:
            # With no program, bash assigns before it redirects.
            if node.redirects and node.assignments:
                self._redirect(node, self._expander(changed, cwd), cwd, None)
            if node.redirects:
                return ExitStates(changed, merged(changed, state))
            return ExitStates(changed, changed)
        if changed.exported:
            site.variables = {name: _certain(changed.values[name]) for name in changed.exported}
        outcome = None
        if words == node.words:
            possibilities = [words]
        else:
            possibilities = _possibilities(words)
        for possible in possibilities:
            if possible:
                after = self._call(possible, state, site)
            else:
                after = ExitStates(changed, changed)
            outcome = _either_way(outcome, after)
        assert outcome is not None
        if not node.redirects:
            return outcome
        # A redirection that fails keeps even `cd` or `export` from running.
        failed = merged(outcome.failed, state)
        if keeps_output(node.redirects):
            return ExitStates(outcome.ok, failed, outcome.output)
        return ExitStates(outcome.ok, failed, UNKNOWN)

    def _minds_assignments(self, name: Value, state: ShellState) -> bool:
        return name in state.functions or (self._builtins.find(name) is not None and name not in _IGNORE_ASSIGNMENTS)

    def _call(self, words: list[Value], state: ShellState, site: Site) -> ExitStates:
        name = words[0]
        if isinstance(name, str) and name in state.functions:
            return self._call_function(name, words, state, site)
        if name in _LEAD_TO_BUILTINS:
            start = next((at for at, word in enumerate(words) if word not in (*_LEAD_TO_BUILTINS, "-p", "--")), 0)
            if self._builtins.find(words[start]) or (name == "time" and words[start] in state.functions):
                if words[start] not in _IGNORE_ASSIGNMENTS or words[start] in state.functions:
                    raise Unreadable(f"shells differ on `{words[start]}` after `{name}`")
                return ExitStates(state, state, self._call(words[start:], state, site).output)
        if name in ("break", "continue", "return"):
            self._early_exits.append(state)
        if name in ("eval", "trap"):
            if name == "trap":
                end = 2
            else:
                end = None
            text = " ".join(word for word in words[1:end] if isinstance(word, str))
            self._read_nested(text, _deeper(site), [])
        builtin = self._builtins.find(name)
        if builtin:
            return builtin(words, state, site)
        output = self.grader.call(words, site)
        if output == site.cwd != state.cwds[0]:
            output = UNKNOWN
            if words == ["pwd"]:
                output = state.cwds[0]
        return ExitStates(state, state, output)

    def _define(self, node: Function, state: ShellState) -> ExitStates:
        if self._builtins.find(node.name) or node.name.startswith("command_not_found") or node.name == "time":
            raise Unreadable(f"a function is named {node.name}, which the shell uses itself")
        self._uncalled[id(node.body)] = (node.body, state)
        return ExitStates(state.defined(node.name, node.body), None)

    def _call_function(self, name: str, words: list[Value], state: ShellState, site: Site) -> ExitStates:
        body = state.functions[name]
        if body is None:
            raise Unreadable(f"it is not certain what the function {name} does here")
        self._uncalled.pop(id(body), None)
        given = _numbered(words)
        given.pop("0", None)
        outer_depth, self._depth = self._depth, _deeper(site).depth
        start = len(self._aborts)
        try:
            after = self._run_function(body, structs.replace(state, values=_named(state) | given), site.stdin)
        finally:
            self._depth = outer_depth
        if len(self._aborts) > start:
            self._aborts.append(state)
        back = after and structs.replace(after, values=state.values | _named(after))
        return ExitStates(back, back)

    def _run_function(self, body: Node, state: ShellState, stdin: Value | None) -> ShellState | None:
        self._builtins.locals.append(set())
        try:
            after = self._round(body, state, stdin)
        finally:
            names = self._builtins.locals.pop()
        if after is None:
            return None
        # Each may have been set outside the function before `local` hid it.
        return structs.replace(after, values=after.values | dict.fromkeys(names & after.values.keys(), UNKNOWN))


def _value(assignment: Assignment, expander: Expander) -> Value:
    if assignment.is_array:
        value: Value = Array(items=tuple(expander.words(assignment.values, in_array=True)))
    else:
        value = expander.one(assignment.values[0], is_value=True)
    if assignment.appends:
        return UNKNOWN
    return value


def _possibilities(words: list[Value]) -> list[list[Value]]:
    """A number or a hash that a program should print may be missing, which joins its neighbours or shifts them."""
    doubtful = [
        at for at, word in enumerate(words) if (PRINTED_DIGITS in word if isinstance(word, str) else word.is_token)
    ]
    if not doubtful:
        return [words]
    choices = [[_certain(word)] for word in words]
    if words[0] not in ("echo", "[["):
        if sum(max(str(words[at]).count(PRINTED_DIGITS), 1) for at in doubtful) > MAX_PRINTED_NUMBERS:
            raise Unreadable("too many of its words are only known at run time")
        for at in doubtful:
            word = words[at]
            if isinstance(word, Unknown):
                choices[at] = [word, _GONE]
            else:
                choices[at] = _fillings(word)
    return [[word for word in possible if word is not _GONE] for possible in product(*choices)]


def _fillings(word: str) -> list[Value]:
    first, *others = word.split(PRINTED_DIGITS)
    fillings = product((DIGITS, ""), repeat=len(others))
    texts = (first + "".join(map(str.__add__, filling, others)) for filling in fillings)
    values: list[Value] = [type(word)(text) for text in texts]
    # An empty word stays only if it was quoted.
    if "" in values:
        return [*values, _GONE]
    return values


def _certain(value: Value) -> Value:
    if isinstance(value, str) and PRINTED_DIGITS in value:
        return value.replace(PRINTED_DIGITS, DIGITS)
    return value


def _either_way(one: ExitStates | None, other: ExitStates) -> ExitStates:
    if one is None:
        return other
    output = common(one.output, other.output)
    return ExitStates(merged(one.ok, other.ok), merged(one.failed, other.failed), output)


def _numbered(words: list[Value]) -> dict[str, Value]:
    if not are_countable(words):
        return {}
    return {str(number): word for number, word in enumerate(words)}


def _named(state: ShellState) -> dict[str, Value]:
    return {name: value for name, value in state.values.items() if not name.isdigit()}


def _deeper(site: Site) -> Site:
    check_depth(site.depth + 1)
    return structs.replace(site, depth=site.depth + 1)
