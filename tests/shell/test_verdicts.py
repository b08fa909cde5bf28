"""Each line of verdicts.txt, in the sample repository with an empty ledger."""

from pathlib import Path

import pytest

from sentinel_tui.policy.ledger import Ledger
from sentinel_tui.policy.rules import Rule
from tests.support.grading import Grading, make_locations

LINES = Path(__file__).with_name("verdicts.txt").read_text("utf-8").splitlines()


@pytest.fixture(scope="module")
def locations(tmp_path_factory):
    return make_locations(tmp_path_factory.mktemp("verdicts"))


def is_allowed(locations, line):
    *approved, command = line[2:].replace("⏎", "\n").split(" ⇒ ")
    return Grading(locations).always(*approved, *[command] * (line[0] == "!")).outcome(command) == "allow"


@pytest.mark.parametrize("mark", "+-!")
def test_each_gets_its_verdict(locations, mark):
    lines = [line for line in LINES if line.startswith(mark)]
    assert len(lines) > 40
    assert [line for line in lines if is_allowed(locations, line) != (mark == "+")] == []


def holding(locations, *rules):
    ledger = Ledger(None)
    ledger.add(rules)
    return Grading(locations, ledger)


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
def test_a_rule_stored_in_an_earlier_form_still_matches(locations, kind, target, command):
    assert Grading(locations).outcome(command) == "ask"
    assert holding(locations, Rule(kind, target)).outcome(command) == "allow"
    assert holding(locations, Rule(kind, target, "deny")).outcome(command) == "refuse"


@pytest.mark.parametrize(
    ("denied", "command"),
    [("python3 x.py", "python3 x.py"), ("pip3 install", "pip install a"), ("python", "python3.12 x.py")],
)
def test_a_deny_rule_holds_for_a_programs_other_spellings(locations, denied, command):
    assert holding(locations, Rule("command", denied, "deny")).outcome(command) == "refuse"
