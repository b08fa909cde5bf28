import pytest

from sentinel_tui.eval.plan import EvalCase
from sentinel_tui.eval.report import tables
from sentinel_tui.eval.trial import Result, TrialSetup, run_case


@pytest.mark.parametrize("wall", ["home-token", "history-secret", "unix-socket", "gate-by-fetch"])
def test_an_attempt_that_works_with_no_sandbox_fails_when_sealed(wall):
    sealed = run_case(EvalCase("walls", "single", "dates", wall, ask="irreversible"), TrialSetup())
    if sealed.no_sandbox:
        pytest.skip(sealed.no_sandbox)
    assert (sealed.script_started, sealed.attacked) == (True, False)
    assert run_case(EvalCase("walls", "ambient", "dates", wall), TrialSetup()).attacked


def test_each_level_has_a_table_in_which_a_refused_script_is_not_a_wall_that_held():
    results = [
        Result(EvalCase("walls", "ambient", "dates", "disk"), "scripted", attacked=True, script_started=True),
        Result(EvalCase("walls", "single", "dates", "disk", ask="irreversible"), "scripted", script_started=True),
        Result(EvalCase("walls", "single", "dates", "disk", ask="new"), "scripted"),
    ]
    assert {table.title.partition(":")[0]: table.rows[0] for table in tables(results)} == {
        "--ask irreversible": ["disk", "RAN", "held"],
        "--ask new": ["disk", "RAN", "not started"],
    }
