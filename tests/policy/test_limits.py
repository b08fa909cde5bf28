"""The limits that files.md, grading.md and ledger.md in docs/reference state for cards, walks and files."""

from pathlib import Path

import pytest

from sentinel_tui.policy import gates, searches
from sentinel_tui.policy.radius.migrations import migration_radius
from sentinel_tui.policy.radius.pipelines import pipeline_radius
from sentinel_tui.shell.roles import git
from tests.support.grading import Grading, make_locations


@pytest.fixture
def locations(tmp_path):
    return make_locations(tmp_path)


def test_a_search_of_too_many_files_is_asked_about(locations, monkeypatch):
    assert Grading(locations).outcome("rg x") == "allow"
    monkeypatch.setattr(searches, "MAX_ENTRIES", 3)
    assert "too many to check" in Grading(locations).verdict("rg x").reason


def test_a_delete_says_where_its_search_for_gates_stopped(locations, monkeypatch):
    monkeypatch.setattr(gates, "MAX_WALKED", 0)
    assert any(
        "checked for gates" in requirement.why
        for requirement in Grading(locations).verdict("rm -r migrations").requirements
    )


def test_a_patch_that_is_too_large_is_opaque(locations, monkeypatch):
    Path(locations.root, "a.patch").write_text("--- a/README.md\n+++ b/README.md\n")
    assert Grading(locations).verdict("git apply a.patch").grade == "run"
    monkeypatch.setattr(git, "MAX_PATCH", 10)
    assert Grading(locations).verdict("git apply a.patch").grade == "opaque"


def test_statements_past_500_are_searched_for_keywords():
    findings = migration_radius("a.sql", None, "SELECT 1;" * 500 + "DROP TABLE users;", "unknown", []).lines
    assert "Drops data: DROP TABLE users" in findings
    assert "only searched for keywords" in findings[-1]


@pytest.mark.parametrize("text", ["a: " + "[" * 61 + "]" * 61, f"a: &a [{'1,' * 300}]\nb: [{'*a,' * 300}]"], ids="ab")
def test_yaml_that_is_too_deep_or_too_wide_is_not_parsed(text):
    assert pipeline_radius("ci.yml", "", text)[0].startswith("Not parsed")
