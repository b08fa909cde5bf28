from sentinel_tui.policy.ledger import Ledger
from sentinel_tui.policy.rules import Rule
from tests.ui.screen import Replies, bash, running


async def test_rules_are_listed_searched_revoked_and_refreshed(workspace):
    ledger, kept = Ledger(workspace.ledger_file), Rule("exact", "echo [red]\x1b[2J")
    ledger.add([Rule("shape", "make test"), kept])
    async with running(workspace, Replies()) as screen:
        await screen.send("/ledger")
        await screen.see(r"echo [red]\x1b[2J")
        await screen.press(*"make", "enter", "ctrl+x", "escape", "enter")
        await screen.see("1 of 2 rules")
        await screen.press("ctrl+x", "enter")
        await screen.see("No rule matches")
        assert ledger.contents().rules == (kept,)
        ledger.add([Rule("command", "make deploy", "deny")])
        await screen.see("start with make deploy")
        workspace.ledger_file.write_text("[[allow")
        await screen.see("grants")
        await screen.press("escape")
        await screen.see("What should the agent do?")
        await screen.press("ctrl+l")
        await screen.see("Type to search")


async def test_a_padded_command_cannot_push_its_grade_out_of_sight(workspace):
    async with running(workspace, Replies(bash("ls" + "\n" * 40 + "rm -rf src")), prompt="go") as screen:
        await screen.see("41 lines")
        assert "deletes or overwrites" in screen.text and "more below" in screen.text
        await screen.press(*["pagedown"] * 8)
        assert "rm -rf src" in screen.view.card.body.visible_text()


async def test_every_rule_of_a_long_ledger_is_listed_in_plain_words(workspace):
    Ledger(workspace.ledger_file).add([Rule("shape", f"tool{number} <path>") for number in range(600)])
    async with running(workspace, Replies()) as screen:
        await screen.press("ctrl+l")
        await screen.see("─ 600 rules")
        screen.app.screen.action_move(600)
        await screen.see("▸ allow  repository  tool0, with or without paths")
        assert "<path>" not in screen.text
