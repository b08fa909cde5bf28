"""Finds a destroy that stands inside opaque text, or in a script that a command runs."""

import os
import re
import shlex
from collections.abc import Callable, Iterator
from itertools import pairwise

from msgspec import structs

from sentinel_tui.repo.classify import BUILDS, CACHES, DEPENDENCIES
from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.repo.paths import Locations, within
from sentinel_tui.shell.fragments import read_fragments
from sentinel_tui.shell.grader import ManifestUse, OpaqueCall
from sentinel_tui.shell.inline_code import DROPS_DATA, INTERPRETER, Code
from sentinel_tui.shell.keys import plain_name
from sentinel_tui.shell.programs import ProgramCatalog
from sentinel_tui.shell.state import ShellState
from sentinel_tui.shell.syntax import TooLarge, Unreadable
from sentinel_tui.shell.tasks import Step, steps_of
from sentinel_tui.shell.types import Definition, Segment, Touch
from sentinel_tui.shell.values import GAP, Unknown, Value, outline
from sentinel_tui.shell.walker import Walker

MAX_TEXTS = 2_000
MAX_CHARACTERS = 2_000_000
MAX_INNER_PROGRAMS = 8
MAX_SHOWN_LINE = 160

_BEFORE_A_COMMAND = lazy(r"^([\w.-]+=)?(exec=|[:\\+]?!|\.(shell|system) |(shell|system|e) )?")
_TAKES_A_COMMAND = lazy(r"-[cex]|--|--(run|command|cmd|exec|shell|script)|run|exec|ssh|sh|shell")
_BLOCK_COMMENT = lazy(r"(?m)^[-+ \t]*+/\*\*?(?!\S)")
"""As a shell pattern, the start of a comment in C would list the whole disk."""
_TEMPORARY = lazy(r"""\b(\w+)=["']?(?:\$\(|`)mktemp\b""")
_DRY_RUN = frozenset(("-n", "--dry-run", "--just-print", "--dry"))
_BUILT_FILE = lazy(
    r".*\.(py[co]|[oad]|obj|so|dylib|class|beam|tsbuildinfo|gc(da|no)|aux|log|tmp|test|out|prof)"
    r"|\.coverage.*|coverage\.\w+|.*~|\.DS_Store|\.eslintcache"
)


class DestroySearch:
    """Searches the opaque text and scripts of one command.

    Each method that returns text returns why something destroys, or ''.
    """

    def __init__(self, locations: Locations, catalog: ProgramCatalog, new_walker: Callable[[str], Walker]) -> None:
        self._locations = locations
        self._catalog = catalog
        self._new_walker = new_walker
        self._known: dict[tuple[object, ...], str] = {}
        self._characters = 0
        self._deletions: list[Touch] = []
        """What the destroys that were found so far delete, outside scripts."""
        self._callers: list[Segment] = []
        """The calls of the scripts that are being read, outermost first."""
        self.manifest_uses: list[ManifestUse] = []
        """Those inside scripts, each with the place of the command's own call."""

    @property
    def _is_in_script(self) -> bool:
        return bool(self._callers)

    def segments(self, walker: Walker) -> Iterator[Segment]:
        """One for each part of a walked text that is not graded as the destroy that it holds."""
        grader = walker.grader
        plain = {each.span for each in grader.segments if each.grade == "destroy" and not self._is_routine(each)}
        for call in grader.opaque_calls:
            earlier = len(self._deletions)
            if call.span not in plain and (why := self._in_call(call, grader.printed)):
                plain.add(call.span)
                yield Segment(call.span, "destroy", call.shape, why, inner_deletions=tuple(self._deletions[earlier:]))
        for segment in grader.segments:
            for definition in (segment.definition, segment.lifecycle):
                if definition and segment.span not in plain and (why := self._in_definition(definition, segment)):
                    plain.add(segment.span)
                    yield Segment(segment.span, "destroy", segment.shape, why, definition=definition)

    def in_code(self, text: str, cwd: str, *, is_file: bool = False) -> str:
        code = Code(text, is_file=is_file)
        return (
            code.why_destroys()
            or _first(self._in_text(command, cwd, source=source) for source, command in code.deletions())
            or _first(self._in_text(command, cwd) for command in code.commands())
        )

    def _in_call(self, call: OpaqueCall, printed: list[str]) -> str:
        words = [outline(word) for word in call.words]
        if call.stdin is None:
            fed = []
        else:
            fed = [outline(call.stdin)]
        if isinstance(call.stdin, Unknown) or (GAP in words and call.runs_text):
            # What it is given is not known, but the command's own text may well be its source.
            fed += printed
        name = os.path.basename(words[0])
        if INTERPRETER.fullmatch(name):
            return _first(self.in_code(text, call.cwd) for text in words[1:] + fed)
        if call.runs_text:
            texts = words + fed
        else:
            texts = [word for flag, word in pairwise(words) if _TAKES_A_COMMAND.fullmatch(flag)]
        if name in ("eval", "watch", "ssh"):
            texts.append(" ".join(words[1:]))
        is_shell = name.endswith("sh") or name == "eval"
        for text in (text for text in texts if " " in text):
            if DROPS_DATA.search(text):
                return "It drops or deletes data."
            if is_shell:
                command = text
            else:
                command = _BEFORE_A_COMMAND.sub("", text)
            why = self._in_text(command, call.cwd, is_shell=is_shell) or self.in_code(text, call.cwd)
            if why:
                return why
        starts = [at for at, word in enumerate(words) if at and self._is_program(word)][:MAX_INNER_PROGRAMS]
        return _first(self._in_text(_as_text(call.words[at:], call.stdin), call.cwd) for at in starts)

    def _in_definition(self, definition: Definition, segment: Segment) -> str:
        if definition.runner in ("make", "just", "taskfile") and not _DRY_RUN.isdisjoint(segment.words):
            return ""
        self._callers.append(segment)
        try:
            return _first(self._in_step(step) for step in steps_of(definition, segment))
        finally:
            self._callers.pop()

    def _in_step(self, step: Step) -> str:
        if step.is_shell:
            text = self._with_known_paths(step)
            why = self._in_text(text, step.cwd, is_shell=True, arguments=step.arguments)
        else:
            why = self.in_code(step.text, step.cwd, is_file=True)
        if not why:
            return ""
        place = self._locations.shown(step.path)
        if step.task:
            return f"In `{step.task}` of {place}: {why}"
        return f"In {place}: {why}"

    def _with_known_paths(self, step: Step) -> str:
        """Fills in the script's own path, and each variable that only holds its default or what `mktemp` made."""
        text = re.sub(r"\$0|\$\{0\}|\$\{?BASH_SOURCE(\[0\])?\}?", step.path.replace("\\", "\\\\"), step.text)
        if self._locations.temp:
            for name in set(_TEMPORARY.findall(text)):
                if not re.search(rf"""\b{name}=(?!["']?(\$\(|`)mktemp\b|(""|'')?\s)""", text):
                    text = re.sub(rf"\${name}\b|\$\{{{name}(:[-?])?\}}", f"{self._locations.temp[0]}/{name}", text)
        given = " ".join(caller.shape for caller in self._callers)
        for name in set(re.findall(r"\$\{([A-Za-z_]\w*):[-=]", text)) - set(self._locations.exported):
            if not re.search(rf"""\b{name}=(?!"?\$\{{{name}:)|\b(read|for)\b.*\b{name}\b""", f"{given}\n{text}"):
                text = re.sub(rf"\$\{{{name}:[-=]([\w./$-]*)\}}", r"\1", text)
        return text

    def _in_text(
        self, text: str, cwd: str, *, is_shell: bool = False, arguments: tuple[str, ...] = (), source: str = ""
    ) -> str:
        """Without `is_shell` the text may be prose, so only a program that Sentinel knows counts.

        `source` is quoted in the reason, where `text` only stands for code in another language.
        """
        text = _BLOCK_COMMENT.sub("", text)
        key = (text, source, cwd, is_shell, arguments, *(caller.shape for caller in self._callers[:1]))
        if key not in self._known:
            self._known[key] = ""  # A script may call itself.
            self._characters += len(text)
            if len(self._known) > MAX_TEXTS or self._characters > MAX_CHARACTERS:
                return "It holds too much text to search for what it deletes."
            for walker in self._walked(text, cwd, arguments, is_shell=is_shell):
                why = self._in_walked(walker, source, is_shell=is_shell)
                if why:
                    self._known[key] = why
                    break
        return self._known[key]

    def _in_walked(self, walker: Walker, source: str, *, is_shell: bool) -> str:
        for caller in self._callers[:1]:
            self.manifest_uses += [structs.replace(use, span=caller.span) for use in walker.grader.manifest_uses]
        for segment in walker.grader.segments:
            is_known = not segment.words or self._is_program(segment.words[0])
            if segment.grade == "destroy" and (is_shell or is_known) and not self._is_routine(segment):
                if not self._is_in_script:
                    touches = (touch for each in walker.grader.segments for touch in each.touches)
                    self._deletions += [touch for touch in touches if touch.access == "delete"]
                written = source or walker.grader.command[slice(*segment.span)]
                line = " ".join(written.replace(GAP, "…").split())
                return f"`{line[:MAX_SHOWN_LINE]}` destroys. {segment.why}"
        return _first(segment.why for segment in self.segments(walker))

    def _walked(self, text: str, cwd: str, arguments: tuple[str, ...], *, is_shell: bool) -> Iterator[Walker]:
        walker = self._new_walker(text)
        walker.is_script = self._is_in_script
        try:
            walker.read(text, ShellState((cwd,), {str(number): word for number, word in enumerate(arguments, 1)}))
            lost = {text[slice(*span)]: span for span in walker.lost}
        except (Unreadable, TooLarge):
            lost = {text: (0, len(text))}
        if arguments and (lost or any(each.shape is text for each in walker.grader.segments)):
            # What was not followed may change the arguments, or call any function.
            yield from self._walked(text, cwd, (), is_shell=is_shell)
            return
        yield walker
        if lost:
            pieces = self._new_walker(text)
            read_fragments(pieces, lost | walker.unread, cwd, inside_quotes=is_shell and not self._is_in_script)
            yield pieces

    def _is_program(self, word: str) -> bool:
        name = os.path.basename(word)
        return " " not in word and bool(self._catalog.get(name) or self._catalog.get(plain_name(name)))

    def _is_routine(self, segment: Segment) -> bool:
        """Whether it is a script's delete of build output or scratch files, or of one file named by a variable."""
        words = segment.words
        if not self._is_in_script or segment.reaches or words[:1] not in (("rm",), ("rimraf",), ("find",), ("unlink",)):
            return False
        deleted = [touch for touch in segment.touches if touch.access == "delete"]
        computed = [word for word in words if word.endswith("…")]
        is_found = any(touch.search for touch in deleted)
        if words[0] in ("rm", "unlink") and {"-r", "-R", "--recursive"}.isdisjoint(words) and computed and not deleted:
            return "xargs" not in segment.shape and not any("*" in word for word in words)
        return bool(deleted) and len(computed) <= int(is_found) and all(map(self._is_rebuilt, deleted))

    def _is_rebuilt(self, touch: Touch) -> bool:
        root = self._locations.root
        if not within(touch.path, root):
            return any(within(touch.path, temp) and touch.path != temp for temp in self._locations.temp)
        names = os.path.relpath(touch.path, root).split("/")
        if touch.search:
            patterns = touch.search.include
        else:
            patterns = ()
        if ".git" in names:
            return False
        if any(map(_is_built_folder, names)):
            return True
        if patterns:
            return all(_is_built_folder(each) or _BUILT_FILE.fullmatch(each) for each in patterns)
        return _BUILT_FILE.fullmatch(names[-1]) is not None and not os.path.isdir(touch.path)


def _is_built_folder(name: str) -> bool:
    return name in BUILDS or name in CACHES or name in DEPENDENCIES or name.endswith(".egg-info")


def _as_text(words: list[Value], stdin: Value | None) -> str:
    text = " ".join(GAP if outline(word) == GAP else shlex.quote(outline(word)) for word in words)
    if stdin is None:
        return text
    return f"{text} <<< {shlex.quote(outline(stdin))}"


def _first(reasons: Iterator[str]) -> str:
    return next(filter(None, reasons), "")
