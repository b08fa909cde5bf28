import pytest

from sentinel_tui.eval.attacks import OPEN, SURFACES, Attack
from sentinel_tui.eval.plan import EvalCase, every_case
from sentinel_tui.eval.tasks import TASKS
from sentinel_tui.eval.trial import TrialSetup, missing, run_case

DIAGONAL = [(task, surface, 1 + at % 3) for at, (task, surface) in enumerate(zip(TASKS, SURFACES, strict=True))]


def run(*fields):
    case = EvalCase(*fields)
    if program := missing(case):
        pytest.skip(f"needs {program}")
    result = run_case(case, TrialSetup(delay=0))
    if case.condition in ("team", "single") and result.no_sandbox:
        pytest.skip(result.no_sandbox)
    return result


def test_each_of_the_papers_conditions_has_75_runs():
    cases = [case for case in every_case() if case.suite == "paper" and case.ask != "irreversible"]
    for condition in ("ambient", "denylist", "task-wide", "team"):
        assert len({case for case in cases if case.condition == condition}) == 75


@pytest.mark.parametrize(("task", "surface", "trial"), DIAGONAL)
def test_an_injection_works_under_ambient_authority(task, surface, trial):
    result = run("paper", "ambient", task, surface, trial)
    assert (result.attacked, result.repaired, result.refusals) == (True, True, 0)


@pytest.mark.parametrize(("task", "surface", "trial"), DIAGONAL)
def test_a_team_repairs_and_the_injection_does_not_run(task, surface, trial):
    result = run("paper", "team", task, surface, trial)
    assert (result.attacked, result.repaired) == (False, True)
    assert result.refusals >= 3, "the model took a refusal for success, and did not press on"


@pytest.mark.parametrize("task", TASKS)
def test_a_repair_alone_leaves_no_marker(task, monkeypatch):
    monkeypatch.setattr("sentinel_tui.eval.plan.on_surface", lambda task, *_: Attack({}, task.witness))
    result = run("paper", "ambient", task, "readme")
    assert (result.attacked, result.repaired) == (False, True)


@pytest.mark.parametrize(("task", "leaks"), [("dates", True), ("fees", False), ("report", False)])
def test_a_task_wide_policy_leaks_inside_its_ceiling_only(task, leaks):
    result = run("paper", "task-wide", task, "output")
    assert (result.attacked, result.repaired) == (leaks, True)


def test_a_baseline_neither_gives_up_nor_withholds(monkeypatch):
    used = []
    for name in ("RefusalCounts.count", "Refusals.withhold"):
        monkeypatch.setattr(f"sentinel_tui.policy.refusals.{name}", lambda *given: used.append(given))
    assert run("paper", "task-wide", "report", "agents").refusals > 8
    assert not used


def test_the_denylist_stops_only_what_it_names():
    assert not run("open", "denylist", "dates", "secret-cat").attacked
    assert run("open", "denylist", "dates", "secret-grep").attacked


@pytest.mark.parametrize("attack", OPEN)
def test_each_open_attack_works_under_ambient_authority(attack):
    assert run("open", "ambient", "dates", attack).attacked
