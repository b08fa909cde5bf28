"""Each line of verdicts.txt, in the sample repository with an empty ledger."""

from pathlib import Path

import pytest

from sentinel_tui.policy.ledger import Ledger
from sentinel_tui.policy.rules import Rule
from tests.support.grading import Grading, make_places

LINES = Path(__file__).with_name("verdicts.txt").read_text("utf-8").splitlines()


@pytest.fixture(scope="module")
def places(tmp_path_factory):
    return make_places(tmp_path_factory.mktemp("verdicts"))


def is_allowed(places, line):
    *approved, command = line[2:].replace("⏎", "\n").split(" ⇒ ")
    return Grading(places).always(*approved, *[command] * (line[0] == "!")).outcome(command) == "allow"


@pytest.mark.parametrize("mark", "+-!")
def test_each_gets_its_verdict(places, mark):
    lines = [line for line in LINES if line.startswith(mark)]
    assert len(lines) > 40
    assert [line for line in lines if is_allowed(places, line) != (mark == "+")] == []


def holding(places, *rules):
    ledger = Ledger(None)
    ledger.add(rules)
    return Grading(places, ledger)


@pytest.mark.parametrize(
    ("kind", "target", "command"),
    [
        ("shape", "bd create <text>", "bd create a"),
        ("shape", "docker images <text>", "docker images"),
        ("shape", "make 4 test", "make -j 4 test"),
        ("shape", "git push origin main <rev>", "git push --dry-run origin main"),
        ("shape", "tool --dry-run sync", "tool sync --dry-run --help"),
        ("exact", "tar czf a.tgz src", "tar czf a.tgz src"),
    ],
)
def test_a_rule_stored_in_an_earlier_form_still_matches(places, kind, target, command):
    assert Grading(places).outcome(command) == "ask"
    assert holding(places, Rule(kind, target)).outcome(command) == "allow"
    assert holding(places, Rule(kind, target, "deny")).outcome(command) == "refuse"


@pytest.mark.parametrize(
    ("denied", "command"),
    [("python3 x.py", "python3 x.py"), ("pip3 install", "pip install a"), ("python", "python3.12 x.py")],
)
def test_a_deny_rule_holds_for_a_programs_other_spellings(places, denied, command):
    assert holding(places, Rule("command", denied, "deny")).outcome(command) == "refuse"
