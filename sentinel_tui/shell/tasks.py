"""The lines that a task runs, with those of its hooks and prerequisites.

A line that calls another task is left as it is: grading that line finds the other task.
"""

import json
import os
import re
import shlex
import textwrap
import tomllib
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from typing import Any

from msgspec import Struct

from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.shell.makefiles import Makefile
from sentinel_tui.shell.scripts import INSTALL_SCRIPTS
from sentinel_tui.shell.types import Definition, Segment
from sentinel_tui.shell.values import GAP

_OTHER_LANGUAGE = lazy(r"\.(py|[cm]?[jt]sx?|rb|pl|php|lua|exs)$")
_RUNS_SCRIPTS = lazy(r"\b(?:run-[sp]|npm-run-all2?)((?: +[^\s;&|]+)+)|\b(?:npm|pnpm|yarn|bun):([\w:*-]+)")
_JUST_RECIPE = lazy(r"^@?([\w-]+)([^:\n]*):(?!=)([^\n]*)\n((?:[ \t]+[^\n]*\n|\n)*)", re.MULTILINE)
_RAKE_TASK = lazy(r"^([ \t]*)task\b[ (]*[:'\"]?([\w:]*\w)([^\n]*)\n((?:\1[ \t]+[^\n]*\n|\n)*)", re.MULTILINE)
_YAML_KEY = lazy(r"""['"]?([\w:.*-]+?)['"]?:(?:[ \t]+(.*))?""")


class Step(Struct, frozen=True):
    """One line of a task, or a whole script."""

    path: str
    task: str
    text: str
    cwd: str
    is_shell: bool = True
    arguments: tuple[str, ...] = ()
    """A script file's, where all are known."""


class _Task(Struct):
    """A task's own commands, and the names of the tasks that run with it."""

    commands: list[str]
    needs: list[str] = []
    is_shell: bool = True


def steps_of(definition: Definition, segment: Segment) -> Iterator[Step]:
    """`segment` is the call that runs it."""
    words = segment.words
    runner, sources, cwd = definition.runner, definition.sources, definition.cwd
    if not runner:
        known = tuple(word for word in segment.arguments if word is not None)
        is_own = len(sources) == 1 and words[:1] == (os.path.basename(sources[0][0]),)
        if is_own and known == segment.arguments:
            arguments = known
        else:
            arguments = ()
        yield from (_file_step(path, text, cwd, arguments) for path, text in sources if _is_script(path, text))
    elif runner == "make" and sources:
        # A variable that is set for make may override the file's, and the shape may not show its value.
        given = [f"{name}=$(unknown)" for name in re.findall(r"(\w+)=", segment.shape.partition("make")[0])]
        given += [word for word in words if re.match(r"\w+=", word)]
        lines = Makefile([text for _, text in sources], [*definition.tasks, *given]).lines()
        yield from (Step(sources[0][0], target, line, cwd) for target, line in lines)
    elif runner == "just" and sources:
        yield from _task_steps(definition, sources[0][0], "\n".join(text for _, text in sources), words)
    else:
        for path, text in sources:
            if runner == "mise" and not path.endswith(".toml"):
                yield _file_step(path, text, cwd, ())
            else:
                yield from _task_steps(definition, path, text, words)


def _task_steps(definition: Definition, path: str, text: str, words: tuple[str, ...]) -> Iterator[Step]:
    try:
        tasks = _READERS[definition.runner](text)
    except (ValueError, AttributeError, TypeError, RecursionError):
        return  # Its runner cannot read it either.
    wanted = list(definition.tasks)
    if wanted and wanted[0] in words:
        handed_on = words[words.index(wanted[0]) + 1 :]
    else:
        handed_on = ()
    if definition.runner == "dependencies":
        wanted = list(INSTALL_SCRIPTS)
    elif definition.runner in ("rake", "compose"):
        wanted = [word.partition("[")[0] for word in words[1:] if not word.startswith("-")]
    for name in _reached(tasks, wanted or ["default"]):
        commands = tasks[name].commands
        if handed_on and name == wanted[0]:
            commands = commands + [f"{last} {shlex.join(handed_on)}" for last in commands[-1:]]
        yield from (Step(path, name, each, os.path.dirname(path), tasks[name].is_shell) for each in commands)


def _is_script(path: str, text: str) -> bool:
    """A program may also be given a file of settings or data."""
    ending = os.path.splitext(path)[1]
    return text.startswith("#!") or ending in ("", ".sh", ".bash", ".zsh") or bool(_OTHER_LANGUAGE.search(path))


def _file_step(path: str, text: str, cwd: str, arguments: tuple[str, ...]) -> Step:
    return Step(path, "", text, cwd, is_shell=_is_shell(text) and not _OTHER_LANGUAGE.search(path), arguments=arguments)


def _is_shell(text: str) -> bool:
    return not text.startswith("#!") or re.match(r"#!.*sh\b", text) is not None


def _reached(tasks: dict[str, _Task], wanted: list[str]) -> list[str]:
    reached: dict[str, None] = {}
    pending = list(wanted)
    while pending:
        pattern = pending.pop()
        if "*" in pattern:
            names = [name for name in tasks if fnmatchcase(name, pattern)]
        else:
            names = [pattern]
        for name in names:
            if name in tasks and name not in reached:
                reached[name] = None
                pending += tasks[name].needs
    return list(reached)


def _as_list(value: Any) -> list[str]:
    if isinstance(value, list):
        return [str(each) for each in value]
    return [str(value)]


def _package(text: str) -> dict[str, _Task]:
    tasks = {}
    for name, body in json.loads(text).get("scripts", {}).items():
        called = " ".join(words or short for words, short in _RUNS_SCRIPTS.findall(str(body)))
        needs = [f"pre{name}", f"post{name}", *re.findall(r"[\w:*.-]+", called)]
        tasks[name] = _Task([str(body)], needs)
    return tasks


def _composer(text: str) -> dict[str, _Task]:
    tasks = {}
    for name, body in json.loads(text).get("scripts", {}).items():
        lines = _as_list(body)
        called = [line[1:].partition(" ")[0] for line in lines if line.startswith("@")]
        commands = [line.removeprefix("@") for line in lines if re.match(r"[^@]|@(php|composer) ", line)]
        tasks[name] = _Task(commands, [f"pre-{name}", f"post-{name}", *called])
    return tasks


def _deno(text: str) -> dict[str, _Task]:
    plain = re.sub(r'("(?>(?:[^"\\]|\\.)*)")|//[^\n]*|/\*.*?\*/', r"\1", text, flags=re.DOTALL)
    tasks = {}
    for name, body in json.loads(re.sub(r",(?=\s*[]}])", "", plain)).get("tasks", {}).items():
        if isinstance(body, dict):
            table = body
        else:
            table = {"command": body}
        tasks[name] = _Task(_as_list(table.get("command", [])), _as_list(table.get("dependencies", [])))
    return tasks


def _mise(text: str) -> dict[str, _Task]:
    tasks = {}
    for name, body in tomllib.loads(text).get("tasks", {}).items():
        if isinstance(body, dict):
            table = body
        else:
            table = {"run": body}
        needs = _as_list(table.get("depends", [])) + _as_list(table.get("depends_post", []))
        commands = _as_list(table.get("run", [])) + _as_list(table.get("file", []))
        tasks[name] = _Task([_filled(each, {}) for each in commands], needs, all(map(_is_shell, commands)))
        tasks.update(dict.fromkeys(_as_list(table.get("alias", [])), _Task([], [name])))
    return tasks


def _just(text: str) -> dict[str, _Task]:
    variables = dict(re.findall(r"""(?m)^(?:export +)?([\w-]+) *:= *["']([^"'\n]*)["'] *(?:#.*)?$""", text))
    tasks = {alias: _Task([], [name]) for alias, name in re.findall(r"(?m)^alias +([\w-]+) *:= *([\w-]+)", text)}
    recipes = _JUST_RECIPE.findall(text + "\n")
    for name, _, needs, body in recipes:
        body = _filled(textwrap.dedent(body).strip(), variables)
        if body.startswith("#!"):
            commands = [body]
        else:
            commands = re.split(r"(?<!\\)\n", re.sub(r"(?m)^[@-]+", "", body))
        tasks[name] = _Task(commands, re.findall(r"[\w-]+", needs.partition("#")[0]), _is_shell(body))
    if recipes:
        tasks.setdefault("default", _Task([], [recipes[0][0]]))
    return tasks


def _rake(text: str) -> dict[str, _Task]:
    """A task in a namespace also answers to its last name alone."""
    tasks: dict[str, _Task] = {}
    spaces = re.findall(r"\bnamespace[ (]*[:'\"](\w+)", text)
    for _, name, rest, body in _RAKE_TASK.findall(text + "\n"):
        needs = re.findall(r"\w[\w:]*", re.split(r"\bdo\b|\{", rest)[0]) + re.findall(r"Task\[[:'\"]([\w:]+)", body)
        task = tasks.setdefault(name, _Task([], [], is_shell=False))
        task.commands.append(f"{rest}\n{body}")
        task.needs += needs
        tasks.update({f"{space}:{name}": task for space in spaces})
    return tasks


def _taskfile(text: str) -> dict[str, _Task]:
    top = _yaml_mapping(text)
    tasks = {}
    for name, body in _yaml_mapping(top.get("tasks", "")).items():
        fields = _yaml_mapping(body) or {"cmds": body}
        named = _yaml_mapping(top.get("vars", "")) | _yaml_mapping(fields.get("vars", ""))
        variables = {f".{key}": _yaml_text(value) for key, value in named.items()}
        task = _Task([], re.findall(r"\w[\w:-]*", fields.get("deps", "")))
        for item in _yaml_items(fields.get("cmds") or fields.get("cmd", "")):
            entry = _yaml_mapping(item)
            task.needs += entry.get("task", "").split()
            command = entry.get("cmd") or entry.get("defer") or item
            if "task" not in entry:
                task.commands.append(_filled(_yaml_text(command), variables))
        tasks[name] = task
        tasks.update(dict.fromkeys(_yaml_items(fields.get("aliases", "")), _Task([], [name])))
    return tasks


def _compose(text: str) -> dict[str, _Task]:
    tasks = {}
    for name, body in _yaml_mapping(_yaml_mapping(text).get("services", "")).items():
        fields, words = _yaml_mapping(body), []
        for value in (fields.get("entrypoint", ""), fields.get("command", "")):
            is_list = value.startswith(("[", "- "))
            if is_list:
                words.append(shlex.join(map(_yaml_text, _yaml_items(value))))
            else:
                words.append(_yaml_text(value))
        tasks[name] = _Task([" ".join(words)])
    return tasks


def _filled(text: str, variables: dict[str, str]) -> str:
    return re.sub(r"\{\{([^{}]*)\}\}", lambda found: variables.get(found[1].strip(), GAP), text)


def _yaml_mapping(text: str) -> dict[str, str]:
    """The outermost keys of a block, each with the text of its value. Anchors are not followed."""
    mapping = {}
    for entry in re.split(r"\n(?=[^\s-])", re.sub(r"(?m)^ *#.*\n?", "", text)):
        first, _, rest = entry.partition("\n")
        key = _YAML_KEY.fullmatch(first.rstrip())
        if key:
            beside = re.sub(r"^#.*", "", key[2] or "")
            mapping[key[1]] = f"{beside}\n{textwrap.dedent(rest)}".strip()
    return mapping


def _yaml_items(text: str) -> list[str]:
    if text.startswith("["):
        return [item.strip() for item in re.findall(r"""\s*("[^"]*"|'[^']*'|[^,]+)""", text.strip("[]"))]
    if text.startswith("- "):
        return [item.replace("\n  ", "\n").strip() for item in re.split(r"(?m)^- ", text)[1:]]
    if not text:
        return []
    return [text]


def _yaml_text(text: str) -> str:
    if text.startswith(("|", ">")):
        block = textwrap.dedent(text.partition("\n")[2])
        if text.startswith("|"):
            return block
        return block.replace("\n", " ")
    is_quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "'\""
    if is_quoted:
        return text[1:-1]
    return text


_READERS: dict[str, Callable[[str], dict[str, _Task]]] = {
    "package": _package,
    "packages": _package,
    "dependencies": _package,
    "composer": _composer,
    "deno": _deno,
    "mise": _mise,
    "just": _just,
    "rake": _rake,
    "taskfile": _taskfile,
    "compose": _compose,
}
