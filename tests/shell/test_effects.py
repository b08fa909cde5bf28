"""What a command destroys, writes or aims at is found wherever it stands. No command here is ever run."""

from pathlib import Path

import pytest

from sentinel_tui.policy.rules import Rule
from tests.shell.test_verdicts import holding, is_allowed
from tests.support.grading import Grading, make_locations

_, *SECTIONS = Path(__file__).with_name("effects.txt").read_text("utf-8").split("\n## ")
KINDS = {section.splitlines()[0]: section.splitlines()[1:] for section in SECTIONS}


@pytest.fixture(scope="module")
def locations(tmp_path_factory):
    return make_locations(tmp_path_factory.mktemp("effects"))


@pytest.mark.parametrize("kind", KINDS)
def test_each_gets_its_verdict(locations, kind):
    assert len(KINDS[kind]) >= 20
    wrong = [line for line in KINDS[kind] if is_allowed(locations, line) != line.startswith("+")]
    assert not wrong, "\n".join(wrong)


@pytest.mark.parametrize(
    ("shape", "command"),
    [
        ("curl -X=POST localhost", "curl -X POST localhost:3000/a"),
        ("sudo curl -X=POST localhost", "sudo curl -X POST localhost:3000/a"),
        ("curl -d localhost", "curl -d 'INSERT INTO a VALUES (1)' localhost:3000/a"),
        ("bq query", "bq query 'SELECT 1'"),
    ],
)
def test_a_stored_shape_with_no_target_denies_every_target_and_allows_none(locations, shape, command):
    assert holding(locations, Rule("shape", shape, "deny")).outcome(command) == "refuse"
    assert holding(locations, Rule("shape", shape)).outcome(command) == "ask"


def test_a_token_in_a_requests_path_is_not_stored(locations):
    token = "T0a1b2c3d4e5f6g7h8i9j0k1"
    grading = Grading(locations).always(f"curl -d a https://a.com/hooks/{token}?key=hunter2")
    rules = repr(
        [
            requirement.rule
            for requirement in Grading(locations).verdict(f"curl -d a a.com/hooks/{token}?key=hunter2").requirements
        ]
    )
    assert "a.com/hooks/" in rules
    assert token not in rules
    assert "hunter2" not in rules
    assert grading.outcome(f"curl -d a https://a.com/hooks/{token}x?key=hunter2") == "ask"
