"""Puts a segment's shape together: the words that choose what runs, and classes for the rest."""

import re

from sentinel_tui.shell.arguments import Arguments
from sentinel_tui.shell.draft import Draft, Site, quoted, without_password
from sentinel_tui.shell.places import Places
from sentinel_tui.shell.programs import Catalogue
from sentinel_tui.shell.reading import SEVERITY, Definition, Grade, Segment, Touch
from sentinel_tui.shell.scripts import Scripts
from sentinel_tui.shell.values import Unknown, Value, is_number

SECRET_NAME = re.compile(
    r"(?:^|_)(?:API)?(?:KEYS?|TOKEN|SECRET|PASS|PASSWORD|PASSWD|CREDENTIALS?|AUTH|PAT|DSN|COOKIE|WEBHOOK)(?:_|$)"
    r"|^PGPASSWORD$|^MYSQL_PWD$|(?:DATABASE|DB|REDIS|MONGO\w*|POSTGRES\w*|AMQP)_UR[LI]$",
    re.IGNORECASE,
)

_CLASSES = {
    **dict.fromkeys(("list", "read", "search", "path", "write", "change", "mode", "tree", "mkdir", "delete"), "<path>"),
    **dict.fromkeys(("copy", "move", "link"), "<path>"),
    **dict.fromkeys(("text", "filter"), "<text>"),
    **dict.fromkeys(("rev", "checkout"), "<rev>"),
}
_CLASS = re.compile(r"""('[^']*'|"'")| <(?:path|text|rev)>""")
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
    variables = [] if is_wrapper and program.grade == "look" else _variables(site, draft, catalogue)
    subcommands = program.name.split()[1:]
    head = [*variables, *([name, *subcommands] if not program.shape else [name, *program.shape.split()[1:]])]
    definition = _definition(arguments, draft, scripts) if draft.files or program.defined_in else None
    if draft.grade == "opaque" or (draft.inline and draft.grade != "destroy"):
        floor: Grade = "run" if SEVERITY[draft.grade] < SEVERITY["run"] or draft.grade == "opaque" else draft.grade
        grade: Grade = "opaque"
        shape = " ".join([*variables, *(quoted(_spelling(word)) for word in words)])
        shape += f" <<< {quoted(site.stdin)}" if isinstance(site.stdin, str) else ""
        place = "" if draft.cwd == places.root else places.shown(draft.cwd)
    else:
        grade = floor = draft.grade
        free = "" if is_wrapper else _CLASSES.get(program.operands[-1], "")
        shape = " ".join([*head, *sorted(draft.flags), *draft.literals, *filter(None, [free])])
        place = definition.name if definition else ""
        if SEVERITY[grade] >= SEVERITY["run"] and not places.is_inside(draft.cwd):
            place = places.shown(draft.cwd)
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
        floor,
    )


def _spelling(word: Value) -> str:
    return f"{word.start}…" if isinstance(word, Unknown) else word


def _variables(site: Site, draft: Draft, catalogue: Catalogue) -> list[str]:
    kept = []
    for name, value in sorted(site.variables.items()) if site.variables else ():
        if catalogue.harmless_variable.fullmatch(f"{name}={_spelling(value)}"):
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
        else:
            is_count = is_number(value) and len(value) > 1
            kept.append(f"{name}={'<n>' if is_count else quoted(without_password(value))}")
    return kept


def _definition(arguments: Arguments, draft: Draft, scripts: Scripts) -> Definition | None:
    runner = arguments.program.defined_in
    if SEVERITY[draft.grade] < SEVERITY["run"]:
        return None
    if not runner:
        return scripts.of_files(draft.files)
    return scripts.of_tasks(runner, draft.tasks or arguments.program.name.split()[1:], draft.cwd, draft.files)
