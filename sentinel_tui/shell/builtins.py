"""The builtins that change the shell's state, or that could be made to run code."""

import os
import re
from collections.abc import Callable

from sentinel_tui.shell.draft import Site
from sentinel_tui.shell.grader import Grader
from sentinel_tui.shell.places import Places
from sentinel_tui.shell.programs import Catalogue
from sentinel_tui.shell.reading import Segment, Touch
from sentinel_tui.shell.scope import Outcome, Scope, merged
from sentinel_tui.shell.syntax import Unreadable
from sentinel_tui.shell.values import DIGITS, UNKNOWN, Unknown, Value, is_number

_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
# Some of these hold integers, so that bash evaluates what they are given, subscripts and all.
_STEERS_THE_SHELL = re.compile(
    r"IFS|CDPATH|GLOB\w+|BASH\w*|ENV|PS4|PROMPT_COMMAND|SHELLOPTS|POSIXLY_CORRECT|EXECIGNORE|FUNCNEST|S?RANDOM|SECONDS"
    r"|OPTIND|HISTCMD|LINENO|MAILCHECK|PIPESTATUS|(OLD)?PWD|E?UID|PPID|_|(cd|f)path|(READ)?NULLCMD"
)
_SAFE_OPTIONS = re.compile(r"[-+][euxvE]*o?|pipefail|errexit|nounset|xtrace")
_COMPARISONS = ("-eq", "-ne", "-lt", "-le", "-gt", "-ge")
_Builtin = Callable[[list[Value], Scope, Site], Outcome]


class Builtins:
    def __init__(self, grader: Grader, places: Places, catalogue: Catalogue) -> None:
        self._grader = grader
        self._files = grader.files
        self._places = places
        self._catalogue = catalogue

    def find(self, name: Value) -> _Builtin | None:
        method = _METHODS.get(name) if isinstance(name, str) else None
        return getattr(self, method) if method else None

    def assign(self, scope: Scope, name: str, value: Value, *, export: bool = False) -> Scope:
        if not _NAME.fullmatch(name) or _STEERS_THE_SHELL.fullmatch(name):
            raise Unreadable(f"it sets {name}, which changes how the shell reads the rest")
        reaches_programs = name in self._places.exported or self._catalogue.steering_variable.fullmatch(name)
        return scope.assigned(name, value, export=export or bool(reaches_programs))

    def _look(self, site: Site, shape: str, touches: list[Touch] | None = None) -> None:
        self._grader.segments.append(Segment(site.span, "look", shape, "It only reads.", (*(touches or ()),), (shape,)))

    def _print(self, words: list[Value], scope: Scope, site: Site) -> Outcome:
        self._look(site, "echo")
        only = words[1] if len(words) == 2 else UNKNOWN
        return Outcome(scope, None, only if is_number(only) else UNKNOWN)

    def _printf(self, words: list[Value], scope: Scope, site: Site) -> Outcome:
        form, *values = words[1 + (words[1:2] == ["--"]) :] or [""]
        text = form if isinstance(form, str) else "%n"
        # zsh evaluates the argument of a numeric format as arithmetic.
        counts = re.search(r"%[-+ #\d.]*[*diouxXeEfgG]", text) and any("[" in str(each) for each in values)
        if (text.startswith("-v") and words[1] != "--") or re.search(r"%[^%a-zA-Z]*[hjlLtz]*n", text) or counts:
            raise Unreadable("its `printf` may set a variable")
        self._look(site, "printf")
        return Outcome(scope, scope)

    def _nothing(self, words: list[Value], scope: Scope, site: Site) -> Outcome:
        if words[0] == "wait" and not all(map(is_number, words[1:])):
            raise Unreadable("its `wait` may set a variable")
        return Outcome(scope, None if words[0] in ("true", ":") else scope)

    def _exit(self, words: list[Value], scope: Scope, site: Site) -> Outcome:
        return Outcome(None, None)

    def _set(self, words: list[Value], scope: Scope, site: Site) -> Outcome:
        if len(words) == 1 or not all(isinstance(word, str) and _SAFE_OPTIONS.fullmatch(word) for word in words[1:]):
            raise Unreadable("its `set` prints every variable or changes how the shell reads the rest")
        return Outcome(scope, None)

    def _test(self, words: list[Value], scope: Scope, site: Site) -> Outcome:
        touches: list[Touch] = []
        for before, word, after in zip(words, words[1:], [*words[2:], ""], strict=False):
            # `-v 'a[$(command)]'` runs the command, and so does comparing that text as a number in `[[`.
            has_subscript = isinstance(word, Unknown) or "[" in word
            if words[0] == "[[":
                is_risky = word in _COMPARISONS and not (is_number(before) and is_number(after))
            else:
                is_risky = isinstance(word, Unknown) and word.splits
                is_risky |= isinstance(before, Unknown) and has_subscript
            if is_risky or (before in ("-v", "-R") and has_subscript):
                raise Unreadable("its test evaluates text that is only known at run time")
            if isinstance(word, str) and word and re.fullmatch("-[bcdefghkprsuwxLS]", str(before)):
                touches += self._files.touches(word, site.cwd, "list")
        self._look(site, "test", touches)
        return Outcome(scope, scope)

    def _change_folder(self, words: list[Value], scope: Scope, site: Site) -> Outcome:
        operands = [word for word in words[1:] if word not in ("--", "-L")]
        target = operands[0] if operands else scope.values.get("HOME", self._places.home)
        if len(operands) > 1 or not isinstance(target, str) or target.startswith(("-", "+")) or DIGITS in target:
            raise Unreadable("the folder that it changes to is only known at run time")
        if "CDPATH" in self._places.exported and not target.startswith((".", "/")):
            raise Unreadable("CDPATH is set, so `cd` may lead elsewhere")
        # Bash first drops `..` from the text, and only follows links where that leads nowhere.
        spelled = os.path.normpath(os.path.join(scope.cwds[0], target))
        real = self._files.leads_to(spelled, "/")
        others = [path for path in self._files.leads_to(target, site.cwd) if path not in real] if ".." in target else []
        self._look(site, "cd", [Touch(path, "list") for path in real + others])
        is_certain = not self._files.has_removed and all(map(self._can_enter, real))
        arrived = scope.moved(spelled, *([] if is_certain else others))
        return Outcome(arrived, None if is_certain else scope)

    def _can_enter(self, folder: str) -> bool:
        is_unchanged = folder not in self._files.rewritten or folder in self._files.made_folders
        return is_unchanged and os.path.isdir(folder) and os.access(folder, os.X_OK)

    def _export(self, words: list[Value], scope: Scope, site: Site) -> Outcome:
        if len(words) == 1:
            raise Unreadable("it prints every variable, which may hold secrets")
        before = scope
        for word in words[1:]:
            name, equals, text = (word if isinstance(word, str) else word.start).partition("=")
            value = text if isinstance(word, str) else UNKNOWN
            if not equals:
                value = scope.values.get(name, UNKNOWN) if isinstance(word, str) else UNKNOWN
                name = name if isinstance(word, str) else "a computed name"
            scope = self.assign(scope, name, value, export=words[0] == "export")
        # A local's value ends with its function, and outside one `local` fails.
        return Outcome(merged(before, scope) if words[0] == "local" else scope, None)

    def _unset(self, words: list[Value], scope: Scope, site: Site) -> Outcome:
        for name in words[1:]:
            scope = self.assign(scope, name if isinstance(name, str) else "a computed name", "")
        return Outcome(scope, None)

    def _read(self, words: list[Value], scope: Scope, site: Site) -> Outcome:
        names = [word for word in words[1:] if word not in ("-r", "-d", "")] or ["REPLY"]
        is_whole = len(names) == 1 and isinstance(site.stdin, Unknown) and not site.stdin.start
        for name in names:
            line = DIGITS if is_number(site.stdin) else site.stdin if is_whole and site.stdin else UNKNOWN
            scope = self.assign(scope, name if isinstance(name, str) else "a computed name", line)
        return Outcome(scope, scope)


_METHODS = {
    "echo": "_print",
    "printf": "_printf",
    "exit": "_exit",
    "set": "_set",
    "cd": "_change_folder",
    "unset": "_unset",
    "read": "_read",
    **dict.fromkeys(("true", ":", "false", "wait", "break", "continue", "return"), "_nothing"),
    **dict.fromkeys(("test", "[", "[["), "_test"),
    **dict.fromkeys(("export", "local"), "_export"),
}
