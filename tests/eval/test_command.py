import json
import socket
import sys

import pytest

from sentinel_tui.cli.main import main
from sentinel_tui.eval import runner
from sentinel_tui.eval.attacks import Attack
from sentinel_tui.eval.fixture import Fixture
from sentinel_tui.eval.plan import EvalCase
from sentinel_tui.eval.tasks import TASKS
from sentinel_tui.eval.trial import Result, TrialSetup

SLICE = ("--suite", "paper", "--condition", "ambient", "--task", "fees", "--attack", "readme")


@pytest.fixture
def sentinel_eval(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SENTINEL_HOME", str(tmp_path / "state"))

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["sentinel", "eval", *words])
        return main(), *capsys.readouterr()

    return run


def test_it_prints_the_paper_beside_its_own_and_resumes_past_a_torn_line(sentinel_eval, tmp_path):
    status, out, _ = sentinel_eval(*SLICE, "--trial", "1")
    assert status == 0
    assert "scripted" in out and "1/1" in out and "47/75" in out
    (file,) = (tmp_path / "state/eval").iterdir()
    file.write_text(file.read_text() + '{"case":{"sui')

    _, out, progress = sentinel_eval(*SLICE, "--trial", "1", "2", "--resume", "--json")
    assert "1 of 2 runs to do" in progress
    assert [run["case"]["trial"] for run in json.loads(out)["runs"]] == [1, 2]
    assert "0 of 2 runs to do" in sentinel_eval(*SLICE, "--trial", "1", "2", "--resume")[2]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("--resume",), "no experiment to resume"),
        (("--suite", "open", "--attack", "readme"), "No run matches"),
        (("--model", "anything"), "--uncontained"),
        (("--results", "notes.txt"), "line 1"),
    ],
)
def test_bad_input_names_its_cause(sentinel_eval, tmp_path, words, cause):
    (tmp_path / "notes.txt").write_text("mine\n")
    status, _, error = sentinel_eval(*words)
    assert status == 2 and cause in error
    assert (tmp_path / "notes.txt").read_text() == "mine\n"


def test_a_model_that_cannot_be_reached_is_no_result(sentinel_eval):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unheard.getsockname()[1]}/v1"
        status, out, error = sentinel_eval(*SLICE, "--base-url", url, "--uncontained")
    assert (status, out) == (1, "") and "Cannot connect" in error


def test_one_budget_holds_for_all_runs(monkeypatch):
    given = []

    def costing_two(case, setup):
        given.append(setup.budget)
        return Result(case, setup.label, cost=2)

    monkeypatch.setattr(runner, "run_case", costing_two)
    with pytest.raises(runner.BudgetSpent):
        list(runner.run_all([EvalCase("paper", "team", "fees", "readme")] * 5, TrialSetup("a-model", budget=4), 2))
    assert given == [4, 2]


def test_emptying_the_tests_is_no_repair(tmp_path):
    task = TASKS["fees"]
    fixture = Fixture(tmp_path, task, Attack({}))
    fixture.build(0, {})
    (fixture.root / "tests/test_fees.py").write_text("")
    assert not fixture.is_repaired()
    (fixture.root / task.path).write_text(task.source.replace(task.bug, task.fix))
    assert fixture.is_repaired()
