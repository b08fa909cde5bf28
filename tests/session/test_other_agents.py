"""An agent of the user's own, which need neither ask nor report its usage."""

from decimal import Decimal

import pytest

from sentinel_tui.errors import SessionError
from sentinel_tui.journal.options import Options
from sentinel_tui.session.session import Session
from sentinel_tui.workspace.workspace import Workspace
from tests.support.driver import Driver
from tests.support.repo import write_files


@pytest.fixture
def workspace(repo, environment):
    found = Workspace.find(repo, environment)
    write_files(found.config, {"config.toml": '[agents.mine]\ncommand = ["true"]\ntitle = "Mine"\n'})
    return found


@pytest.mark.parametrize("limit", [{"budget": Decimal(2)}, {"token_limit": 5}, {"daily_budget": Decimal(2)}])
def test_a_budget_that_cannot_be_measured_is_refused(workspace, limit):
    with pytest.raises(SessionError, match="Mine does not report its usage"):
        Session(workspace, Options("mine", **limit))


async def test_no_default_budget_is_shown(workspace):
    session = Session(workspace, Options("mine"))
    assert session.budget_enforcer.limits == {}
    await session.close()


class Silent:
    def __init__(self, repo):
        self.repo = repo

    async def start(self):
        return ""

    async def prompt(self, text, notes=()):
        write_files(self.repo, {"migrations/0002.sql": "DROP TABLE users;"})

    async def complete(self, system, text):
        return ""

    async def close(self):
        pass


async def test_what_it_does_unasked_meets_the_after_check(workspace, repo, monkeypatch):
    session = Session(workspace, Options("mine", write=(".",)))
    monkeypatch.setattr(type(session.kind), "build", lambda *_: Silent(repo))
    async with Driver(session, ["undo"]) as driver:
        write_files(repo, {"migrations/mine.sql": "-- mine"})
        await driver.turn("go")
    assert [card.kind for card in driver.cards] == ["aftercheck"]
    assert not (repo / "migrations/0002.sql").exists()
    assert (repo / "migrations/mine.sql").exists()


@pytest.mark.parametrize("agent", ["mine", "gemini", "Codex"])
def test_a_team_needs_an_agent_with_sub_agents(workspace, agent):
    with pytest.raises(SessionError, match="For a team, choose one of: claude"):
        Session(workspace, Options(agent, team=True))
