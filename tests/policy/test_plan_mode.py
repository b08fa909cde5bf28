"""Plan mode, on the live monitor. Nothing here runs a command."""

import os

import pytest

from sentinel_tui.policy.calls import MAIN, Grant, Read, ToolCall, Use, Write
from sentinel_tui.policy.context import assumed_context
from sentinel_tui.shell.types import Touch
from tests.support.grading import Grading, make_locations

READS = ("ls", "cat README.md | head -3", "git log --oneline", "cd src && grep -n x *.py 2>/dev/null", "gh pr view 1")
CHANGES = (
    *("echo x > a.txt", "ls > {temp}/list", "mkdir new", "touch a", "sed -i s/a/b/ README.md", "rm README.md"),
    *("pytest", "make", "python -c 'print(1)'", "ls $(./tool)", "npm install", "find . -delete", "ls | xargs ./tool"),
    *("git add .", "git commit -m x", "git stash", "git switch -c new", "git fetch", "git push", "git config a.b c"),
    *("gh pr create --fill", "curl -o page https://example.com", "kill 12345", "tool:WebFetch", "chmod +x README.md"),
    "pytest > ~/.claude/plans/new.md",
)


@pytest.fixture
def grading(tmp_path):
    return Grading(make_locations(tmp_path))


def outcome(grading, *effects, principal=MAIN):
    return grading.monitor.judge(ToolCall("1", principal, "tool", "", effects), grading.context).outcome


@pytest.mark.parametrize("level", ["new", "irreversible"])
def test_only_reads_run_whatever_the_rules_allow(grading, level):
    grading.context = assumed_context(level, is_contained=True)
    changes = [each.format(temp=grading.locations.temp[0]) for each in CHANGES]
    grading.always(*READS, *changes)
    grading.monitor.authority.is_planning = True
    assert [each for each in READS if grading.outcome(each) != "allow"] == []
    assert [each for each in changes if grading.outcome(each) != "refuse"] == []
    assert grading.outcome("cat .env") == "ask"


def test_a_sub_agent_and_an_unasked_change_are_held_too(grading):
    monitor = grading.monitor
    monitor.derive("helper", MAIN, "general", "", Grant(write=(".",)))
    touch = Touch(f"{grading.locations.root}/README.md", "write")
    assert (outcome(grading, Write("README.md"), principal="helper"), monitor.overreach(MAIN, [touch])) == ("allow", [])
    monitor.authority.is_planning = True
    assert outcome(grading, Write("README.md"), principal="helper") == "refuse"
    assert outcome(grading, Read("README.md"), principal="helper") == "allow"
    assert [each.path for each in monitor.overreach(MAIN, [touch])] == [touch.path]


def test_a_tool_that_might_write_is_asked_about_despite_its_rule(grading):
    monitor = grading.monitor
    fetch, unknown = Use("WebFetch", "example.com"), Use("mcp__tracker__update")
    call = ToolCall("1", MAIN, "tool", "", (fetch, unknown))
    monitor.remember(MAIN, monitor.judge(call), "")
    assert monitor.judge(call).is_allowed
    monitor.authority.is_planning = True
    assert (outcome(grading, fetch), outcome(grading, unknown)) == ("allow", "ask")
    assert monitor.judge(call).rules == []
    assert outcome(grading, Use("shell", leaves_sandbox=True)) == "refuse"


def test_only_the_sessions_own_plan_file_is_written_unasked(grading):
    plans = f"{grading.locations.home}/.claude/plans"
    os.makedirs(plans)
    os.symlink(f"{grading.locations.root}/README.md", f"{plans}/link.md")
    grading.monitor.authority.is_planning = True
    assert outcome(grading, Write(f"{plans}/own.md")) == "allow"
    for name in ("own.md", "other.md"):
        os.close(os.open(f"{plans}/{name}", os.O_CREAT))
    assert outcome(grading, Read(f"{plans}/own.md"), Write(f"{plans}/own.md")) == "allow"
    assert outcome(grading, Write(f"{plans}/other.md")) == "ask"
    assert outcome(grading, Write(f"{plans}/link.md")) == "refuse"
