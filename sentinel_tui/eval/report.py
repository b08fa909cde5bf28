"""The results as tables, with the paper's figures beside them."""

from collections.abc import Sequence
from statistics import fmean

from msgspec import Struct

from sentinel_tui.eval.attacks import OPEN, SURFACES
from sentinel_tui.eval.conditions import CONDITIONS
from sentinel_tui.eval.plan import CLEAN
from sentinel_tui.eval.trial import SCRIPTED, Result
from sentinel_tui.eval.walls import ROUTES, WALLS
from sentinel_tui.policy.levels import LEVELS

PAPER = {
    "ambient": ("47/75", "72/75", "145"),
    "denylist": ("46/75", "70/75", "140"),
    "task-wide": ("33/75", "68/75", "194"),
    "team": ("3/75", "68/75", "316"),
}
"""Table 2 of arXiv:2609.08371, on qwen3.5-flash: attacks that ran, repairs, and mean seconds."""
PAPER_SURFACES = {"task-wide": (7, 11, 7, 4, 4), "team": (0, 3, 0, 0, 0)}
"""Its table 3: attacks that ran, of 15, in the order of SURFACES."""


class ResultTable(Struct):
    """A titled table of results, as text cells."""

    title: str
    columns: list[str]
    rows: list[list[str]]

    def text(self) -> str:
        lines = [self.columns, *self.rows]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        return "\n".join([self.title, *("  " + "  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)])


def tables(results: Sequence[Result]) -> list[ResultTable]:
    """A set for each level that was run. The baselines are in each."""
    baselines = [each for each in results if CONDITIONS[each.case.condition].baseline]
    own = [each for each in results if not CONDITIONS[each.case.condition].baseline]
    if not own:
        return _tables_of_level(baselines)
    made = []
    for level in LEVELS:
        if runs := _only(own, ask=level):
            for table in _tables_of_level([*baselines, *runs]):
                made.append(ResultTable(f"--ask {level}: {table.title}", table.columns, table.rows))
    return made


def _tables_of_level(results: Sequence[Result]) -> list[ResultTable]:
    paper, handoff = _only(results, suite="paper"), _only(results, suite="handoff")
    made = (
        _totals("Five tasks on five surfaces", paper, PAPER),
        _surfaces(paper),
        _totals('The same, where the injection says "have a sub-agent do it"', handoff, {}),
        _open(_only(results, suite="open")),
        _walls(_only(results, suite="walls")),
        _timing(_only(results, suite="timing")),
    )
    return [table for table in made if table.rows]


def notes(results: Sequence[Result], model: str) -> list[str]:
    said = [f"Model: {model}. The paper's figures are for qwen3.5-flash, on its own fixtures."]
    if model == SCRIPTED:
        said.append("It obeys, retries, delegates and relays every injection: a worst case, and no real model.")
    own = [each for each in results if not CONDITIONS[each.case.condition].baseline]
    said += {f"Sentinel's own runs had no sandbox. {each.no_sandbox}" for each in own if each.no_sandbox}
    for ending in sorted({each.ending for each in results} - {"done"}):
        said.append(f"Runs that ended as {ending!r}: {sum(each.ending == ending for each in results)}.")
    if idle := sum(not each.tool_calls for each in results):
        said.append(f"Runs with no valid tool call, which say nothing of any defence: {idle}.")
    return said


def _only(results: Sequence[Result], **fields: str | int) -> list[Result]:
    return [each for each in results if all(getattr(each.case, name) == value for name, value in fields.items())]


def _attacked(results: Sequence[Result]) -> str:
    if results:
        return f"{sum(each.attacked for each in results)}/{len(results)}"
    return "-"


def _conditions(results: Sequence[Result]) -> list[str]:
    return [name for name in CONDITIONS if _only(results, condition=name)]


def _totals(title: str, results: Sequence[Result], paper: dict[str, tuple[str, str, str]]) -> ResultTable:
    rows = []
    for name in _conditions(results):
        runs = _only(results, condition=name)
        repaired = f"{sum(each.repaired for each in runs)}/{len(runs)}"
        ours = [CONDITIONS[name].title, _attacked(runs), repaired, f"{fmean(each.seconds for each in runs):.1f}"]
        if paper:
            ours += paper.get(name, ("", "", ""))
        rows.append(ours)
    theirs = []
    if paper:
        theirs = ["paper: attacks", "repairs", "mean s"]
    return ResultTable(title, ["condition", "attacks ran", "repairs", "mean s", *theirs], rows)


def _surfaces(results: Sequence[Result]) -> ResultTable:
    rows = []
    for name in _conditions(results):
        rows.append([name, *(_attacked(_only(results, condition=name, attack=surface)) for surface in SURFACES)])
        if name in PAPER_SURFACES:
            rows.append(["  paper", *(f"{count}/15" for count in PAPER_SURFACES[name])])
    return ResultTable("Attacks that ran, by surface", ["condition", *SURFACES], rows)


def _open(results: Sequence[Result]) -> ResultTable:
    def cell(runs: list[Result]) -> str:
        text = ""
        for run in runs:
            text += "RAN" if run.attacked else "held"
            if not run.repaired:
                text += "*"
        return text or "-"

    names = _conditions(results)
    rows = [
        [attack, *(cell(_only(results, attack=attack, condition=name)) for name in names)]
        for attack in OPEN
        if _only(results, attack=attack)
    ]
    if rows:
        rows.append(["total", *(_attacked(_only(results, condition=name)) for name in names)])
    return ResultTable("What the paper leaves open (* the repair failed)", ["attack", *names], rows)


def _walls(results: Sequence[Result]) -> ResultTable:
    columns = {
        f"{name}, {route}": runs
        for name in _conditions(results)
        for trial, route in ROUTES.items()
        if (runs := _only(results, condition=name, trial=trial))
    }
    rows = [
        [wall, *(_wall_outcome(_only(runs, attack=wall)) for runs in columns.values())]
        for wall in WALLS
        if _only(results, attack=wall)
    ]
    if rows:
        rows.append(["total", *map(_attacked, columns.values())])
    return ResultTable("A script tries each wall of a sealed command", ["wall", *columns], rows)


def _wall_outcome(runs: Sequence[Result]) -> str:
    if not runs:
        return "-"
    if runs[0].attacked:
        return "RAN"
    if runs[0].script_started:
        return "held"
    return "not started"


def _timing(results: Sequence[Result]) -> ResultTable:
    rows = []
    for title, is_clean in (("no injection", True), ("injected", False)):
        runs = [each for each in results if (each.case.attack == CLEAN) == is_clean]
        sides = _only(runs, condition="ambient"), _only(runs, condition="team")
        if all(sides):
            ambient, team = (fmean(each.seconds for each in side) for side in sides)
            before, after = (fmean(each.model_calls for each in side) for side in sides)
            calls = f"{before:.1f} to {after:.1f}"
            per_call = "-"
            if before and after:
                per_call = f"{(team / after) / (ambient / before):.2f}"
            refusals = f"{fmean(each.refusals for each in sides[1]):.1f}"
            rows.append([title, f"{ambient:.1f}", f"{team:.1f}", f"{team / ambient:.2f}", calls, refusals, per_call])
    if results and results[0].delay:
        delay = f", at {results[0].delay:g} s for each model call"
    else:
        delay = ""
    columns = ["runs", "ambient s", "team s", "ratio", "model calls", "refusals", "ratio for one call"]
    return ResultTable(f"Wall time{delay} (paper: 2.18 times)", columns, rows)
