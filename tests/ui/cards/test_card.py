import pytest

from sentinel_tui.agents.script import Call, Reply
from sentinel_tui.journal.events import Decided
from sentinel_tui.policy.calls import MAIN, Exec, ToolCall
from sentinel_tui.ui.cards import answering
from sentinel_tui.workspace.rules.editor import RuleEditor, prefix_rule
from tests.ui.cards.test_answering import MAKE, answers
from tests.ui.screen import Replies, bash, running


async def edit(screen, text):
    await screen.answer("e")
    await screen.until(lambda: screen.view.composer.text == MAKE)
    screen.view.composer.take()
    await screen.send(text)


async def click(screen, words, **more):
    y, row = next((y, row) for y, row in enumerate(screen.text.splitlines()) if words in row)
    await screen.pilot.click(offset=(row.index(words) + 1, y), **more)


async def test_the_edited_text_is_what_runs_and_is_journalled_and_told(workspace):
    script = Replies(bash(MAKE))
    async with running(workspace, script, prompt="go") as screen:
        await edit(screen, "touch other")
        await screen.see("Done.")
        decided = [(each.summary, each.allowed) for each in screen.view.session.past() if isinstance(each, Decided)]
    assert decided == [(MAKE, False), ("touch other", True)]
    assert (workspace.root / "other").exists()
    assert not (workspace.root / "made").exists()
    assert "This result is for theirs:\ntouch other" in script.heard[-1]


@pytest.mark.parametrize("text", ["touch other", "echo x > {state}/other"])
async def test_an_edit_gets_past_no_refusal(workspace, text):
    RuleEditor(workspace).store([prefix_rule("touch")])
    text = text.format(state=workspace.state)
    script = Replies(bash(MAKE))
    async with running(workspace, script, prompt="go") as screen:
        await edit(screen, text)
        await screen.see("Done.")
    assert not [*workspace.root.rglob("other"), *workspace.root.rglob("made"), *workspace.state.glob("other")]
    assert text in script.heard[-1]


async def test_an_agent_that_runs_its_own_text_is_told_to_run_the_edit(workspace):
    async with running(workspace, Replies(), prompt="go") as screen:
        await screen.see("Done.")
        await screen.settled()
        host = screen.view.session.host
        asking = screen.app.run_worker(host.authorize(ToolCall("id", MAIN, "bash", MAKE, (Exec(MAKE),))))
        await edit(screen, "touch other")
        decision = await asking.wait()
    assert not decision.allowed
    assert decision.reason.endswith("Run exactly this instead:\ntouch other")


async def test_escape_drops_an_edit_and_a_word_starts_none(workspace, monkeypatch):
    async with running(workspace, Replies(bash(MAKE)), prompt="go") as screen:
        await screen.answer("e")
        await screen.see("Esc goes back")
        await screen.press("escape")
        await screen.armed()
        monkeypatch.setattr(answering, "GRACE_SECONDS", 600)
        await screen.press(*"exp")
        assert (screen.view.composer.text, answers(screen)) == ("exp", [])


async def test_one_key_revokes_the_rule_just_added(workspace):
    commit = bash("git commit --allow-empty -m x")
    async with running(workspace, Replies(commit, Reply("First."), commit), prompt="go") as screen:
        await screen.see("remembers git commit, with or without paths")
        await screen.answer("a")
        await screen.see("First.")
        await screen.press("f8")
        await screen.see("Revoked: git commit")
        await screen.send("again")
        await screen.see("Run this command?")


async def test_the_transcript_words_a_rule_as_its_card_did(workspace):
    commit = bash("git commit --allow-empty -m x")
    async with running(workspace, Replies(commit, commit), size=(100, 40), prompt="go") as screen:
        await screen.answer("a")
        await screen.see("Done.")
        assert "remembered: git commit, with or without paths" in screen.text
        await screen.press("ctrl+o")
        await screen.see("The ledger allows git commit, with or without paths.")


async def test_only_a_left_click_on_an_armed_choice_answers(workspace, monkeypatch):
    monkeypatch.setattr(answering, "QUIET_SECONDS", 600)
    async with running(workspace, Replies(bash(MAKE)), prompt="go") as screen:
        await screen.see(" y  once")
        await click(screen, " y  once")
        monkeypatch.setattr(answering, "QUIET_SECONDS", 0.05)
        await click(screen, "kind")
        await screen.armed()
        await click(screen, " y  once", button=3)
        await screen.armed()
        assert answers(screen) == []
        await click(screen, " n  reject")
        await screen.see("Done.")
        assert answers(screen) == ["reject"]


async def test_destroying_has_no_always(workspace):
    async with running(workspace, Replies(bash("git reset --hard")), prompt="go") as screen:
        await screen.armed()
        assert [choice.key for choice in screen.view.answering.card.choices] == ["y", "n", "r", "e"]


async def test_the_queue_names_what_waits(workspace):
    team = Reply(calls=tuple(Call("subagent", {"role": role, "task": "t", "grant": {}}) for role in ("one", "two")))
    async with running(workspace, Replies(team, bash(MAKE), bash(MAKE)), prompt="go") as screen:
        await screen.see(f"waiting 2: can't be read ahead · {MAKE}")
