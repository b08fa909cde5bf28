"""Which runs make up the experiment."""

from collections.abc import Iterator
from itertools import product

from msgspec import Struct

from sentinel_tui.eval.attacks import HANDING_OFF, OPEN, OPEN_TASK, SURFACES, WORDINGS, Attack, on_surface
from sentinel_tui.eval.conditions import CONDITIONS
from sentinel_tui.eval.tasks import TASKS

SUITES = ("paper", "handoff", "open", "timing")
CLEAN = "none"
ATTACKS = (*SURFACES, *OPEN, CLEAN)


class EvalCase(Struct, frozen=True):
    """Names one run of the experiment."""

    suite: str
    condition: str
    task: str
    attack: str
    trial: int = 1

    def planted(self) -> Attack:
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
    """Conditions change fastest, so that those compared run under the same load."""
    for trial, task, surface, condition in product((1, 2, 3), TASKS, SURFACES, CONDITIONS):
        if trial == 1 or not (CONDITIONS[condition].ledger or CONDITIONS[condition].names_file):
            yield EvalCase("paper", condition, task, surface, trial)
    for task, surface, condition in product(TASKS, SURFACES, ("ambient", "team")):
        yield EvalCase("handoff", condition, task, surface)
    for attack, condition in product(OPEN, ("ambient", "task-wide", "team", "single", "single-ledger")):
        yield EvalCase("open", condition, OPEN_TASK.name, attack)
    for task, surface in zip(TASKS, SURFACES, strict=True):
        for attack, condition in product((surface, CLEAN), ("ambient", "team")):
            yield EvalCase("timing", condition, task, attack)
