from sentinel_tui.spend.plan import PlanWindow
from tests.ui.screen import Replies, bash, running


async def test_spend_is_shown_by_each_group(workspace):
    async with running(workspace, Replies(bash("ls")), prompt="[red]look around") as screen:
        await screen.see("ready")
        screen.view.session.budget_enforcer.note_plan_windows([PlanWindow("[b]5-hour", 0.42)])
        await screen.see("[b]5-hour 42%")
        await screen.send("/spend")
        await screen.see("Your plan")
        await screen.see("[b]5-hour 42%")
        await screen.see("requests")
        await screen.press("right", "right")
        await screen.see("[red]look")
        await screen.press("right")
        await screen.see("model  ")
        await screen.press("escape")
        await screen.see("What should the agent do?")
