"""Commands that the person types after `!`."""

from sentinel_tui.journal.events import Finished
from sentinel_tui.journal.options import Options
from sentinel_tui.session.session import Session
from tests.support.driver import Driver


async def test_a_command_runs_though_the_agent_could_not_start(workspace):
    async with Driver(Session(workspace, Options(agent="builtin", sandbox=False))) as driver:
        assert "not ready" in str(driver.session.lifecycle.fault)
        driver.session.run_own_command("echo hi")
        assert (await driver.until(Finished)).output.strip() == "hi"
