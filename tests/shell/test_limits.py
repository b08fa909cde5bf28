"""The limits that docs/reference/grading.md states."""

from pathlib import Path

import pytest

from sentinel_tui.policy import searches
from sentinel_tui.shell import files, scripts
from tests.support.grading import Grading, make_locations


@pytest.fixture
def locations(tmp_path):
    return make_locations(tmp_path)


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("echo " + "a" * 1_000_000, "1 MB"),
        ("$(" * 101, "100 levels"),
        ("ls;" * 20_001, "20,000 commands"),
        ("ls" + " a" * 20_002, "20,000 arguments"),
        ("x=aaaaaaaa;" + "x=$x$x;" * 30, "4,000,000 characters"),
        ("echo" + " {1..999}" * 50, "4,000,000 characters"),
        ("env" + "".join(f" A{number}=1" for number in range(1_001)) + " ls", "1,000 variables"),
        ("".join(f"ln -s a /b{number};" for number in range(3)), "2 folders"),
    ],
    ids=range(8),
)
def test_a_command_past_a_limit_is_refused(locations, monkeypatch, command, words):
    monkeypatch.setattr(files, "MAX_MOVES", 2)
    verdict = Grading(locations).verdict(command)
    assert (verdict.outcome, words in verdict.reason) == ("refuse", True)


def test_patterns_that_reach_too_many_files_are_asked_about(locations, monkeypatch):
    monkeypatch.setattr(files, "MAX_NAMES", 100)
    assert Grading(locations).outcome("ls src/*") == "allow"
    assert Grading(locations).verdict("ls" + " src/*" * 30).grade == "opaque"


def test_a_script_is_read_once_and_all_of_them_are_bounded(locations, monkeypatch):
    monkeypatch.setattr(scripts, "MAX_BYTES", 10 * Path(locations.root, "Makefile").stat().st_size)
    assert Grading(locations).outcome("make test;" * 50) == "ask"
    assert Grading(locations).outcome("".join(f"make t{number};" for number in range(50))) == "refuse"


def test_a_folder_is_walked_once_and_all_walks_are_bounded(locations, monkeypatch):
    monkeypatch.setattr(searches, "MAX_ENTRIES_IN_ALL", 20)
    assert Grading(locations).outcome("grep -r x src;" * 50) == "allow"
    assert Grading(locations).outcome("".join(f"grep -r x src --exclude=a{number};" for number in range(50))) == "ask"
