"""Puts a segment's shape together: the words that choose what runs, and classes for the rest."""

import re

from sentinel_tui.shell.arguments import Arguments
from sentinel_tui.shell.draft import SECRET_NAME, Draft, Site, quoted, without_password
from sentinel_tui.shell.files import resolve
from sentinel_tui.shell.places import Places
from sentinel_tui.shell.programs import Catalogue
from sentinel_tui.shell.reading import SEVERITY, Definition, Grade, Segment, Touch
from sentinel_tui.shell.scripts import Scripts
from sentinel_tui.shell.values import Unknown, Value, is_number

_CLASSES = {
    **dict.fromkeys(("list", "read", "search", "path", "write", "change", "mode", "tree", "mkdir", "delete"), "<path>"),
    **dict.fromkeys(("copy", "move", "link", "staged"), "<path>"),
    **dict.fromkeys(("text", "filter"), "<text>"),
    **dict.fromkeys(("rev", "branch", "checkout"), "<rev>"),
}
_CLASS = re.compile(r"""('[^']*'|"'")| <(?:path|text|rev)>""")
_NAMES_OUTPUT = re.compile(r"(CACHE|LOG|DEBUG|OUT|OUTPUT|DATA|DB|DATABASE|TMP|TEMP|TRACE)(_(DIR|PATH|FILE))?$")
_LEADING_VARIABLES = re.compile(r"(\w+=[^\s']* )*")
_WHY: dict[Grade, str] = {
    "look": "It only reads.",
    "edit": "It writes files that its text names.",
    "run": "It runs project code or changes local state.",
    "reach": "It reaches the network or beyond the repository.",
    "opaque": "It runs code that Sentinel cannot read.",
    "destroy": "It deletes or overwrites what may not come back.",
}


def shape_key(shape: str) -> str:
    """A shape without its operand classes, which are there for people and tell no two shapes apart."""
    return _CLASS.sub(lambda found: found[1] or "", shape)


def behind(wrapper: str, inner: str) -> str:
    """One shape for both, with the variables first and the folder last."""
    variables = _LEADING_VARIABLES.match(inner)
    start = variables.end() if variables else 0
    bare, _, place = wrapper.partition(" (in ")
    return f"{inner[:start]}{bare if inner.endswith(place) else wrapper} {inner[start:]}".rstrip()


def finished_segment(
    name: str,
    words: list[Value],
    arguments: Arguments,
    draft: Draft,
    site: Site,
    places: Places,
    catalogue: Catalogue,
    scripts: Scripts,
) -> Segment:
    program = arguments.program
    is_wrapper = bool(arguments.rest_role or draft.shell_texts)
    # What a wrapper runs gets the same variables, and shows them in its own shape.
    variables = [] if is_wrapper and program.wraps != "elsewhere" else _variables(site, draft, places, catalogue)
    subcommands = program.name.split()[1:]
    head = [*variables, name, *(own.split()[1:] if (own := draft.shape or program.shape) else subcommands)]
    definition = _definition(arguments, draft, scripts) if draft.files or program.defined_in else None
    if draft.grade == "opaque" or (draft.inline and draft.grade != "destroy"):
        grade: Grade = "opaque"
        shape = " ".join([*variables, *(quoted(_spelling(word)) for word in words)])
        shape += f" <<< {quoted(site.stdin)}" if isinstance(site.stdin, str) else ""
        place = "" if draft.cwd == places.root else places.shown(draft.cwd)
    else:
        grade = draft.grade
        free = "" if is_wrapper else "<path>" if draft.shape else _CLASSES.get(program.operands[-1], "")
        shape = " ".join([*head, *sorted(draft.flags), *draft.literals, *filter(None, [free])])
        place = definition.name if definition else ""
        if SEVERITY[grade] >= SEVERITY["run"] and not places.is_inside(draft.cwd):
            place = places.shown(places.folder_of(draft.cwd, is_folder=True))
    if draft.cwd != places.root and program.name.startswith("git "):
        draft.touches.append(Touch(draft.cwd, "read"))
    unknown = "Sentinel does not know this program." if program.name == "@unknown" else _WHY[grade]
    return Segment(
        site.span,
        grade,
        f"{shape} (in {place})" if place else shape,
        (draft.inline if grade == "opaque" else "") or draft.why or unknown,
        tuple(draft.touches),
        (
            name.rpartition("/")[2],
            *subcommands,
            *map(_spelling, arguments.operands + arguments.rest[:1]),
            *(flag.name for flag in arguments.flags),
        ),
        definition,
        program.lasting,
        program.off_limits,
        reaches=draft.grade == "reach"
        or (grade != "look" and (catalogue.get(program.name) or program).grade == "reach"),
        ports=tuple(draft.ports) if draft.ports and all(draft.ports) and "-x" not in " ".join(draft.flags) else (),
    )


def _spelling(word: Value) -> str:
    return f"{word.start}…" if isinstance(word, Unknown) else word


def _variables(site: Site, draft: Draft, places: Places, catalogue: Catalogue) -> list[str]:
    kept = []
    for name, value in sorted(site.variables.items()) if site.variables else ():
        if catalogue.harmless_variable.fullmatch(f"{name}={_spelling(value)}"):
            continue
        if draft.grade == "look" and _is_data_path(name, _spelling(value), places, catalogue):
            continue
        draft.raise_to("run", f"The variable {name} may change what it does.")
        if (
            SECRET_NAME.search(name)
            and not name.endswith(("URL", "URI"))
            and not catalogue.steering_variable.match(name)
        ):
            kept.append(f"{name}=<secret>")
        elif isinstance(value, Unknown):
            draft.confusion = f"The value of {name} is only known at run time."
        elif _is_data_path(name, value, places, catalogue):
            kept.append(f"{name}=<path>")
        else:
            is_count = is_number(value) and len(value) > 1
            kept.append(f"{name}={'<n>' if is_count else quoted(without_password(value))}")
    return kept


def _is_data_path(name: str, value: str, places: Places, catalogue: Catalogue) -> bool:
    """A place for a program's output, in the tree or in scratch space."""
    if not _NAMES_OUTPUT.search(name) or catalogue.steering_variable.fullmatch(name) or not re.match(r"\.?/", value):
        return False
    path = resolve(value, places.root)
    return ".." not in value and "/." not in value and ":" not in value and places.is_inside(path)


def _definition(arguments: Arguments, draft: Draft, scripts: Scripts) -> Definition | None:
    runner = arguments.program.defined_in
    if SEVERITY[draft.grade] < SEVERITY["run"]:
        return None
    if not runner:
        return scripts.of_files(draft.files)
    named_by_subcommand = arguments.program.shape.split()[2:] or arguments.program.name.split()[1:]
    tasks = draft.tasks if "task" in arguments.program.operands else named_by_subcommand
    return scripts.of_tasks(runner, tasks, draft.cwd, draft.files)
