"""The builtins that change the shell's state, or that could be made to run code."""

import os
import re
from collections.abc import Callable

from msgspec import structs

from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.repo.paths import Locations
from sentinel_tui.shell.dialects import ZSH_NUMBER, ZSH_VARIABLE
from sentinel_tui.shell.grader import Grader
from sentinel_tui.shell.programs import ProgramCatalog
from sentinel_tui.shell.segment_builder import Site
from sentinel_tui.shell.state import MAX_FOLDERS, ExitStates, ShellState
from sentinel_tui.shell.syntax import Unreadable
from sentinel_tui.shell.types import Segment, Touch
from sentinel_tui.shell.values import DIGITS, PRINTED_DIGITS, UNKNOWN, Matched, Unknown, Value, is_number, outline

_NAME = lazy(r"[A-Za-z_]\w*", re.ASCII)
# Some of these hold integers, so that bash evaluates what they are given, subscripts and all.
_STEERS_THE_SHELL = lazy(
    r"IFS|CDPATH|GLOB\w+|BASH\w*|ENV|PS4|PROMPT_COMMAND|SHELLOPTS|POSIXLY_CORRECT|EXECIGNORE|FUNCNEST|S?RANDOM|SECONDS"
    r"|OPTIND|HISTCMD|LINENO|MAILCHECK|PIPESTATUS|(OLD)?PWD|E?UID|PPID|_|(cd|f)path|(READ)?NULLCMD"
    r"|FUNCNAME|GROUPS|DIRSTACK|EPOCH\w+|argv"
)
_SAFE_OPTIONS = lazy(r"( [-+](?:[aeuxvE]*o (?:pipefail|errexit|nounset|xtrace)|[aeuxvE]+))+")
_COMPARISONS = ("-eq", "-ne", "-lt", "-le", "-gt", "-ge")
_Builtin = Callable[[list[Value], ShellState, Site], ExitStates]


class Builtins:
    """Applies each builtin's effect to the shell's state."""

    def __init__(self, grader: Grader, locations: Locations, catalog: ProgramCatalog) -> None:
        self._grader = grader
        self._files = grader.files
        self._locations = locations
        self._catalog = catalog
        self.locals: list[set[str]] = []
        """The names that each running function has made its own."""
        self._pushed: dict[str, None] = {}
        self._looks = 0

    def find(self, name: Value) -> _Builtin | None:
        """The method that follows this builtin, or None for any other command."""
        if isinstance(name, str) and name in _METHODS:
            method: _Builtin = getattr(self, _METHODS[name])
            return method
        return None

    @property
    def has_only_looked(self) -> bool:
        """Whether every segment so far only reads. Any other may have removed a folder, or locked it."""
        segments = self._grader.segments
        while self._looks < len(segments) and segments[self._looks].grade == "look":
            self._looks += 1
        return self._looks >= len(segments)

    def assign(self, state: ShellState, name: str, value: Value, *, export: bool = False) -> ShellState:
        if not _NAME.fullmatch(name) or _STEERS_THE_SHELL.fullmatch(name):
            raise Unreadable(f"it sets {name}, which changes how the shell reads the rest")
        if ZSH_VARIABLE.fullmatch(name) or (ZSH_NUMBER.fullmatch(name) and value and not is_number(value)):
            self._grader.note_difference(f"zsh gives {name} a meaning of its own.")
        # zsh ties `path` to PATH.
        reaches_programs = (
            name == "path" or name in self._locations.exported or self._catalog.steering_variable.fullmatch(name)
        )
        return state.assigned(name, value, export=export or bool(reaches_programs))

    def _look(self, site: Site, shape: str, touches: list[Touch] | None = None) -> None:
        self._grader.segments.append(Segment(site.span, "look", shape, "It only reads.", (*(touches or ()),), (shape,)))

    def _print(self, words: list[Value], state: ShellState, site: Site) -> ExitStates:
        self._look(site, "echo")
        self._grader.printed.append(re.sub(r"^(-[neE]+ )+", "", " ".join(map(outline, words[1:]))).replace("\\n", "\n"))
        if len(words) == 2 and is_number(words[1]):
            return ExitStates(state, state, DIGITS)
        return ExitStates(state, state, UNKNOWN)

    def _printf(self, words: list[Value], state: ShellState, site: Site) -> ExitStates:
        form, *values = words[1 + (words[1:2] == ["--"]) :] or [""]
        text = "%n"
        if isinstance(form, str) and not isinstance(form, Matched):
            text = form
        # zsh evaluates the argument of a numeric format as arithmetic.
        counts = re.search(r"%[-+ #\d.]*[*diouxXeEfgG]", text) and any(
            re.search(r"[\[=]|\+\+|--", outline(each)) for each in values
        )
        if (text.startswith("-v") and words[1] != "--") or re.search(r"%[^%a-zA-Z]*[hjlLtz]*n", text) or counts:
            raise Unreadable("its `printf` may set a variable")
        self._look(site, "printf")
        self._grader.printed += [outline(each).replace("\\n", "\n") for each in (form, *values)]
        return ExitStates(state, state)

    def _nothing(self, words: list[Value], state: ShellState, site: Site) -> ExitStates:
        if words[0] == "wait" and not all(map(is_number, words[1:])):
            raise Unreadable("its `wait` may set a variable")
        if words[0] in ("true", ":"):
            return ExitStates(state, None)
        return ExitStates(state, state)

    def _leave(self, words: list[Value], state: ShellState, site: Site) -> ExitStates:
        if len(words) > 2 or any(isinstance(word, Unknown) and word.splits for word in words):
            raise Unreadable(f"its `{words[0]}` may be given too many words, and then bash skips ahead")
        if any(isinstance(word, str) and word and not is_number(word) for word in words[1:]):
            self._grader.note_difference(f"zsh evaluates what `{words[0]}` is given as arithmetic.")
        if words[0] == "exit":
            return ExitStates(None, None)
        return ExitStates(state, state)

    def _set(self, words: list[Value], state: ShellState, site: Site) -> ExitStates:
        options = "".join(f" {word}" for word in words[1:])
        if not _SAFE_OPTIONS.fullmatch(options) or options.count(" ") != len(words) - 1:
            raise Unreadable("its `set` prints every variable or changes how the shell reads the rest")
        for sign in re.findall(r" ([-+])[euxvE]*a", options):
            state = structs.replace(state, exports_all=sign == "-")
        return ExitStates(state, None)

    def _shift(self, words: list[Value], state: ShellState, site: Site) -> ExitStates:
        if words[1:] not in ([], ["1"], ["2"], ["3"]):
            raise Unreadable("it is not certain how far its `shift` goes")
        count = 1
        if words[1:]:
            count = int(str(words[1]))
        values = {name: value for name, value in state.values.items() if not name.isdigit() or name == "0"}
        values |= {
            str(int(name) - count): value
            for name, value in state.values.items()
            if name.isdigit() and int(name) > count
        }
        if str(count) in state.values:
            failed = None
        else:
            failed = state
        return ExitStates(structs.replace(state, values=values), failed)

    def _test(self, words: list[Value], state: ShellState, site: Site) -> ExitStates:
        touches: list[Touch] = []
        for before, word, after in zip(words, words[1:], [*words[2:], ""], strict=False):
            # `-v 'a[$(command)]'` runs the command, and so does comparing that text as a number in `[[`.
            has_subscript = isinstance(word, Unknown) or "[" in word
            if words[0] == "[[":
                is_risky = word in _COMPARISONS and not (is_number(before) and is_number(after))
            else:
                if isinstance(word, Unknown):
                    is_risky = word.splits
                else:
                    is_risky = isinstance(word, Matched) and word == "-v"
                is_risky |= isinstance(before, Unknown) and has_subscript
            if is_risky or (before in ("-v", "-R", "-t") and has_subscript):
                raise Unreadable("its test evaluates text that is only known at run time")
            if isinstance(word, str) and word and re.fullmatch("-[bcdefghkprsuwxLS]", str(before)):
                touches += self._files.touches(word, site.cwd, "list")
        self._look(site, "test", touches)
        return ExitStates(state, state)

    def _change_folder(self, words: list[Value], state: ShellState, site: Site) -> ExitStates:
        operands = words[1 + (words[1:2] in (["--"], ["-L"])) :]
        if operands:
            target = operands[0]
        else:
            target = state.values.get("HOME", self._locations.home)
        if target == "-":
            target = state.values.get("OLDPWD", UNKNOWN)
        if len(operands) > 1 or not isinstance(target, str) or target.startswith(("-", "+")) or DIGITS in target:
            raise Unreadable("the folder that it changes to is only known at run time")
        if "CDPATH" in self._locations.exported and not target.startswith((".", "/")):
            raise Unreadable("CDPATH is set, so `cd` may lead elsewhere")
        # Bash first drops `..` from the text, and only follows links where that leads nowhere.
        spelled = os.path.normpath(os.path.join(state.cwds[0], target))
        real = self._files.leads_to(spelled, "/")
        others = []
        if ".." in target:
            others = [path for path in self._files.leads_to(target, site.cwd) if path not in real]
        self._look(site, "cd", [Touch(path, "list") for path in real + others])
        is_direct = not isinstance(target, Matched) and ".." not in target.lstrip("./")
        is_certain = is_direct and self.has_only_looked and all(map(_can_enter, real))
        left = state.assigned("OLDPWD", state.cwds[0])
        if is_certain:
            return ExitStates(left.moved(spelled), None)
        return ExitStates(left.moved(spelled, *others), state)

    def _push_folder(self, words: list[Value], state: ShellState, site: Site) -> ExitStates:
        if len(words) != 2:
            raise Unreadable("the folder that it changes to is only known at run time")
        self._pushed[state.cwds[0]] = None
        # Not every shell has it.
        return ExitStates(self._change_folder(words, state, site).ok, state)

    def _pop_folder(self, words: list[Value], state: ShellState, site: Site) -> ExitStates:
        if len(words) > 1 or not 0 < len(self._pushed) <= MAX_FOLDERS:
            raise Unreadable("the folder that it changes to is only known at run time")
        return ExitStates(state.moved(*self._pushed), state)

    def _export(self, words: list[Value], state: ShellState, site: Site) -> ExitStates:
        if len(words) == 1:
            raise Unreadable("it prints every variable, which may hold secrets")
        is_local = words[0] == "local"
        if is_local and not self.locals:
            raise Unreadable("its `local` is outside a function")
        for word in words[1:]:
            if isinstance(word, str):
                name, equals, text = word.partition("=")
            else:
                name, equals, text = word.start.partition("=")
            if isinstance(word, Unknown) and (word.splits or not equals):
                name = "a computed name"
            value: Value
            if isinstance(word, str):
                value = type(word)(text)
            else:
                value = UNKNOWN
            if not equals:
                if is_local:
                    value = UNKNOWN
                else:
                    value = state.values.get(name, UNKNOWN)
            if is_local:
                self.locals[-1].add(name)
            state = self.assign(state, name, value, export=not is_local)
        return ExitStates(state, None)

    def _unset(self, words: list[Value], state: ShellState, site: Site) -> ExitStates:
        for word in words[1:]:
            name = "a computed name"
            if isinstance(word, str):
                name = word
            # It may uncover what a local hid, and without HOME `~` still leads home.
            if self.locals or name == "HOME":
                state = self.assign(state, name, UNKNOWN)
            else:
                state = self.assign(state, name, "")
            if name in state.functions:
                state = state.defined(name, None)
        return ExitStates(state, None)

    def _read(self, words: list[Value], state: ShellState, site: Site) -> ExitStates:
        names = words[1:]
        while names[:1] == ["-r"] or names[:2] == ["-d", ""]:
            if names[0] == "-r":
                names = names[1:]
            else:
                names = names[2:]
        line: Value = UNKNOWN
        if is_number(site.stdin):
            line = PRINTED_DIGITS
        elif len(names) < 2 and isinstance(site.stdin, Unknown) and not site.stdin.start:
            line = site.stdin
        for name in names or ["REPLY"]:
            if isinstance(name, str):
                state = self.assign(state, name, line)
            else:
                state = self.assign(state, "a computed name", line)
        return ExitStates(state, state)


def _can_enter(folder: str) -> bool:
    return os.path.isdir(folder) and os.access(folder, os.X_OK)


_METHODS = {
    "echo": "_print",
    "printf": "_printf",
    "shift": "_shift",
    "pushd": "_push_folder",
    "popd": "_pop_folder",
    "set": "_set",
    "cd": "_change_folder",
    "unset": "_unset",
    "read": "_read",
    **dict.fromkeys(("true", ":", "false", "wait"), "_nothing"),
    **dict.fromkeys(("exit", "break", "continue", "return"), "_leave"),
    **dict.fromkeys(("test", "[", "[["), "_test"),
    **dict.fromkeys(("export", "local"), "_export"),
}
