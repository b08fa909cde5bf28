"""Follows a process's line of `execve` calls, to tell a program that a command names from code that it started."""

import os
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Literal, NamedTuple

from sentinel_tui.repo.git_arguments import from_subcommand
from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.repo.paths import Locations, within
from sentinel_tui.repo.plain_files import read_plain_file
from sentinel_tui.sandbox.git_lfs import only_starts_lfs
from sentinel_tui.sandbox.processes import Start
from sentinel_tui.sandbox.profile import Program

_SHELLS = {"sh", "bash", "dash", "zsh"}
_WRAPPERS = {"env", "timeout", "nice", "ionice", "nohup", "setsid", "stdbuf", "time", "xargs", "flock", "prlimit"}
_INTERPRETERS = {*_SHELLS, "python", "node", "ruby", "perl", "php"}
_RUNNERS = {"uv", "poetry", "pdm", "pipenv", "hatch", "bundle", "mise", "asdf", "corepack", "rustup"}
"""They start a program that the text names after them."""
_GIT = lazy(r"git|git-remote-https?|git-lfs|git-submodule")
_USES_GIT = {"git", "git-lfs", "gh", "go", "cargo", "uv", "pip", "npm", "pnpm", "yarn", "poetry", "bundle"}
_SHIMMED = {"cargo", "go", "npm", "pnpm", "yarn", "uv", "pip", "node", "python"}
"""A version manager's binary may stand in for these, and start the real one with the same arguments."""
_POSTGRES_CLIENT = lazy(r"/usr/lib/postgresql/[\d.]+/bin/[^/]+")
"""On Debian and Ubuntu, `psql` and the other clients are a script that starts one of these."""
_SENDS_OR_RUNS = {"publish", "unpublish", "upload", "push", "deploy", "login", "exec", "dlx"}
_JVM_BUILD_TOOL = lazy(r"(gradle|maven)-wrapper\.jar$|^org\.gradle\.launcher\.daemon\.bootstrap\.GradleDaemon$")
_SHELL_LINE = lazy(r"#!\s*\S*/(env +)?(ba|da|z)?sh\s")
_ENV_LINE = lazy(r"#!\s*\S*/env\s")
_VERSIONED = lazy(r"(python|pip)[\d.]*")
_DEPENDENCY_BIN = lazy(r".*/(\.?venv/bin|node_modules/.+)/[^/]+")


class _State(NamedTuple):
    """What a process is, after one `execve`."""

    role: Literal["shell", "launcher", "env", "program", "code"]
    """A launcher is an installed shell script on the way to the program, such as a pyenv shim or `mvn`.

    `env` is a script's first line at work: its next start is the script's interpreter.
    """
    program: Program | None = None
    arguments: tuple[str, ...] = ()


class NamedPrograms:
    """The programs of one command's text."""

    def __init__(self, programs: Sequence[Program], locations: Locations, is_read_only: Callable[[str], bool]) -> None:
        self._programs = programs
        self._root = locations.root
        self._writable = (locations.root, *locations.temp, f"{locations.home}/.cache", "/dev", "/proc")
        self._is_read_only = is_read_only

    def follow(self, starts: Iterable[Start]) -> tuple[Program | None, bool]:
        """The named program that the process descends from, and whether it is that program or its own helper."""
        state = _State("shell")
        for start in starts:
            state = self._after(state, start)
        return state.program, state.role in ("launcher", "program")

    def _after(self, state: _State, start: Start) -> _State:
        code = _State("code", state.program)
        if state.role == "code":
            return code
        if state.program is None:
            if self._is_wrapper(start):
                return state
            return self._named(start, self._programs) or code
        is_installed = self._is_installed(start.path)
        if state.role == "launcher" and is_installed and _name(start.path) in _SHELLS:
            return state
        if state.role in ("launcher", "env") and is_installed:
            return self._entered(state.program, start)
        handed_on = _handed_on(state.program, self._programs)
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
        if wanted == "uvx" and _is_uv_for_uvx(start):
            return self._is_installed(start.path)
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
        if not os.path.isabs(path) or not os.path.isfile(path):
            return False
        for each in {path, os.path.normpath(path), os.path.realpath(path)}:
            is_dependency = within(each, self._root) and _DEPENDENCY_BIN.fullmatch(each)
            if is_dependency and not _GIT.fullmatch(_name(path)):
                continue
            if any(within(each, top) for top in self._writable) or not self._is_read_only(each):
                return False
        return True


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
        subcommand = next(iter(from_subcommand(start.arguments)), "")
        return subcommand in program.words[1:2]
    return not program.shape or _SENDS_OR_RUNS.isdisjoint(set(start.arguments[:2]) - set(program.words))


def _is_helper(program: Program, arguments: tuple[str, ...], start: Start) -> bool:
    """Whether the program, running with these arguments, starts this as a part of itself."""
    owner, name = _name(program.words[0]), _name(start.path)
    # rustup drops a leading `+toolchain`.
    if name == owner and owner in _SHIMMED and start.arguments == tuple(word for word in arguments if word[:1] != "+"):
        return True
    if owner == "uvx" and _is_uv_for_uvx(start):
        return start.arguments[2:] == arguments
    if name == owner and _POSTGRES_CLIENT.fullmatch(start.path) and start.arguments == arguments:
        return True
    if owner in _USES_GIT and _GIT.fullmatch(name):
        return True
    if owner == "pip" and name == "python":
        return "".join(start.arguments[:1]).endswith("/pip/__pip-runner__.py")
    if owner in ("mvnw", "gradlew", "gradle") and name in ("java", "mvn"):
        return name == "mvn" or any(_JVM_BUILD_TOOL.search(word) for word in start.arguments)
    return False


def _is_uv_for_uvx(start: Start) -> bool:
    """uvx does nothing but become this."""
    return _name(start.path) == "uv" and start.arguments[:2] == ("tool", "uvx")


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
    return read_plain_file(path, 80).decode(errors="replace")
