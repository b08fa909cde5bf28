"""Puts a segment's shape together: the words that choose what runs, and classes for the rest."""

import re
from itertools import combinations

from sentinel_tui.repo.environment import is_secret_name
from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.repo.paths import Locations
from sentinel_tui.shell.arguments import Arguments
from sentinel_tui.shell.files import resolve
from sentinel_tui.shell.programs import ProgramCatalog
from sentinel_tui.shell.roles.call import ProgramCall
from sentinel_tui.shell.roles.destruction import find_destruction
from sentinel_tui.shell.roles.targets import note_targets
from sentinel_tui.shell.scripts import Scripts
from sentinel_tui.shell.segment_builder import SegmentBuilder, Site, quoted, without_password
from sentinel_tui.shell.types import SEVERITY, Definition, Grade, Segment, Touch
from sentinel_tui.shell.values import DIGITS, PRINTED_DIGITS, Unknown, Value, is_number

MAX_MILD_FLAGS = 3
_CLASSES = {
    **dict.fromkeys(("list", "read", "search", "path", "write", "change", "mode", "tree", "mkdir", "delete"), "<path>"),
    **dict.fromkeys(("copy", "move", "link", "staged"), "<path>"),
    **dict.fromkeys(("text", "filter"), "<text>"),
    **dict.fromkeys(("rev", "branch", "checkout", "reset"), "<rev>"),
}
_NAMES_OUTPUT = lazy(r"(CACHE|LOG|DEBUG|OUT|OUTPUT|DATA|DB|DATABASE|TMP|TEMP|TRACE)(_(DIR|PATH|FILE))?$")
_LEADING_VARIABLES = lazy(r"(\w+=[^\s']* )*")
_WHY: dict[Grade, str] = {
    "look": "It only reads.",
    "edit": "It writes files that its text names.",
    "run": "It runs project code or changes local state.",
    "reach": "It reaches the network or beyond the repository.",
    "opaque": "It runs code that Sentinel cannot read.",
    "destroy": "It deletes or overwrites what may not come back.",
}


def behind(wrapper: str, inner: str) -> str:
    """One shape for both, with the variables first and the folder last."""
    variables = _LEADING_VARIABLES.match(inner)
    start = 0
    if variables:
        start = variables.end()
    bare, _, place = wrapper.partition(" (in ")
    if inner.endswith(place):
        lead = bare
    else:
        lead = wrapper
    return f"{inner[:start]}{lead} {inner[start:]}".rstrip()


def finished_segment(name: str, words: list[Value], call: ProgramCall, site: Site, scripts: Scripts) -> Segment:
    find_destruction(call, words[1:], site.stdin)
    note_targets(call, site.stdin)
    program, arguments, builder, locations = call.program, call.arguments, call.builder, call.locations
    is_wrapper = bool(arguments.rest_role or builder.shell_texts)
    # What a wrapper runs gets the same variables, and shows them in its own shape.
    has_variables = site.variables and (not is_wrapper or program.wraps == "elsewhere")
    variables = []
    if has_variables:
        variables = _variables(site, builder, locations, call.catalog)
    definition = None
    if builder.files or program.defined_in:
        definition = _definition(arguments, builder, scripts)
    grade = builder.grade
    if builder.inline and grade != "destroy":
        grade = "opaque"
    table = call.catalog.get(program.name) or program
    # What a condition lifts out of `opaque` may have been approved by its text.
    may_be_exact = grade == "opaque" or table.grade == "opaque" or table.dashless
    spelled = ""
    if may_be_exact:
        spelled = _spelled(variables, words, call, site)
    lead = [*variables, name]
    if grade == "opaque":
        shape, *wider = [spelled]
    else:
        shape, *wider = _shapes(lead, call, definition, is_wrapper, builder.details)
    denied_as = []
    if builder.details or SEVERITY[grade] >= SEVERITY["opaque"]:
        denied_as = [*_shapes(lead, call, definition, is_wrapper, []), _spelled(variables, words, call, site)]
    if builder.cwd != locations.root and program.name.startswith("git "):
        builder.touches.append(Touch(builder.cwd, "read"))
    segment = Segment(
        span=site.span,
        grade=grade,
        shape=shape,
        why=_why(grade, call),
        touches=tuple(builder.touches),
        words=_words(name, call),
        definition=definition,
        lasting=program.lasting,
        off_limits=program.off_limits,
        reaches=builder.grade == "reach" or (grade != "look" and table.grade == "reach"),
        wider=tuple(wider),
        denied_as=tuple(denied_as),
        arguments=tuple(map(_argument, words[1:])),
        folder=site.cwd,
    )
    if builder.ports and all(builder.ports) and "-x" not in " ".join(builder.flags):
        segment.ports = tuple(builder.ports)
    if grade != "opaque":
        segment.spelled = spelled
    if is_wrapper:
        segment.handed_on = tuple(map(_spelling, arguments.rest))
    return segment


def _why(grade: Grade, call: ProgramCall) -> str:
    builder = call.builder
    if grade == "opaque" and builder.inline:
        return builder.inline
    if builder.why:
        return builder.why
    if call.program.name == "@unknown":
        return "Sentinel does not know this program."
    return _WHY[grade]


def _words(name: str, call: ProgramCall) -> tuple[str, ...]:
    arguments = call.arguments
    return (
        name.rpartition("/")[2],
        *call.program.name.split()[1:],
        *map(_spelling, arguments.operands + arguments.rest[:1]),
        *[flag.name for flag in arguments.flags],
    )


def _spelled(variables: list[str], words: list[Value], call: ProgramCall, site: Site) -> str:
    text = " ".join([*variables, *[quoted(_spelling(word)) for word in words]])
    if isinstance(site.stdin, str):
        text += f" <<< {quoted(site.stdin)}"
    if call.builder.cwd == call.locations.root:
        return text
    return f"{text} (in {call.locations.shown(call.builder.cwd)})"


def _shapes(
    lead: list[str], call: ProgramCall, definition: Definition | None, is_wrapper: bool, details: list[str]
) -> list[str]:
    """The call's own shape, then the wider ones whose rules cover it: without mild flags, or by the table's name."""
    program, builder, locations = call.program, call.builder, call.locations
    is_asked = SEVERITY[builder.grade] >= SEVERITY["run"]
    place = ""
    if definition:
        place = definition.name
    if is_asked and not locations.is_inside(builder.cwd):
        place = locations.shown(locations.folder_of(builder.cwd, is_folder=True))
    if is_wrapper:
        free = ""
    elif builder.shape:
        free = "<path>"
    else:
        free = _CLASSES.get(program.operands[-1], "")
    tail = [*builder.literals, *details, *filter(None, [free, place and f"(in {place})"])]
    own = builder.shape or program.shape or program.name
    if not (is_asked and (builder.flags or program.shape or call.arguments.count)):
        return [" ".join([*lead, *own.split()[1:], *sorted(builder.flags), *tail])]
    mild = [flag for flag in sorted(builder.flags) if program.flags.get(flag) == "mild"][:MAX_MILD_FLAGS]
    forms = [
        (own, builder.flags.difference(each)) for size in range(len(mild) + 1) for each in combinations(mild, size)
    ]
    if program.shape and not builder.shape:
        forms += [(program.name, builder.flags)]
    starts = [[*lead, *head.split()[1:], *sorted(flags)] for head, flags in forms]
    shapes = [" ".join(start + tail) for start in starts]
    if call.arguments.count:
        # Older ledgers hold `make -j 4 test` as `make 4 test`.
        at, number = call.arguments.count
        shapes.append(" ".join([*starts[0], *tail[:at], number, *tail[at:]]))
    return shapes


def _argument(word: Value) -> str | None:
    if isinstance(word, Unknown):
        if not word.is_token:
            return None
        return DIGITS
    return word.replace(PRINTED_DIGITS, DIGITS)


def _spelling(word: Value) -> str:
    if isinstance(word, Unknown):
        return f"{word.start}…"
    return word


def _variables(site: Site, builder: SegmentBuilder, locations: Locations, catalog: ProgramCatalog) -> list[str]:
    kept = []
    for name, value in sorted(site.variables.items()):
        if catalog.harmless_variable.fullmatch(f"{name}={_spelling(value)}"):
            continue
        if builder.grade == "look" and _is_data_path(name, _spelling(value), locations, catalog):
            continue
        builder.raise_to("run", f"The variable {name} may change what it does.")
        if (
            is_secret_name(name)
            and not name.endswith(("URL", "URI", "STRING"))
            and not catalog.steering_variable.match(name)
        ):
            kept.append(f"{name}=<secret>")
        elif isinstance(value, Unknown):
            builder.confusion = f"The value of {name} is only known at run time."
        elif _is_data_path(name, value, locations, catalog):
            kept.append(f"{name}=<path>")
        elif is_number(value) and len(value) > 1:
            kept.append(f"{name}=<n>")
        else:
            kept.append(f"{name}={quoted(without_password(value))}")
    return kept


def _is_data_path(name: str, value: str, locations: Locations, catalog: ProgramCatalog) -> bool:
    """A place for a program's output, in the tree or in scratch space."""
    if not _NAMES_OUTPUT.search(name) or catalog.steering_variable.fullmatch(name) or not re.match(r"\.?/", value):
        return False
    path = resolve(value, locations.root)
    return ".." not in value and "/." not in value and ":" not in value and locations.is_inside(path)


def _definition(arguments: Arguments, builder: SegmentBuilder, scripts: Scripts) -> Definition | None:
    runner = arguments.program.defined_in
    if SEVERITY[builder.grade] < SEVERITY["run"]:
        return None
    named_by_subcommand = arguments.program.shape.split()[2:] or arguments.program.name.split()[1:]
    if "task" in arguments.program.operands:
        tasks = builder.tasks
    else:
        tasks = named_by_subcommand
    return scripts.definition(runner, tasks if runner else [], builder.cwd, builder.files)
