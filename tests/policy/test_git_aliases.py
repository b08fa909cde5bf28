"""Deny and ask rules hold for what a git alias runs. Nothing here runs a command."""

from pathlib import Path

import pytest

from sentinel_tui.policy.context import assumed_context
from sentinel_tui.policy.rules import Rule
from tests.support.grading import Grading, make_locations
from tests.support.repo import git


@pytest.mark.parametrize(("action", "outcome"), [("ask", "ask"), ("deny", "refuse")])
def test_a_rule_holds_for_an_alias(tmp_path, action, outcome):
    locations = make_locations(tmp_path)
    aliases = {"ci": "commit -v", "c": "ci", "save": "!git add . && git ci", "st": "status", "loop": "loop"}
    for name, text in {**aliases, "mk": "!frob now"}.items():
        git(Path(locations.root), "config", f"alias.{name}", text)
    grading = Grading(locations)
    grading.context = assumed_context(None, is_contained=True)
    grading.monitor.ledgers[0].add([Rule("command", each, action=action) for each in ("git commit", "frob")])
    for command in ("git -c alias.x=commit x", "git ci -m a", "git -C src c", "git save", "env A=1 git CI"):
        assert grading.outcome(command) == outcome, command
    assert grading.outcome("git mk") != "allow"
    for command in ("git st", "git loop", "git -c alias.ci=status ci"):
        assert grading.outcome(command) == "allow", command
