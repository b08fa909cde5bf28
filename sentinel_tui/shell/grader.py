"""Grades one program's call from its table, and looks through wrappers to what they run.

Theory of operation:

1. The program's name finds its table (`programs.py`), which gives the starting grade.
2. `arguments.py` splits the words into subcommands, flags and operands, and gives each its role from the table.
3. Each role (`roles/`) adds to a SegmentBuilder: paths that are touched, words of the shape, or a stricter grade.
4. `shapes.py` finishes the segment.
5. For a wrapper such as `env`, `xargs` or `bash -c`, the inner command is graded in the same way.

What the table does not list can only make the grade stricter. The grader also works out what a call prints, where a
later part of the command uses that.
"""

import os
import re
from collections.abc import Callable

from msgspec import Struct, structs

from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.repo.paths import Locations
from sentinel_tui.shell.arguments import Arguments, Flag, split
from sentinel_tui.shell.dialects import NOT_IN_DASH, ZSH_BUILTINS
from sentinel_tui.shell.files import Files
from sentinel_tui.shell.find import Find
from sentinel_tui.shell.keys import plain_name
from sentinel_tui.shell.lexer import check_depth
from sentinel_tui.shell.manifests import ManifestKind, kinds_run_by
from sentinel_tui.shell.outputs import names_in, output_of
from sentinel_tui.shell.programs import ProgramCatalog
from sentinel_tui.shell.queries import DROPS_DATA
from sentinel_tui.shell.roles.apply import apply, apply_all
from sentinel_tui.shell.roles.call import BULK_DELETE, COMPUTED, ProgramCall
from sentinel_tui.shell.roles.destruction import takes_statements
from sentinel_tui.shell.scripts import Scripts
from sentinel_tui.shell.segment_builder import SegmentBuilder, Site, quoted
from sentinel_tui.shell.shapes import finished_segment
from sentinel_tui.shell.state import MAX_VARIABLES
from sentinel_tui.shell.syntax import TooLarge, Unreadable
from sentinel_tui.shell.tables import Program, Wraps
from sentinel_tui.shell.types import SEVERITY, Search, Segment, Span
from sentinel_tui.shell.values import UNKNOWN, Matched, Unknown, Value, outline
from sentinel_tui.shell.wrappers import assignment_in, with_input, with_placeholder_filled, wrapped

CHANGES_THE_SHELL = frozenset(
    "alias bind builtin cd complete compgen declare emulate enable eval export fc getopts hash let local"
    " mapfile popd pushd read readarray readonly set setopt shopt trap typeset unalias unset zmodload".split()
)
_SYSTEM_FOLDERS = frozenset(("/bin", "/usr/bin", "/usr/local/bin", "/sbin", "/usr/sbin", "/opt/homebrew/bin"))
_ODD_NAME = lazy(r"^[-+=@{]|[\s=\0]|^$")
_SCRIPT_NAME = lazy(r"\.(py|sh|[cm]?[jt]s|rb|pl|php)$")
_DROPS = {
    "statement": DROPS_DATA,
    "sql": lazy(r"\b(drop|truncate|delete|flushall|flushdb)\b", re.IGNORECASE),
    "shell": lazy(r"\brm\s|--force\b|--hard\b|-delete\b|\bgit\s+(clean|push)\b"),
}


class OpaqueCall(Struct):
    """A call that may run some of its words, in a way that Sentinel does not follow."""

    span: Span
    shape: str
    cwd: str
    words: list[Value]
    stdin: Value | None
    runs_text: bool
    """Any word, and its input, may be code."""


class ManifestUse(Struct, frozen=True):
    """A call that runs a kind of manifest, as `bundle install` runs a Gemfile."""

    span: Span
    kind: ManifestKind
    cwd: str
    arguments: tuple[str, ...]


class Grader:
    """Grades the calls of one command, and collects their segments."""

    def __init__(
        self,
        command: str,
        locations: Locations,
        catalog: ProgramCatalog,
        scripts: Scripts,
        read_shell: Callable[[str, Site, list[Value]], Value],
    ) -> None:
        self.command = command
        self.files = Files()
        self.segments: list[Segment] = []
        self.opaque_calls: list[OpaqueCall] = []
        self.manifest_uses: list[ManifestUse] = []
        self.printed: list[str] = []
        """The texts that the command echoes or feeds to a program."""
        self._is_not_zsh = False
        self._has_difference = False
        self._locations = locations
        self._catalog = catalog
        self._scripts = scripts
        self._read_shell = read_shell
        self._drops: dict[str, bool] = {}

    def give_up(self, span: Span, why: str) -> None:
        """Marks a part as not understood. A rule can then only be stored for the whole command's exact text."""
        self.segments.append(Segment(span, "opaque", self.command, why))

    def note_difference(self, why: str) -> None:
        """For text that zsh reads differently, unless it is given to another shell by name."""
        if not self._is_not_zsh and not self._has_difference:
            self._has_difference = True
            self.give_up((0, len(self.command)), why)

    def _give_up_on(self, words: list[Value], site: Site, why: str, *, runs_text: bool = True) -> None:
        self.give_up(site.span, why)
        self.opaque_calls.append(
            OpaqueCall(site.span, self.command, site.cwd, words, stdin=site.stdin, runs_text=runs_text)
        )

    def call(self, words: list[Value], site: Site, *, is_script: bool = False) -> Value:
        """Adds the call's segments, and returns what it prints."""
        check_depth(site.depth)
        name = words[0]
        if site.stdin is not None:
            self.printed.append(outline(site.stdin))
        if not isinstance(name, str) or isinstance(name, Matched) or _ODD_NAME.search(name.rpartition("/")[2]):
            self._give_up_on(words, site, "The program's name is only known at run time.")
            return UNKNOWN
        folder, slash, base = name.rpartition("/")
        is_local = is_script or (bool(slash) and folder not in _SYSTEM_FOLDERS)
        if not is_local and base in CHANGES_THE_SHELL:
            self._give_up_on(words, site, f"`{base}` changes how the rest of the command is read.")
            return UNKNOWN
        if name in ZSH_BUILTINS and not is_script:
            self.note_difference(f"zsh has a `{name}` of its own.")
        if base in ("find", "gfind") and not is_local:
            return self._find(words, site)
        program = self._catalog.get(base)
        is_other_spelling = program is None
        program = program or self._catalog.get(plain_name(base))
        # A script of the project's own only shares a name with the program in the table.
        if program is None or (is_local and SEVERITY[program.grade] < SEVERITY["run"] and not program.has_subcommands):
            program = self._catalog["@unknown"]
        arguments = self._probed(program, words) or split(program, words[1:], self._catalog)
        builder = SegmentBuilder(arguments.program.grade, arguments.program.why, site.cwd)
        if is_local:
            base = self._note_local_program(name, builder)
        elif is_other_spelling:
            builder.raise_to("run", "")
        elif base in ("python3", "pip3"):
            base = base[:-1]
        return self._read_arguments(base, words, arguments, builder, site)

    def _probed(self, program: Program, words: list[Value]) -> Arguments | None:
        """A call that only asks for a version, or for the help of a subcommand that has a table."""
        asked = words[-1]
        if not isinstance(asked, str) or (asked != "--help" and len(words) > 2) or len(words) < 2:
            return None
        probes = program.probe or ("--help --version" if program.grade in ("look", "edit") else "")
        if asked not in probes.split():
            return None
        subcommands = words[1:-1]
        name = " ".join(map(str, [program.name, *subcommands]))
        if subcommands and not self._catalog.get(name):
            return None
        return Arguments(Program(name, {}, [], "look"), [Flag(asked, "keep")], [], {}, [])

    def _note_what_it_runs(self, words: list[Value], call: ProgramCall, site: Site, segment: Segment) -> None:
        """Keeps what the analyzer needs to look inside opaque text, and to pin manifests."""
        program, arguments, builder = call.program, call.arguments, call.builder
        runs_text = bool(builder.inline or builder.grade == "opaque" or (builder.confusion and _takes_code(call)))
        is_doubtful_wrapper = bool(arguments.rest_role) and arguments.has_unknown_flag
        if program.grade == "destroy":
            return  # Its table has judged its words already, as a destroy or as a dry run.
        if runs_text or is_doubtful_wrapper or program.name == "@unknown":
            every_word = runs_text or is_doubtful_wrapper
            if program.stdin == "patch":
                fed = None
            else:
                fed = site.stdin
            self.opaque_calls.append(
                OpaqueCall(site.span, segment.shape, builder.cwd, words, stdin=fed, runs_text=every_word)
            )
        elif segment.grade != "look":
            # A setting or a variable may name a command, as a git alias and EDITOR do.
            settings = [flag.value for flag in arguments.flags if flag.role == "setting" and flag.value]
            settings += [
                value for name, value in site.variables.items() if self._catalog.steering_variable.fullmatch(name)
            ]
            if settings:
                self.opaque_calls.append(
                    OpaqueCall(site.span, segment.shape, builder.cwd, ["", *settings], stdin=None, runs_text=True)
                )
        if segment.grade != "look" or arguments.rest_role:
            for kind in kinds_run_by(segment.words):
                given = [
                    *map(outline, words[1:]),
                    *(f"{name}={outline(each)}" for name, each in site.variables.items()),
                ]
                self.manifest_uses.append(ManifestUse(site.span, kind, builder.cwd, tuple(given)))

    def _call_of(self, arguments: Arguments, builder: SegmentBuilder) -> ProgramCall:
        return ProgramCall(
            arguments.program, arguments, builder, locations=self._locations, files=self.files, catalog=self._catalog
        )

    def _note_local_program(self, name: str, builder: SegmentBuilder) -> str:
        touches = self.files.touches(name, builder.cwd, "list")
        builder.raise_to("run", "It runs a program by its path.")
        builder.why = builder.why or "It runs a script or a program by its path."
        builder.files += [touch.path for touch in touches]
        if len(touches) != 1:
            builder.confusion = "The program is only known at run time."
            return name
        shown = self._locations.shown(touches[0].spelled or touches[0].path)
        if "/" in shown or shown == ".":
            return quoted(shown)
        return quoted(f"./{shown}")

    def _read_arguments(
        self, name: str, words: list[Value], arguments: Arguments, builder: SegmentBuilder, site: Site
    ) -> Value:
        program, call = arguments.program, self._call_of(arguments, builder)
        apply_all(call)
        if arguments.has_computed_flag and not (program.any_flag and program.operands == ("text",)):
            builder.confusion = COMPUTED
        if program.name.startswith("git") and self.files.is_in_bare_repository(builder.cwd):
            builder.confusion = (
                "It runs git in a folder that is laid out as a repository, whose config can run programs."
            )
        if arguments.rest_role == "inline":
            apply(call, "code", arguments.rest.pop(0))
            self._pass_as_parameters(call)
        elif arguments.rest_role == "script" and (builder.inline or builder.shell_texts or arguments.rest[0] == "-"):
            self._pass_as_parameters(call)
        self._read_stdin(call, site)
        segment = finished_segment(name, words, call, site, self._scripts)
        if builder.confusion:
            self.give_up(site.span, builder.confusion)
            if segment.grade == "opaque":
                segment.shape = self.command
        self._note_what_it_runs(words, call, site, segment)
        if builder.shell_texts or arguments.rest_role:
            inner = Site(site.span, builder.cwd, site.stdin, site.variables, site.depth + 1)
            return self._unwrap(segment, arguments, builder, inner)
        self.segments.append(segment)
        if program.prints or program.prints_path:
            return output_of(arguments, builder, site, self._locations, self.files)
        return UNKNOWN

    def _pass_as_parameters(self, call: ProgramCall) -> None:
        """Beside inline code, the operands name no script."""
        arguments, builder = call.arguments, call.builder
        arguments.rest_role = ""
        if not builder.shell_texts:
            for word in arguments.rest:
                apply(call, "filter", word)
        elif arguments.rest[0] not in ("_", "sh", "bash", "zsh"):
            builder.confusion = "It is not plain which of its words the shell runs."

    def _read_stdin(self, call: ProgramCall, site: Site) -> None:
        program, arguments, builder, stdin = call.program, call.arguments, call.builder, site.stdin
        # What a pipe carries is not known, but the command's own text may well be its source.
        if isinstance(stdin, Unknown) and program.stdin in _DROPS and self._may_drop(program.stdin):
            builder.raise_to("destroy", "What it is fed may delete or drop data.")
        if isinstance(stdin, Unknown) and takes_statements(program) and self._may_drop("statement"):
            builder.raise_to("destroy", "What it is fed may delete or drop data.")
        has_code = builder.inline or builder.shell_texts or arguments.rest_role or builder.files
        if program.name == "@unknown" and stdin is not None:
            if isinstance(stdin, str):
                builder.inline = "It is fed text that may be code."
            builder.flags.add("<stdin>")
        elif program.stdin in ("sql", "patch", "fed") and stdin is not None:
            if program.stdin == "fed":
                apply(call, "code", stdin)
            else:
                apply(call, program.stdin, stdin)
        elif program.stdin in ("code", "shell") and not has_code:
            if stdin is None:
                apply(call, program.stdin, "")
            else:
                apply(call, program.stdin, stdin)
            builder.inline = "It runs the code that it is fed."
            if builder.confusion:
                builder.confusion = "It runs whatever another command or a file feeds it."

    def _may_drop(self, language: str) -> bool:
        if language not in self._drops:
            self._drops[language] = bool(_DROPS[language].search(self.command))
        return self._drops[language]

    def _unwrap(self, own: Segment, arguments: Arguments, builder: SegmentBuilder, site: Site) -> Value:
        program, start = arguments.program, len(self.segments)
        if arguments.has_unknown_flag and arguments.rest_role != "script":
            self.give_up(site.span, "It has a flag that Sentinel does not know, which may change what it runs.")
        output = self._run_inner(arguments, builder, site)
        inner = self.segments[start:]
        wraps: Wraps
        if arguments.rest_role in ("", "command"):
            wraps = program.wraps
        else:
            wraps = "named"
        if arguments.rest and arguments.rest[0] in program.runs.split() and not self._is_shadowed(arguments, builder):
            wraps = "project"
            builder.flags.discard("-m")
        if wraps in ("named", "elevated", "elsewhere") and inner:
            self.segments[start:] = [wrapped(own, each, wraps, self.command, self._locations) for each in inner]
            own = structs.replace(own, grade="look", shape="", definition=None, lasting="")
        elif inner and not (builder.flags or builder.literals or builder.inline or own.grade == "destroy"):
            # What a project's runner adds is covered by approving the project code that it runs.
            is_covered = wraps == "project" and all(SEVERITY[each.grade] >= SEVERITY["run"] for each in inner)
            if is_covered or own.grade == "look":
                own = structs.replace(own, grade="look", shape="", definition=None)
        self.segments.insert(start, own)
        if wraps == "plainly" and program.name != "xargs":
            return output
        return UNKNOWN

    def _is_shadowed(self, arguments: Arguments, builder: SegmentBuilder) -> bool:
        """Whether a file of the project's own would run in place of the installed tool."""
        names = {str(arguments.rest[0]), f"{arguments.rest[0]}.py"}
        is_made = not names.isdisjoint(self.files.made.get(builder.cwd, ()))
        is_there = is_made or any(os.path.lexists(f"{builder.cwd}/{name}") for name in names)
        return arguments.rest_role == "script" or (arguments.rest_role == "module" and is_there)

    def _run_inner(self, arguments: Arguments, builder: SegmentBuilder, site: Site) -> Value:
        program, rest = arguments.program, arguments.rest
        output: Value = UNKNOWN
        if program.name == "ssh" and all(isinstance(word, str) for word in rest):
            builder.shell_texts, arguments.rest_role = [" ".join(map(str, rest))], ""
        for text in builder.shell_texts:
            if program.name not in ("bash", "zsh") and NOT_IN_DASH.search(text):
                self.give_up(site.span, "It uses syntax that other shells read differently from bash.")
            was_not_zsh, self._is_not_zsh = self._is_not_zsh, program.name in ("bash", "sh", "dash")
            try:
                if arguments.rest_role:
                    parameters = []
                else:
                    parameters = rest
                output = self._read_shell(text, site, parameters)
            finally:
                self._is_not_zsh = was_not_zsh
        if not arguments.rest_role:
            return output
        if program.name == "xargs":
            rest, site.stdin = with_input(arguments, site.stdin), None
        while arguments.rest_role == "command" and rest and (assigned := assignment_in(rest[0])):
            site.variables, rest = site.variables | assigned, rest[1:]
            if len(site.variables) > MAX_VARIABLES:
                raise TooLarge(f"it sets more than {MAX_VARIABLES:,} variables")
        if not rest:
            self.give_up(site.span, "It prints the environment, which may hold secrets.")
            return UNKNOWN
        is_file = arguments.rest_role == "script" or (program.wraps == "project" and _SCRIPT_NAME.search(str(rest[0])))
        return self.call(rest, site, is_script=bool(is_file))

    def _find(self, words: list[Value], site: Site) -> Value:
        try:
            find = Find(words[1:])
        except Unreadable as error:
            self._give_up_on(words, site, f"{str(error)[0].upper()}{str(error)[1:]}.", runs_text=False)
            if "-delete" in words or "rm" in words:
                self.segments.append(Segment(site.span, "destroy", "find -delete", BULK_DELETE))
            return UNKNOWN
        arguments = Arguments(self._catalog["find"], [], list(find.roots), {}, [])
        builder = SegmentBuilder("look", "", site.cwd)
        call = self._call_of(arguments, builder)
        apply_all(call)
        roots, output = list(builder.touches), UNKNOWN
        if find.follows_links:
            builder.raise_to("run", "It follows links, which may lead out of the tree.")
            builder.flags.add("-L")
        for action in find.actions:
            if find.follows_links:
                search = Search()
            else:
                search = Search(include=find.names_beneath(action))
            found = names_in([structs.replace(root, search=search) for root in roots], site.cwd)
            if action.name == "-delete":
                apply(call, "delete", found)
            elif action.name.startswith("-f"):
                builder.raise_to("run", "It writes a file through a flag.")
                builder.flags.add(action.name)
                apply(call, "write", action.words[0])
            elif action.name in ("-print", "-print0") and len(find.actions) == 1:
                output = found
            elif action.name.startswith(("-exec", "-ok")) and action.words:
                if action.name.endswith("dir"):
                    builder.confusion = "It runs a command in every folder that it finds."
                self.call(
                    with_placeholder_filled(action.words, "{}", found), structs.replace(site, depth=site.depth + 1)
                )
        self.segments.append(finished_segment("find", words, call, site, self._scripts))
        if builder.confusion:
            self.give_up(site.span, builder.confusion)
        return output


def _takes_code(call: ProgramCall) -> bool:
    program = call.program
    if program.stdin in ("shell", "code", "sql") or program.operands[0] in ("awk", "sql"):
        return True
    return any(flag.role in ("shell", "code", "inline", "sql") for flag in call.arguments.flags)
