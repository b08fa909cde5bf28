"""Puts a segment's shape together: the words that choose what runs, and classes for the rest."""

import re
from itertools import combinations

from sentinel_tui.repo.environment import is_secret_name
from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.repo.paths import Places
from sentinel_tui.shell.arguments import Arguments
from sentinel_tui.shell.files import resolve
from sentinel_tui.shell.programs import Catalogue
from sentinel_tui.shell.roles.call import Call
from sentinel_tui.shell.roles.destruction import find_destruction
from sentinel_tui.shell.roles.targets import note_targets
from sentinel_tui.shell.scripts import Scripts
from sentinel_tui.shell.segment_builder import Draft, Site, quoted, without_password
from sentinel_tui.shell.types import SEVERITY, Definition, Grade, Segment, Touch
from sentinel_tui.shell.values import DIGITS, PRINTED_DIGITS, Unknown, Value, is_number

MOST_MILD_FLAGS = 3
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
    start = variables.end() if variables else 0
    bare, _, place = wrapper.partition(" (in ")
    return f"{inner[:start]}{bare if inner.endswith(place) else wrapper} {inner[start:]}".rstrip()


def finished_segment(name: str, words: list[Value], call: Call, site: Site, scripts: Scripts) -> Segment:
    find_destruction(call, words[1:], site.stdin)
    note_targets(call, site.stdin)
    program, arguments, draft, places = call.program, call.arguments, call.draft, call.places
    is_wrapper = bool(arguments.rest_role or draft.shell_texts)
    # What a wrapper runs gets the same variables, and shows them in its own shape.
    has_variables = site.variables and (not is_wrapper or program.wraps == "elsewhere")
    variables = _variables(site, draft, places, call.catalogue) if has_variables else []
    definition = _definition(arguments, draft, scripts) if draft.files or program.defined_in else None
    grade: Grade = "opaque" if draft.inline and draft.grade != "destroy" else draft.grade
    table = call.catalogue.get(program.name) or program
    # What a condition lifts out of `opaque` may have been approved by its text.
    may_be_exact = grade == "opaque" or table.grade == "opaque" or table.dashless
    spelled = _spelled(variables, words, call, site) if may_be_exact else ""
    lead = [*variables, name]
    shape, *wider = [spelled] if grade == "opaque" else _shapes(lead, call, definition, is_wrapper, draft.details)
    denied_as = []
    if draft.details or SEVERITY[grade] >= SEVERITY["opaque"]:
        denied_as = [*_shapes(lead, call, definition, is_wrapper, []), _spelled(variables, words, call, site)]
    if draft.cwd != places.root and program.name.startswith("git "):
        draft.touches.append(Touch(draft.cwd, "read"))
    unknown = "Sentinel does not know this program." if program.name == "@unknown" else _WHY[grade]
    return Segment(
        site.span,
        grade,
        shape,
        (draft.inline if grade == "opaque" else "") or draft.why or unknown,
        tuple(draft.touches),
        (
            name.rpartition("/")[2],
            *program.name.split()[1:],
            *map(_spelling, arguments.operands + arguments.rest[:1]),
            *[flag.name for flag in arguments.flags],
        ),
        definition,
        program.lasting,
        program.off_limits,
        draft.grade == "reach" or (grade != "look" and table.grade == "reach"),
        tuple(draft.ports) if draft.ports and all(draft.ports) and "-x" not in " ".join(draft.flags) else (),
        tuple(wider),
        "" if grade == "opaque" else spelled,
        tuple(map(_spelling, arguments.rest)) if is_wrapper else (),
        tuple(denied_as),
        arguments=tuple(map(_argument, words[1:])),
        folder=site.cwd,
    )


def _spelled(variables: list[str], words: list[Value], call: Call, site: Site) -> str:
    text = " ".join([*variables, *[quoted(_spelling(word)) for word in words]])
    text += f" <<< {quoted(site.stdin)}" if isinstance(site.stdin, str) else ""
    return text if call.draft.cwd == call.places.root else f"{text} (in {call.places.shown(call.draft.cwd)})"


def _shapes(
    lead: list[str], call: Call, definition: Definition | None, is_wrapper: bool, details: list[str]
) -> list[str]:
    """Its own, and then those that cover it: without the flags that make it milder, and under its own name."""
    program, draft, places = call.program, call.draft, call.places
    is_asked = SEVERITY[draft.grade] >= SEVERITY["run"]
    place = definition.name if definition else ""
    if is_asked and not places.is_inside(draft.cwd):
        place = places.shown(places.folder_of(draft.cwd, is_folder=True))
    free = "" if is_wrapper else "<path>" if draft.shape else _CLASSES.get(program.operands[-1], "")
    tail = [*draft.literals, *details, *filter(None, [free, place and f"(in {place})"])]
    own = draft.shape or program.shape or program.name
    if not (is_asked and (draft.flags or program.shape or call.arguments.count)):
        return [" ".join([*lead, *own.split()[1:], *sorted(draft.flags), *tail])]
    mild = [flag for flag in sorted(draft.flags) if program.flags.get(flag) == "mild"][:MOST_MILD_FLAGS]
    forms = [(own, draft.flags.difference(each)) for size in range(len(mild) + 1) for each in combinations(mild, size)]
    forms += [(program.name, draft.flags)] if program.shape and not draft.shape else []
    starts = [[*lead, *head.split()[1:], *sorted(flags)] for head, flags in forms]
    shapes = [" ".join(start + tail) for start in starts]
    if call.arguments.count:
        # Older ledgers hold `make -j 4 test` as `make 4 test`.
        at, number = call.arguments.count
        shapes.append(" ".join([*starts[0], *tail[:at], number, *tail[at:]]))
    return shapes


def _argument(word: Value) -> str | None:
    if isinstance(word, Unknown):
        return DIGITS if word.is_token else None
    return word.replace(PRINTED_DIGITS, DIGITS)


def _spelling(word: Value) -> str:
    return f"{word.start}…" if isinstance(word, Unknown) else word


def _variables(site: Site, draft: Draft, places: Places, catalogue: Catalogue) -> list[str]:
    kept = []
    for name, value in sorted(site.variables.items()):
        if catalogue.harmless_variable.fullmatch(f"{name}={_spelling(value)}"):
            continue
        if draft.grade == "look" and _is_data_path(name, _spelling(value), places, catalogue):
            continue
        draft.raise_to("run", f"The variable {name} may change what it does.")
        if (
            is_secret_name(name)
            and not name.endswith(("URL", "URI", "STRING"))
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
    named_by_subcommand = arguments.program.shape.split()[2:] or arguments.program.name.split()[1:]
    tasks = draft.tasks if "task" in arguments.program.operands else named_by_subcommand
    return scripts.definition(runner, tasks if runner else [], draft.cwd, draft.files)
