"""What a loop keeps of long output and of many questions."""

from decimal import Decimal

from sentinel_tui.journal.events import Checked, Parked
from sentinel_tui.journal.options import Options
from sentinel_tui.loop.runner import Loop
from sentinel_tui.session import inbox
from sentinel_tui.session.session import Session
from tests.support.driver import bash
from tests.support.model_server import replies


async def test_the_check_s_output_and_the_inbox_are_bounded(workspace, monkeypatch):
    monkeypatch.setattr(inbox, "MAX_WAITING", 2)
    options = Options(
        loop=True, until="seq -f line%g 5000; false", turn_limit=1, write=("src",), price=(Decimal(1),) * 2
    )
    script = replies(*(bash(f"make target{letter}") for letter in "abc"))
    session, events = Session(workspace, options, script=script, attended=False), []
    session.subscribe(events.append)
    await Loop(session, "Go").run()
    output = next(each.output for each in events if isinstance(each, Checked))
    assert output.endswith("5000\n[exit code 1]") and 7900 < len(output) < 8100
    assert output.startswith("line")
    assert sum(isinstance(each, Parked) for each in events) == 2
