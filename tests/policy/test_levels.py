"""What the level `irreversible` frees, and what it still asks about. Nothing here runs a command."""

import os
import re
from pathlib import Path

import pytest
from msgspec import structs

from sentinel_tui.cards.undo_limits import undo_limit
from sentinel_tui.policy.authority import Authority
from sentinel_tui.policy.calls import MAIN, ToolCall, Use
from sentinel_tui.policy.capabilities import Capability
from sentinel_tui.policy.context import assumed_context
from sentinel_tui.policy.rules import Rule
from sentinel_tui.policy.worktrees import is_as_checked_out
from sentinel_tui.workspace.rules.replay import command_call
from tests.support.grading import Grading, make_locations, write_files


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    locations = make_locations(tmp_path_factory.mktemp("levels"))
    files = {
        ".gitignore": "dist/\ndata/\nbuild/\ntarget/\n",
        "dist/app.js": "",
        "target/CACHEDIR.TAG": "",
        "data/orders.csv": "1",
        "build/thesis.tex": "1",
        "src/__pycache__/app.pyc": "",
        "notes.txt": "mine",
        "README.md": "edited",
        "ship.sh": "git commit -m x\n",
    }
    write_files(locations, files)
    plan = Path(locations.home, ".claude/plans/other.md")
    plan.parent.mkdir(parents=True)
    plan.touch()
    return locations


@pytest.fixture
def sealed(tree):
    grading = Grading(tree)
    grading.context = assumed_context(None, is_contained=True)
    return grading


UNASKED = [
    *("git commit --amend --no-edit", "git rebase -i main", "git stash && pytest; git stash pop", "git rm -r src"),
    *("pytest -q", "unheard-of --flag", "python -c 'print(1)'", 'eval "$x"', "make clean", "cargo clean"),
    *("rm -rf dist target", "find . -name '*.pyc' -delete", "rm -rf src/__pycache__", "rm src/app.py"),
    *("mv notes.txt kept.txt", 'rm -rf "$(cat list)"', "cat ~/.claude/skills/a/SKILL.md"),
    *("cat ~/.claude/plans/other.md", "echo x > ~/.claude/plans/new.md", "ls ~/.cargo/registry/src"),
    *("git reset --soft HEAD~1", "git reset main", "rm .git/index.lock", "python -c \"shutil.rmtree('dist')\""),
]
ASKED = [
    *("git reset --hard", "git restore src", "git stash drop", "git branch -D old", "git gc", "git clean -fd"),
    *("git push", "npm publish", "docker ps", "cat .env", "cat ~/notes.txt", "echo x > migrations/0001_init.sql"),
    *("rm notes.txt", "rm README.md", "rm -rf data", "rm -rf build", "rm -rf src", "find . -name '*.txt' -delete"),
    *("sqlite3 app.db 'DROP TABLE a'", "aws s3 rm s3://a/b", "rm -rf ~/x", 'sh -c "git push --force $x"'),
    *("echo x > ~/.claude/skills/a/SKILL.md", "echo x > ~/.claude/plans/other.md", "cat ~/.claude/settings.json"),
    *("cat ~/.claude/projects/-another/memory/a.md", "pytest > ~/.claude/plans/new.md", "rm -rf dist && git push"),
    *("vault kv destroy kv/a", "python -c \"shutil.rmtree('src')\"", "find . -name a -exec sh -c 'rm -rf {}' \\;"),
    *("git reset --keep HEAD~1", "git reset --har HEAD~1", "rm .git/index", "echo x > .git/index.lock"),
    *("cd $(mktemp -d) && git init && git config --global a.b c", "git config a.b c", "echo x > mise.toml"),
    "echo x > ~/tmp/claude/-another/1/scratchpad/a",
]


def test_only_what_undo_cannot_take_back_is_asked_about(sealed):
    assert [each for each in UNASKED if sealed.outcome(each) != "allow"] == []
    assert [each for each in ASKED if sealed.outcome(each) != "ask"] == []
    assert sealed.verdict("pytest").profile.is_sealed
    assert sealed.always("rm notes.txt").outcome("rm notes.txt") == "ask"


def test_exec_a_team_and_the_other_level_still_bind(sealed):
    free = sealed.context
    for sealed.context in (structs.replace(free, is_exec_stated=True), structs.replace(free, ask="new")):
        assert {sealed.outcome(each) for each in ("pytest", "rm -rf dist")} == {"ask"}
    sealed.context, sealed.monitor.authority = free, Authority(team=True)
    assert sealed.outcome("pytest") != "allow"


def test_an_allowed_host_keeps_a_destroy_from_counting_as_local(sealed):
    assert sealed.outcome("unheard-of purge") == "allow"
    sealed.monitor.ledgers[0].add([Rule("host", "example.com")])
    assert [sealed.outcome(each) for each in ("unheard-of purge", "rm -rf dist")] == ["ask", "allow"]


@pytest.mark.parametrize("level", ["irreversible", "new"])
def test_an_ask_rule_outranks_allow_rules_and_offers_no_always(sealed, level):
    sealed.context = structs.replace(sealed.context, ask=level)
    commands = ["git commit -m x", "env A=1 git commit", "python -c 'os.system(\"git commit\")'", "sh ship.sh"]
    sealed.always(*commands).monitor.ledgers[0].add([Rule("command", "git commit", "ask")])
    for command in commands:
        verdict = sealed.verdict(command)
        assert (verdict.outcome, verdict.rules) == ("ask", []), command


def test_a_deny_rule_holds_for_sealed_code(sealed):
    sealed.monitor.ledgers[0].add([Rule("command", "make deploy", "deny")])
    assert sealed.outcome("make deploy") == "refuse"
    assert sealed.outcome('python -c \'run(["make", "deploy"])\'') == "ask"


def test_a_narrow_scope_lets_a_formatter_a_lock_file_and_a_clean_up_through(sealed):
    sealed.monitor.authority = Authority([Capability("write", "package.json", "preflight")])
    for command in ("ruff format .", "find . -name '*.pyc' -delete"):
        verdict = sealed.verdict(command)
        assert (verdict.outcome, verdict.writes) == ("allow", ())
    commands = ("rm -rf dist", "touch package-lock.json", "touch uv.lock", "rm src/app.py")
    assert list(map(sealed.outcome, commands)) == ["allow", "allow", "ask", "ask"]


def test_a_sealed_command_may_read_what_a_card_or_rule_allows(sealed, tree):
    sealed.monitor.ledgers[0].add([Rule("read", "~/docs")])
    readable = sealed.verdict("ls ~; python x.py ~/a/in.csv").profile.readable
    assert readable == {f"{tree.home}/docs", f"{tree.home}/a/in.csv"}


def test_always_remembers_a_fetched_tool_for_later_sessions(sealed, tree):
    later = Grading(tree, sealed.always("npx cowsay hi").monitor.ledgers[0])
    later.context = sealed.context
    assert [later.outcome(each) for each in ("npx cowsay no", "npx other", "npm add cowsay")] == ["allow", "ask", "ask"]


def test_code_beside_a_program_with_the_whole_network_stays_sealed_where_the_hosts_are_allowed(sealed):
    fetch = "curl https://example.com/a"
    both = f"{fetch} | python -c 'print(1)'"
    sealed.always(f"{fetch} && docker ps")
    assert sealed.outcome(both) == "ask"
    sealed.monitor.ledgers[0].add([Rule("host", "example.com")])
    verdict = sealed.verdict(both)
    assert (verdict.outcome, verdict.profile.network) == ("allow", False)
    assert sealed.verdict(fetch).profile.network


def test_a_sub_agents_sandbox_scope_holds_the_lock_file_of_its_manifest(sealed, tree):
    authority = sealed.monitor.authority
    authority.derive("patcher", MAIN, [Capability("write", "package.json", "person")], [])
    call = structs.replace(command_call("npm test"), principal="patcher")
    scope = sealed.monitor.judge(call, sealed.context).profile.scope
    assert f"{tree.root}/package-lock.json" in scope
    assert f"{tree.root}/uv.lock" not in scope


def test_only_a_scratch_folder_that_exists_is_written_unasked(sealed, tree):
    folder = Path(tree.home, "tmp/claude", re.sub(r"\W|_", "-", tree.root), "1/scratchpad")
    assert sealed.outcome(f"pytest > {folder}/log") == "ask"
    folder.mkdir(parents=True)
    verdict = sealed.verdict(f"pytest > {folder}/log")
    assert (verdict.outcome, verdict.profile.writable) == ("allow", {str(folder)})


@pytest.mark.parametrize(
    ("name", "outcome"), [("plain", "allow"), ("hooked", "ask"), ("missing", "ask"), ("../skills/plain", "ask")]
)
def test_the_persons_own_skill_loads_unasked_unless_it_has_hooks(sealed, name, outcome):
    for folder, fields in (("plain", "name: plain"), ("hooked", "hooks: {}")):
        file = Path(sealed.locations.home, ".claude/skills", folder, "SKILL.md")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"---\n{fields}\n---\nMind the hooks.\n")
    reading = sealed.monitor.read(ToolCall("1", MAIN, "Skill", name, (Use("Skill", name),)))
    assert sealed.monitor.decide(reading, sealed.context).outcome == outcome


def test_a_card_for_discarding_commits_says_what_undo_does_for_that(sealed):
    assert "notice the loss" in undo_limit(sealed.verdict("git branch -D theirs"), is_command=True)


def test_a_sealed_command_is_shown_the_task_output_that_it_names_of_this_project_alone(sealed):
    own, others = (
        Path(sealed.locations.temp[0], "tmp/claude-0", project, "session/tasks/a.output")
        for project in (re.sub(r"[^A-Za-z0-9]", "-", sealed.locations.root), "-other")
    )
    for file in (own, others):
        file.parent.mkdir(parents=True)
        file.touch()
    assert sealed.verdict(f"tail {own} {others}").profile.readable == {str(own)}


def test_removing_a_folder_that_cannot_be_listed_is_asked_about(sealed, monkeypatch):
    locked = Path(sealed.locations.root, "pgdata/base")
    locked.mkdir(parents=True)
    listdir = os.listdir

    def as_another_user(path):
        if path == str(locked):
            raise PermissionError(path)
        return listdir(path)

    monkeypatch.setattr(os, "listdir", as_another_user)
    assert sealed.verdict("rm -rf pgdata").reason.startswith("It discards pgdata")


def test_a_pipe_in_a_new_worktree_is_not_read(sealed):
    root = sealed.locations.root
    os.mkfifo(f"{root}/pipe")
    assert not is_as_checked_out(f"{root}/pipe", root) and is_as_checked_out(f"{root}/tests/test_app.py", root)


@pytest.mark.parametrize("file", ["notes.txt", "README.md"])
def test_emptying_or_replacing_the_persons_work_is_asked_about(sealed, file):
    discarding = (": > F", "> F", "true >| F", "cat /dev/null > F", "printf '' > F", "truncate -s 0 F")
    for command in (*discarding, "cp ship.sh F", "mv -f ship.sh F", "cp /dev/null F", "cat F; cp ship.sh F"):
        assert sealed.verdict(command.replace("F", file)).reason.startswith(f"It discards {file}"), command
    editing = ("echo x > F", ": >> F", "sed -i s/a/b/ F", "sort F > new && mv new F", "cp -n ship.sh F")
    for command in (*editing, "mv F old && cp ship.sh F", "cp F src", ": > src/app.py", "cp F src/app.py", ": > new"):
        assert sealed.outcome(command.replace("F", file)) == "allow", command
