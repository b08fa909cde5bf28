"""Follows a command's control flow, and hands each simple command to the grader with what is known by then."""

import re

from msgspec import structs

from sentinel_tui.shell.builtins import Builtins
from sentinel_tui.shell.draft import Site
from sentinel_tui.shell.expansion import Expander
from sentinel_tui.shell.grader import Grader
from sentinel_tui.shell.lexer import DEEPEST_NESTING
from sentinel_tui.shell.parser import Parser
from sentinel_tui.shell.places import Places
from sentinel_tui.shell.programs import Catalogue
from sentinel_tui.shell.reading import Segment, Span, Touch
from sentinel_tui.shell.redirections import keeps_output, read_redirections
from sentinel_tui.shell.scope import Outcome, Scope, merged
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
    Simple,
    Subshell,
    Text,
    TooLarge,
    Unreadable,
    While,
    Word,
)
from sentinel_tui.shell.values import UNKNOWN, Unknown, Value

MOST_STEPS = 20_000
"""Simple commands, counting each round of a loop."""
LONGEST_UNROLLED_LOOP = 500
MOST_ROUNDS_TO_SETTLE = 4


class Walker:
    def __init__(self, command: str, places: Places, catalogue: Catalogue, scripts: Scripts) -> None:
        self.grader = Grader(command, places, catalogue, scripts, self._read_nested)
        self._builtins = Builtins(self.grader, places, catalogue)
        self._places = places
        self._files = self.grader.files
        self._depth = self._steps = 0
        self._early_exits: list[Scope] = []
        """The scopes at each `break`, `continue` and `return`."""
        self._uncalled: dict[int, tuple[Node, Scope]] = {}

    def read(self, text: str, cwd: str, span: Span | None = None) -> None:
        self._run(Parser(text, 0, span).program(), Scope((cwd,), {}), None)
        # The shell may call a function by itself, as it does `command_not_found_handle`.
        while self._uncalled:
            self._run(*self._uncalled.popitem()[1], UNKNOWN)

    def _read_nested(self, text: str, site: Site, parameters: list[Value]) -> Value:
        """The text of a `bash -c`."""
        outer_depth, self._depth = self._depth, site.depth
        try:
            scope = Scope((site.cwd,), {str(number): value for number, value in enumerate(parameters)})
            for name, value in site.variables.items():
                scope = self._builtins.assign(scope, name, value, export=True)
            return self._run(self._parsed_inside(text, site), scope, site.stdin).output
        finally:
            self._depth = outer_depth

    def _parsed_inside(self, text: str, site: Site) -> Node:
        # Where the text stands unchanged in the command, a card can mark its segments one by one.
        start = self.grader.command.find(text, *site.span)
        if start < 0 or "\0" in text:
            return Parser(text.replace("\0", "$RANDOM"), site.depth, site.span).program()
        parser = Parser(self.grader.command[: start + len(text)], site.depth)
        parser.at = start
        return parser.program()

    def _run(self, node: Node, scope: Scope, stdin: Value | None) -> Outcome:
        match node:
            case Simple():
                return self._simple(node, scope, stdin)
            case Chain():
                return self._chain(node, scope, stdin)
            case Pipeline():
                return self._pipeline(node, scope, stdin)
            case Block():
                outcome = Outcome(scope, None)
                for item in node.items:
                    outcome = self._run(item, scope := outcome.either or scope, stdin)
                return Outcome(outcome.ok, outcome.failed)
            case Subshell():
                return Outcome(scope, scope, self._run(node.body, scope, stdin).output)
            case Function():
                self._uncalled[id(node.body)] = (node.body, scope)
                return Outcome(scope.defined(node.name, node.body), None)
            case Redirected():
                stdins = [self._redirect(node, self._expander(scope, cwd), cwd, stdin) for cwd in scope.cwds]
                after = merged(self._run(node.body, scope, stdins[0] if len(stdins) == 1 else UNKNOWN).either, scope)
            case Conditional():
                after = self._conditional(node, scope, stdin)
            case Case():
                self._expand_everywhere(node.words, node.span, scope)
                after = scope
                for body in node.bodies:
                    after = merged(after, self._run(body, scope, stdin).either)
            case While():
                after = self._repeat(Block([node.condition, node.body]), scope, stdin, first=node.condition)
            case For():
                after = self._for(node, scope, stdin)
        return Outcome(after, after)

    def _chain(self, node: Chain, scope: Scope, stdin: Value | None) -> Outcome:
        outcome = self._run(node.first, scope, stdin)
        for operator, following in node.rest:
            entered = outcome.ok if operator == "&&" else outcome.failed
            # What cannot be reached is graded all the same, but leaves no mark on the scope.
            after = self._run(following, entered or outcome.either or scope, stdin)
            if entered and operator == "&&":
                outcome = Outcome(after.ok, merged(outcome.failed, after.failed))
            elif entered:
                outcome = Outcome(merged(outcome.ok, after.ok), after.failed)
        return Outcome(outcome.ok, outcome.failed)

    def _pipeline(self, node: Pipeline, scope: Scope, stdin: Value | None) -> Outcome:
        for stage in node.stages:
            outcome = self._run(stage, scope, stdin)
            stdin = outcome.output
        # zsh runs the last stage in the shell itself.
        after = merged(scope, outcome.either)
        return Outcome(after, after, outcome.output)

    def _conditional(self, node: Conditional, scope: Scope, stdin: Value | None) -> Scope | None:
        after = None
        for condition, body in node.branches:
            tested = self._run(condition, scope, stdin)
            after = merged(after, self._run(body, tested.ok or scope, stdin).either)
            scope = tested.failed or tested.ok or scope
        return merged(after, self._run(node.otherwise, scope, stdin).either if node.otherwise else scope)

    def _for(self, node: For, scope: Scope, stdin: Value | None) -> Scope:
        values = self._expand_everywhere(node.words, node.span, scope)
        is_exact = len(scope.cwds) == 1 and all(isinstance(each, str) and "\0" not in each for each in values)
        try:
            for value in (values if len(values) <= LONGEST_UNROLLED_LOOP else [UNKNOWN]) or [UNKNOWN]:
                one = structs.replace(value, start="", splits=False) if isinstance(value, Unknown) else value
                entered = self._builtins.assign(scope, node.name, one)
                if is_exact and len(values) <= LONGEST_UNROLLED_LOOP:
                    scope = merged(scope, self._round(node.body, entered, stdin)) or scope
                else:
                    scope = merged(scope, self._repeat(node.body, entered, stdin)) or scope
        except Unreadable as error:
            self.grader.give_up(node.span, unreadable(error))
        return scope

    def _repeat(self, body: Node, scope: Scope, stdin: Value | None, first: Node | None = None) -> Scope:
        """Goes round until another round would teach nothing new."""
        for _ in range(MOST_ROUNDS_TO_SETTLE):
            after = merged(scope, self._round(body, scope, stdin)) or scope
            if after == scope:
                return (merged(scope, self._run(first, scope, stdin).either) if first else scope) or scope
            scope = after
        raise Unreadable("a loop changes folder in more ways than Sentinel follows")

    def _round(self, body: Node, scope: Scope, stdin: Value | None) -> Scope | None:
        start = len(self._early_exits)
        after = self._run(body, scope, stdin).either
        for early in self._early_exits[start:]:
            after = merged(after, early)
        return after

    def _expander(self, scope: Scope, cwd: str) -> Expander:
        return Expander(scope, cwd, self._places, self._files, self._substitute)

    def _substitute(self, body: Node, scope: Scope) -> Value:
        return self._run(body, scope, UNKNOWN).output

    def _expand_everywhere(self, words: list[Word], span: Span, scope: Scope) -> list[Value]:
        values: list[Value] = []
        for cwd in scope.cwds:
            expander = self._expander(scope, cwd)
            values += expander.words(words)
            self._note(span, expander.touches)
        return values

    def _note(self, span: Span, touches: list[Touch]) -> None:
        if touches:
            writes = any(touch.access == "write" for touch in touches)
            why = "It writes files that its text names." if writes else "It only reads."
            self.grader.segments.append(Segment(span, "edit" if writes else "look", "", why, tuple(touches)))

    def _redirect(self, node: Simple | Redirected, expander: Expander, cwd: str, stdin: Value | None) -> Value | None:
        for folder in self._files.leads_to(cwd, "/") if cwd != self._places.root else (cwd,):
            touches, fed = read_redirections(node.redirects, expander, folder, self._files, stdin)
            self._note(node.span, touches + expander.touches)
        return fed

    def _simple(self, node: Simple, scope: Scope, stdin: Value | None) -> Outcome:
        outcome: Outcome | None = None
        for cwd in scope.cwds:
            for folder in self._files.leads_to(cwd, "/") if cwd != self._places.root else (cwd,):
                self._steps += 1
                if self._steps > MOST_STEPS:
                    raise TooLarge(f"it runs more than {MOST_STEPS:,} commands")
                here = scope if len(scope.cwds) == 1 else scope.moved(cwd)
                try:
                    after = self._simple_in(node, here, Site(node.span, folder, stdin, {}, self._depth))
                except Unreadable as error:
                    self.grader.give_up(node.span, unreadable(error))
                    after = Outcome(here, here)
                if outcome:
                    output = after.output if after.output == outcome.output else UNKNOWN
                    after = Outcome(merged(outcome.ok, after.ok), merged(outcome.failed, after.failed), output)
                outcome = after
        return outcome or Outcome(scope, scope)

    def _simple_in(self, node: Simple, scope: Scope, site: Site) -> Outcome:
        expander = self._expander(scope, scope.cwds[0])
        if node.words[:1] in (["export"], ["local"]):
            words = [value for word in node.words for value in _declared(word, expander)]
        else:
            words = expander.words(node.words)
        changed = scope
        for assignment in node.assignments:
            inner = self._expander(changed, scope.cwds[0])
            values = [inner.one(each) for each in assignment.values]
            expander.touches += inner.touches
            if assignment.name != "IFS" or words[:1] != ["read"] or values != [""]:
                value = values[0] if assignment.is_plain else UNKNOWN
                changed = self._builtins.assign(changed, assignment.name, value, export=bool(words))
        if node.redirects:
            site.stdin = self._redirect(node, expander, scope.cwds[0], site.stdin)
        else:
            self._note(node.span, expander.touches)
        if not words:
            return Outcome(changed, changed)
        site.variables = {name: changed.values[name] for name in changed.exported}
        outcome = self._call(words, scope, site)
        if node.redirects and not keeps_output(node.redirects):
            outcome = Outcome(outcome.ok, outcome.failed)
        # A redirection that fails keeps even `cd` or `export` from running.
        failed = merged(outcome.failed, scope) if node.redirects or node.assignments else outcome.failed
        return Outcome(outcome.ok, failed, outcome.output)

    def _call(self, words: list[Value], scope: Scope, site: Site) -> Outcome:
        name = words[0]
        if isinstance(name, str) and name in scope.functions:
            return self._call_function(name, words, scope, site)
        if name in ("break", "continue", "return"):
            self._early_exits.append(scope)
        if name in ("eval", "trap"):
            text = " ".join(word for word in words[1 : 2 if name == "trap" else None] if isinstance(word, str))
            self._read_nested(text, _deeper(site), [])
        if builtin := self._builtins.find(name):
            return builtin(words, scope, site)
        return Outcome(scope, scope, self.grader.call(words, site))

    def _call_function(self, name: str, words: list[Value], scope: Scope, site: Site) -> Outcome:
        body = scope.functions[name]
        if body is None or site.variables.keys() - scope.exported:
            raise Unreadable(f"it is not certain what the function {name} does here")
        self._uncalled.pop(id(body), None)
        own = {key: value for key, value in scope.values.items() if not key.isdigit()}
        is_counted = all(isinstance(word, str) or not word.splits for word in words)
        given = {str(number): word for number, word in enumerate(words) if number and is_counted}
        outer_depth, self._depth = self._depth, _deeper(site).depth
        try:
            after = self._round(body, Scope(scope.cwds, own | given, scope.exported, scope.functions), site.stdin)
        finally:
            self._depth = outer_depth
        if after is None:
            return Outcome(None, None)
        values = {key: value for key, value in after.values.items() if not key.isdigit()}
        back = Scope(after.cwds, scope.values | values, after.exported, after.functions)
        return Outcome(back, back)


def unreadable(error: Unreadable) -> str:
    return f"Sentinel cannot follow it: {error}."


def _deeper(site: Site) -> Site:
    if site.depth >= DEEPEST_NESTING:
        raise TooLarge(f"it nests more than {DEEPEST_NESTING} levels deep")
    return Site(site.span, site.cwd, site.stdin, site.variables, site.depth + 1)


def _declared(word: Word, expander: Expander) -> list[Value]:
    """An argument of `export` that looks like an assignment is neither split nor globbed."""
    first, *others = word if isinstance(word, list) else [Text(word, True)]
    if isinstance(first, Text) and not first.quoted and (named := re.match(r"\w+=", first.text)):
        value = expander.one([Text(first.text[named.end() :], False), *others])
        return [named[0] + value if isinstance(value, str) else Unknown(named[0] + value.start)]
    return expander.words([word])
