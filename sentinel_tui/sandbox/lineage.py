"""Says which command a contained process belongs to, and whether it is a program that the command's text names.

Nothing that code can set is trusted. The command is known by a mount, which its processes can neither make nor move.
The program is known by each `execve` from the command's shell down to the process, as the tracer saw them. Once
other code has started, nothing beneath it is the named program, whatever it runs or calls itself.
"""

import os
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec import Struct

from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.repo.paths import Locations, within
from sentinel_tui.sandbox.git_lfs import only_starts_lfs
from sentinel_tui.sandbox.mount_table import Option
from sentinel_tui.sandbox.processes import UNKNOWN_START, Start, present_start, process_of
from sentinel_tui.sandbox.profile import Program

_MARK_MOUNT = "/dev/.command-"
_MARK = lazy(rf"(?m)^(?:\S+ ){{4}}{re.escape(_MARK_MOUNT)}(\w+) ")
_SHELLS = {"sh", "bash", "dash", "zsh"}
_WRAPPERS = {"env", "timeout", "nice", "ionice", "nohup", "setsid", "stdbuf", "time", "xargs", "flock", "prlimit"}
_INTERPRETERS = {*_SHELLS, "python", "node", "ruby", "perl", "php"}
_RUNNERS = {"uv", "poetry", "pdm", "pipenv", "hatch", "bundle", "mise", "asdf", "corepack", "rustup"}
"""They start a program that the text names after them."""
_GIT = lazy(r"git|git-remote-https?|git-lfs|git-submodule")
_USES_GIT = {"git", "git-lfs", "gh", "go", "cargo", "uv", "pip", "npm", "pnpm", "yarn", "poetry", "bundle"}
_SHIMMED = {"cargo", "go", "npm", "pnpm", "yarn", "uv", "pip", "node", "python"}
"""A version manager's binary may stand in for these, and start the real one with the same arguments."""
_SENDS_OR_RUNS = {"publish", "unpublish", "upload", "push", "deploy", "login", "exec", "dlx"}
_JVM_BUILD_TOOL = lazy(r"(gradle|maven)-wrapper\.jar$|^org\.gradle\.launcher\.daemon\.bootstrap\.GradleDaemon$")
_SHELL_LINE = lazy(r"#!\s*\S*/(env +)?(ba|da|z)?sh\s")
_ENV_LINE = lazy(r"#!\s*\S*/env\s")
_VERSIONED = lazy(r"(python|pip)[\d.]*")
_DEPENDENCY_BIN = lazy(r".*/(\.?venv/bin|node_modules/.+)/[^/]+")


class Origin(Struct, frozen=True):
    """Where a contained process comes from."""

    mark: str
    program: Program | None = None
    """The named program that it is, or whose own helper it is. None for other code, and for a left-over job."""
    started_by: Program | None = None
    """The named program that it is, or descends from."""
    process: str = ""
    """The name of the file that it runs. Only for showing."""
    is_left_over: bool = False
    """Its command has ended."""


class _State(NamedTuple):
    """What a process is, after one `execve`."""

    role: Literal["shell", "launcher", "env", "program", "code"]
    """A launcher is an installed shell script on the way to the program, such as a pyenv shim or `mvn`.

    `env` is a script's first line at work: its next start is the script's interpreter.
    """
    program: Program | None = None
    arguments: tuple[str, ...] = ()


def mark_option(mark: str) -> Option:
    """The mount that tells a command's processes from all others."""
    return Option(["--size", "4096", "--tmpfs", f"{_MARK_MOUNT}{mark}"])


def mark_of(pid: int) -> str:
    """'' for a process of no command."""
    try:
        found = _MARK.search(Path(f"/proc/{pid}/mountinfo").read_text(errors="replace"))
    except OSError:
        return ""
    return found[1] if found else ""


class Lineage:
    """Knows one session's commands. Its methods block briefly, and any thread may call them."""

    def __init__(self, locations: Locations, traced_starts: Callable[[str, int], Sequence[Start] | None]) -> None:
        """`traced_starts` takes a mark and a pid. It gives None for a command that is not traced."""
        self._root = locations.root
        self._writable = (locations.root, *locations.temp, f"{locations.home}/.cache", "/dev", "/proc")
        self._traced_starts = traced_starts
        self._programs: dict[str, tuple[Program, ...]] = {}
        self._running: set[str] = set()

    def begin(self, mark: str, programs: tuple[Program, ...]) -> None:
        self._programs[mark] = programs
        self._running.add(mark)

    def end(self, mark: str) -> None:
        self._running.discard(mark)

    def origin_of(self, pid: int, trim: Callable[[Sequence[Start]], Sequence[Start]] = tuple) -> Origin | None:
        """Takes the host's id of a process or a thread. None if it has gone, or is not of this session's commands.

        `trim` may leave out the last starts, to ask about the process that made them.
        """
        mark = mark_of(pid)
        if mark not in self._programs:
            return None
        try:
            name = os.path.basename(os.readlink(f"/proc/{pid}/exe"))
            starts = self._traced_starts(mark, pid)
            if starts is None:
                starts = _present_starts(mark, pid)
        except OSError:
            return None
        state = _State("shell")
        for start in trim(starts):
            state = self._after(state, start, self._programs[mark])
        is_left_over = mark not in self._running
        program = None
        if state.role in ("launcher", "program") and not is_left_over:
            program = state.program
        return Origin(mark, program, started_by=state.program, process=name, is_left_over=is_left_over)

    def shared_origin(self, pids: Iterable[int]) -> Origin | None:
        """The origin of something that several processes hold, such as a socket. The least trusted one counts."""
        origins = [origin for origin in map(self.origin_of, pids) if origin]
        if len({origin.mark for origin in origins}) != 1:
            return None
        if len({origin.program for origin in origins}) == 1:
            return origins[0]
        first = origins[0]
        return Origin(first.mark, process=first.process, is_left_over=first.is_left_over)

    def _after(self, state: _State, start: Start, programs: Sequence[Program]) -> _State:
        code = _State("code", state.program)
        if state.role == "code":
            return code
        if state.program is None:
            if self._is_wrapper(start):
                return state
            return self._named(start, programs) or code
        is_installed = self._is_installed(start.path)
        if state.role == "launcher" and is_installed and _name(start.path) in _SHELLS:
            return state
        if state.role in ("launcher", "env") and is_installed:
            return self._entered(state.program, start)
        handed_on = _handed_on(state.program, programs)
        if handed_on and self._is_wrapper(start):
            return _State("shell", state.program)
        inner = self._named(start, handed_on)
        if inner:
            return inner
        if state.role == "program" and is_installed and _is_helper(state.program, state.arguments, start):
            return self._entered(state.program, start)
        if _name(state.program.words[0]) in _USES_GIT and only_starts_lfs(start, self._root):
            return state
        return code

    def _named(self, start: Start, programs: Sequence[Program]) -> _State | None:
        """The program of the text that this start is. Of several, the one whose words fit best."""
        fitting = [each for each in programs if self._is_file_of(each, start) and _does_the_same(each, start)]
        if not fitting:
            return None
        given = set(start.arguments)
        best = max(fitting, key=lambda each: (bool(each.shape), len(given & set(each.words)), -len(each.words)))
        return self._entered(best, start)

    def _entered(self, program: Program, start: Start) -> _State:
        interpreter = _interpreter_line(start.path)
        if _SHELL_LINE.match(interpreter) and self._is_installed(start.path):
            return _State("launcher", program)
        if _ENV_LINE.match(interpreter):
            return _State("env", program)
        return _State("program", program, start.arguments)

    def _is_file_of(self, program: Program, start: Start) -> bool:
        wanted, name = _name(program.words[0]), _name(start.path)
        if name == wanted:
            return self._is_installed(start.path) or _is_spelled(program, start.path)
        if name not in _INTERPRETERS or not start.arguments or not self._is_installed(start.path):
            return False
        if _module(start) == wanted:
            return True
        script = os.path.join(start.cwd, next((word for word in start.arguments if word[:1] != "-"), ""))
        if _name(script) != wanted:
            return False
        is_first = not start.arguments[0].startswith("-")
        return (is_first and self._is_installed(script)) or _is_spelled(program, script)

    def _is_wrapper(self, start: Start) -> bool:
        """Whether it only runs more of the command's text."""
        if start.path == os.path.realpath(sys.executable) and start.arguments[:2] == ("-I", "-S"):
            return os.path.dirname("".join(start.arguments[2:3])) == os.path.dirname(__file__)  # Sentinel's own.
        name = _name(start.path)
        runs_text = name in _SHELLS and any(re.fullmatch(r"-[a-z]*c", word) for word in start.arguments[:4])
        return (runs_text or name in _WRAPPERS) and self._is_installed(start.path)

    def _is_installed(self, path: str) -> bool:
        """Whether the file lies where a command cannot simply put one."""
        for each in {path, os.path.normpath(path), os.path.realpath(path)}:
            is_dependency = within(each, self._root) and _DEPENDENCY_BIN.fullmatch(each)
            if is_dependency and not _GIT.fullmatch(_name(path)):
                continue
            if any(within(each, top) for top in self._writable):
                return False
        return os.path.isabs(path)


def _is_spelled(program: Program, path: str) -> bool:
    """A file that commands can change is the program only where the text names that very file."""
    spellings = [word for word in program.shape.split()[:2] if "/" in word]
    return any(os.path.normpath(path).endswith(os.path.normpath(f"/{word}")) for word in spellings)


def _handed_on(runner: Program, programs: Sequence[Program]) -> list[Program]:
    """The programs that the text names for this one to run, as in `uv run pytest`. A mere wrapper has no shape."""
    if runner.shape and _name(runner.words[0]) not in _RUNNERS:
        return []
    names = set(map(_name, runner.words[1:]))
    others = [each for each in programs if each != runner]
    return [each for each in others if {_name(each.words[0]), _name(each.shape.partition(" ")[0])} & names]


def _does_the_same(program: Program, start: Start) -> bool:
    """Text that cannot be read may run a named program for something else, as in `git fetch; eval "$push"`."""
    if program.words[0] == "git":
        return _git_subcommand(start.arguments) in program.words[1:2]
    return not program.shape or _SENDS_OR_RUNS.isdisjoint(set(start.arguments[:2]) - set(program.words))


def _git_subcommand(arguments: Sequence[str]) -> str:
    for before, word in zip(("", *arguments), arguments, strict=False):
        if not word.startswith("-") and before not in ("-C", "-c", "--git-dir", "--work-tree", "--namespace"):
            return word
    return ""


def _is_helper(program: Program, arguments: tuple[str, ...], start: Start) -> bool:
    """Whether the program, running with these arguments, starts this as a part of itself."""
    owner, name = _name(program.words[0]), _name(start.path)
    # rustup drops a leading `+toolchain`.
    if name == owner and owner in _SHIMMED and start.arguments == tuple(word for word in arguments if word[:1] != "+"):
        return True
    if owner in _USES_GIT and _GIT.fullmatch(name):
        return True
    if owner == "pip" and name == "python":
        return "".join(start.arguments[:1]).endswith("/pip/__pip-runner__.py")
    if owner in ("mvnw", "gradlew", "gradle") and name in ("java", "mvn"):
        return name == "mvn" or any(_JVM_BUILD_TOOL.search(word) for word in start.arguments)
    return False


def _name(path: str) -> str:
    name = os.path.basename(path)
    versioned = _VERSIONED.fullmatch(name)
    return versioned[1] if versioned else name


def _module(start: Start) -> str:
    """What `python -m` runs, unless a file in the working folder takes the module's place."""
    if _name(start.path) != "python" or "-m" not in start.arguments[:-1]:
        return ""
    at = start.arguments.index("-m")
    if not all(re.fullmatch(r"-[BEIOPSbsuq]+", word) for word in start.arguments[:at]):
        return ""
    module = start.arguments[at + 1]
    if any(os.path.lexists(f"{start.cwd}/{module}{ending}") for ending in ("", ".py", ".pyc")):
        return ""
    return module


def _interpreter_line(path: str) -> str:
    """The start of the file, which names a script's interpreter."""
    with suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return file.read(80).decode(errors="replace")
    return ""


def _present_starts(mark: str, pid: int) -> list[Start]:
    """Without the tracer, only what each ancestor runs now is known."""
    starts: list[Start] = []
    while mark_of(pid) == mark:
        start = present_start(pid)
        if start not in starts[:1]:  # A fork that has started nothing is the same program.
            starts.insert(0, start)
        pid = process_of(pid).parent
    if _is_init(pid):  # An orphan's ancestry is lost.
        return [UNKNOWN_START]
    return starts


def _is_init(pid: int) -> bool:
    return bool(re.search(r"(?m)^NSpid:.*\s1$", Path(f"/proc/{pid}/status").read_text(errors="replace")))
