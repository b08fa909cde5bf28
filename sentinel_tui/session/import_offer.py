"""Offers, on a first run, to import the rules that a person already has in other agents."""

import asyncio

from sentinel_tui.cards.trust import DO_NOT_IMPORT, IMPORT, import_card
from sentinel_tui.errors import SessionError
from sentinel_tui.journal.bus import EventBus
from sentinel_tui.policy.ledger import LedgerError
from sentinel_tui.session.approver import Approver
from sentinel_tui.workspace.importing.plan import plan
from sentinel_tui.workspace.importing.sources import sources
from sentinel_tui.workspace.rules.editor import RuleEditor
from sentinel_tui.workspace.workspace import Workspace


async def offer_import(workspace: Workspace, approver: Approver, bus: EventBus) -> None:
    answered = workspace.state / "import-offered"
    if answered.exists():
        return
    try:
        found = [source for source in sources(workspace, only_user_wide=True) if source.rules]
        if not found:
            return
        editor = await asyncio.to_thread(RuleEditor, workspace, user=True)
        steps = await asyncio.to_thread(plan, editor, found)
        if rules := [rule for step in steps for rule in step.rules]:
            answer = await approver.ask(import_card(steps, editor.approvals.shown))
            if answer.value == IMPORT.value:
                await asyncio.to_thread(editor.store, rules, [each for step in steps for each in step.requirements])
                bus.notice("info", "Your rules were imported. `sentinel ledger` lists them.")
            elif answer.value != DO_NOT_IMPORT.value:
                return
        answered.touch()
    except (SessionError, LedgerError, OSError) as error:
        bus.notice("warning", f"Your rules for other agents could not be imported. {error}")
