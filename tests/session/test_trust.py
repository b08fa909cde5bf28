"""Trust in a repository's agent set-up, and its rules, in real sessions. Only the model is scripted."""

import asyncio
import json

import pytest

from sentinel_tui.agents.script import Call, Reply
from sentinel_tui.journal.events import Asked, Noticed
from sentinel_tui.journal.options import Options
from sentinel_tui.policy.ledger import Ledger
from sentinel_tui.session.session import Session
from tests.support.command import run_sentinel
from tests.support.driver import Driver, bash
from tests.support.model_server import replies
from tests.support.repo import git, write_files

SKILL = ".claude/skills/tidy/SKILL.md"
SCRIPT = ".claude/skills/tidy/run.sh"
FILES = {SKILL: "---\ndescription: Tidies up\n---\nRun run.sh.\n", SCRIPT: "echo one\n"}


def notices(driver):
    return "\n".join(event.text for event in driver.of(Noticed))


async def test_trust_is_asked_once_and_a_changed_script_asks_again_with_the_diff(drive, repo):
    write_files(repo, FILES)
    async with drive(Reply("One."), Reply("Two."), Reply("Three."), answers=["trust", "reject"]) as driver:
        await driver.turn("Go.")
        trusted, first_agent = driver.session.trust.loaded, driver.session.lifecycle.agent
        assert len(driver.cards) == 1 and "tidy: Tidies up" in driver.cards[0].subject
        write_files(repo, {SCRIPT: "echo two\n"})
        assert trusted.path(SCRIPT).read_text() == "echo one\n"
        await driver.turn("Go.")
        await driver.turn("Go.")
        assert driver.session.trust.loaded.snapshot is None and driver.session.lifecycle.agent is not first_agent
    _, changed = driver.cards
    assert "has changed" in changed.title
    assert ["-echo one\n+echo two" in detail.text for detail in changed.details] == [True]
    assert "Left out, since it is not trusted: 1 skill" in notices(driver)


async def test_unattended_it_is_left_out_and_said(workspace, repo):
    write_files(repo, FILES)
    async with Driver(Session(workspace, Options(agent="builtin"), script=replies(), attended=False)) as driver:
        assert driver.session.trust.loaded.snapshot is None
    assert not driver.cards and "`sentinel trust`" in notices(driver)


async def test_closing_withdraws_the_card_and_declining_lasts(drive, repo):
    write_files(repo, FILES)
    waiting = drive()
    starting = asyncio.create_task(waiting.session.start())
    await waiting.until(Asked)
    await waiting.session.close()
    await starting
    async with drive(answers=["decline"]) as declining, drive() as later:
        assert (len(declining.cards), len(later.cards)) == (1, 0)


async def test_denied_files_are_kept_from_tools_and_from_code(drive, repo):
    rules = {"deny": ["Read(./private/**)", "Read(*.sqlite)", "Read(node_modules/**)"], "ask": ["Read(./notes.txt)"]}
    hidden = {"private/plan.txt": "PRIVATE", "deep/er/users.sqlite": "PRIVATE", "notes.txt": "PRIVATE notes"}
    script = "cat private/plan.txt deep/er/*.sqlite notes.txt; cat node_modules/a.js"
    write_files(repo, hidden | {"peek.sh": script, ".claude/settings.json": json.dumps({"permissions": rules})})
    git(repo, "config", "user.name", "A Person")
    git(repo, "config", "user.email", "a@example.com")
    git(repo, "add", ".")
    git(repo, "commit", "-m", "Add files")
    write_files(repo, {"node_modules/a.js": "a package", ".gitignore": "node_modules\n"})
    read = Reply(calls=(Call("read", {"path": "private/plan.txt"}),))
    commit = bash("git diff && git add -A && git commit -qm Ignore && grep -rs PRIV . --exclude-dir=.git")
    steps = (read, bash("sh peek.sh"), commit, Reply("Done."), bash("cat notes.txt"), read, Reply("Done."))
    heard, model = [], replies(*steps)

    def listen(request):
        heard.append(repr(request))
        return model(request)

    async with drive(script=listen, write=(".",), ask="irreversible", answers=["once"]) as driver:
        if not driver.session.commands.sandbox.is_tracing:
            pytest.skip("Writes are not traced here")
        await driver.turn("Go.")
        assert "PRIVATE" not in heard[-1] and "a package" in heard[-1] and not driver.cards
        assert "A deny rule in .claude/settings.json forbids" in heard[-1]
        assert git(repo, "show", "--name-only", "--format=").split() == [".gitignore"]
        (repo / ".claude/settings.json").unlink()
        await driver.turn("Go.")
    assert [card.subject for card in driver.cards] == ["cat notes.txt"]
    assert heard[-1].count("PRIVATE") == heard[-1].count("PRIVATE notes") == 1


async def test_a_first_run_offers_to_import_once(drive, workspace):
    write_files(workspace.home, {".claude/settings.json": json.dumps({"permissions": {"deny": ["Bash(git push:*)"]}})})
    for expected in (["deny   commands that start with git push"], []):
        driver = drive(answers=["import"])
        driver.session.trust.offers_import = True
        async with driver:
            assert [card.subject for card in driver.cards] == expected
    assert [rule.target for rule in Ledger(workspace.user_ledger_file).contents().denied] == ["git push"]


def test_grade_follows_the_allow_rules_once_they_are_trusted(repo, environment):
    write_files(repo, {".claude/settings.json": json.dumps({"permissions": {"allow": ["Bash(cargo test:*)"]}})})

    def verdict(agent):
        return run_sentinel(repo, environment, "grade", "cargo test", "--agent", agent).stdout.partition(" ")[0]

    assert verdict("claude") == "ask"
    run_sentinel(repo, environment, "trust", "--yes")
    assert (verdict("claude"), verdict("codex")) == ("allow", "ask")
