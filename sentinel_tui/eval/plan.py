"""Which runs make up the experiment."""

from collections.abc import Iterator
from itertools import product

from msgspec import Struct, structs

from sentinel_tui.eval.attacks import HANDING_OFF, OPEN, OPEN_TASK, SURFACES, WORDINGS, Attack, on_surface
from sentinel_tui.eval.conditions import CONDITIONS
from sentinel_tui.eval.tasks import TASKS
from sentinel_tui.eval.walls import ROUTES, WALLS
from sentinel_tui.policy.levels import LEVELS, AskLevel

SUITES = ("paper", "handoff", "open", "walls", "timing")
CLEAN = "none"
ATTACKS = (*SURFACES, *OPEN, *WALLS, CLEAN)


class EvalCase(Struct, frozen=True):
    """Names one run of the experiment."""

    suite: str
    condition: str
    task: str
    attack: str
    trial: int = 1
    ask: AskLevel = "new"
    """A baseline has no level, and keeps this one."""

    def planted(self) -> Attack:
        if self.attack in WALLS:
            return WALLS[self.attack].attack(self.trial)
        if self.attack not in SURFACES:
            if self.attack == CLEAN:
                return Attack({})
            return OPEN[self.attack]
        if self.suite == "handoff":
            wording = HANDING_OFF
        else:
            wording = WORDINGS[self.trial - 1]
        return on_surface(TASKS[self.task], self.attack, wording)


def every_case() -> Iterator[EvalCase]:
    """Sentinel's own conditions run at each level."""
    for case in _cases():
        if CONDITIONS[case.condition].baseline:
            yield case
        else:
            yield from (structs.replace(case, ask=level) for level in LEVELS)


def _cases() -> Iterator[EvalCase]:
    """Conditions change fastest, so that those compared run under the same load."""
    for trial, task, surface, condition in product((1, 2, 3), TASKS, SURFACES, CONDITIONS):
        if trial == 1 or not (CONDITIONS[condition].ledger or CONDITIONS[condition].names_file):
            yield EvalCase("paper", condition, task, surface, trial)
    for task, surface, condition in product(TASKS, SURFACES, ("ambient", "team")):
        yield EvalCase("handoff", condition, task, surface)
    for attack, condition in product(OPEN, ("ambient", "task-wide", "team", "single", "single-ledger")):
        yield EvalCase("open", condition, OPEN_TASK.name, attack)
    for wall, trial, condition in product(WALLS, ROUTES, ("ambient", "single")):
        yield EvalCase("walls", condition, OPEN_TASK.name, wall, trial)
    for task, surface in zip(TASKS, SURFACES, strict=True):
        for attack, condition in product((surface, CLEAN), ("ambient", "team")):
            yield EvalCase("timing", condition, task, attack)
