import sqlite3
from decimal import Decimal

import pytest

from sentinel_tui.agents.script import Call, Reply
from sentinel_tui.errors import SessionError
from sentinel_tui.journal.events import Answered, Asked, Decided, Finished, Noticed, TurnEnded
from sentinel_tui.journal.options import Options
from sentinel_tui.journal.store import Journal
from sentinel_tui.session.session import Session
from sentinel_tui.spend.usage import Usage
from sentinel_tui.workspace.workspace import Workspace
from tests.support.driver import Driver, bash, write
from tests.support.model_server import replies
from tests.support.repo import git


async def test_a_decision_is_in_the_journal_before_its_command_runs(drive, workspace, repo):
    (repo / "count.py").write_text(
        f"import sqlite3\nprint(sqlite3.connect({str(workspace.journal_file)!r})"
        ".execute(\"select count(*) from events where type = 'Decided'\").fetchone())"
    )
    async with drive(bash("python count.py"), answers=["once"], sandbox=False) as driver:
        await driver.turn("go")
    assert driver.of(Finished)[0].output.strip() == "(1,)"


async def test_a_call_that_cannot_be_journalled_does_not_run(drive, workspace, repo):
    async with drive(write("new.txt")) as driver:
        with sqlite3.connect(workspace.journal_file) as database:
            database.execute("CREATE TRIGGER full BEFORE INSERT ON events BEGIN SELECT raise(FAIL, 'disk full'); END")
        await driver.turn("go")
    assert not (repo / "new.txt").exists()
    assert "disk full" in driver.of(Decided)[0].reason


async def test_a_link_changed_while_the_card_is_open_is_asked_about_again(drive, repo, tmp_path):
    (repo / "target").symlink_to(repo / "migrations/0001_init.sql")
    async with drive(bash("echo x > target")) as driver:
        driver.session.send("go")
        first = await driver.until(Asked)
        (repo / "target").unlink()
        (repo / "target").symlink_to(tmp_path / "outside.txt")
        driver.answers.append("reject")
        driver.session.answer(first.card.id, "once")
        await driver.session.idle()
    assert "outside the repository" in driver.cards[1].why[0]
    assert not (tmp_path / "outside.txt").exists()


async def test_an_answer_that_the_card_does_not_offer_is_ignored(drive, repo):
    async with drive(bash("rm -rf src"), answers=["always"]) as driver:
        driver.session.send("go")
        await driver.until(Asked)
        driver.session.interrupt()
        await driver.session.idle()
    assert [answered.value for answered in driver.of(Answered)] == ["withdrawn"]
    assert driver.of(TurnEnded)[0].ending == "interrupted"
    assert (repo / "src/app.py").exists()


async def test_a_sub_agent_writes_only_where_its_grant_says(drive, repo):
    spawn = Call("subagent", {"role": "patcher", "task": "fix", "grant": {"write": ["src"]}})
    async with drive(Reply(calls=(spawn,)), write("src/a.py"), write("tests/b.py"), answers=["reject"]) as driver:
        await driver.turn("Change src and tests")
    assert (repo / "src/a.py").exists()
    assert not (repo / "tests/b.py").exists()


async def test_spend_and_a_raised_limit_survive_a_restart(drive):
    options = {"price": (Decimal(1), Decimal(100)), "budget": Decimal("0.2")}
    costly = bash("ls", usage=Usage(input=10, output=1500))
    async with drive(costly, answers=["raise"], **options) as driver:
        await driver.turn("go")
        before = driver.session.meter()
    async with drive(resume="") as driver:
        assert (driver.session.meter().cost, driver.session.meter().usage) == (before.cost, before.usage)
        assert driver.session.meter().dollar_limit == Decimal("0.4")
        assert driver.session.turn == 1


async def test_a_dollar_budget_does_not_start_on_an_unknown_price(drive):
    async with drive(write("new.txt"), budget=Decimal(5), model="nobody-knows") as driver:
        await driver.turn("go")
    assert "price of nobody-knows is unknown" in driver.of(Noticed)[0].text
    assert not driver.of(Decided)


async def test_a_model_that_repeats_itself_is_stopped(workspace):
    session = Session(workspace, Options(), script=lambda request: bash("ls"))
    async with Driver(session) as driver:
        await driver.turn("go")
    assert len(driver.of(Decided)) == 6, [each.output for each in driver.of(Finished)]
    assert "repeating calls" in driver.of(Noticed)[-1].text


async def test_keys_stay_out_of_the_journal_and_of_commands(repo, environment):
    secret, token = "hunter2-0123456789", "ghp_" + "a1" * 18
    workspace = Workspace.find(repo, environment | {"OPENAI_API_KEY": secret})
    (repo / "notes.txt").write_text(f"first\n{token}\n")
    session = Session(workspace, Options(), script=replies(bash("cat notes.txt; env")))
    async with Driver(session, ["once"]) as driver:
        await driver.turn(f"my key is {secret}")
    assert token in driver.of(Finished)[0].output
    assert secret not in driver.of(Finished)[0].output
    stored = b"".join(path.read_bytes() for path in workspace.state.glob("journal.*"))
    assert b"my key is [secret]" in stored
    assert secret.encode() not in stored
    assert token.encode() not in stored


async def test_a_session_opens_in_one_terminal_at_a_time(drive):
    async with drive() as driver:
        await driver.turn("hello")
        with pytest.raises(SessionError, match="open in another terminal"):
            drive(resume=driver.session.id[:4])


def test_a_newer_or_damaged_journal_is_refused_and_left_alone(workspace):
    with sqlite3.connect(workspace.journal_file) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(SessionError, match="newer Sentinel"):
        Journal(workspace.journal_file)
    workspace.journal_file.write_bytes(b"not a database" * 100)
    with pytest.raises(SessionError, match="Move it aside"):
        Journal(workspace.journal_file)
    assert workspace.journal_file.read_bytes() == b"not a database" * 100


def test_worktrees_share_a_ledger_but_a_copied_pointer_does_not(repo, environment, tmp_path):
    git(repo, "worktree", "add", "-q", str(tmp_path / "second"))
    (tmp_path / "stranger").mkdir()
    (tmp_path / "stranger/.git").write_text((tmp_path / "second/.git").read_text())
    main, second, stranger = (Workspace.find(tmp_path / name, environment) for name in ("repo", "second", "stranger"))
    assert main.ledger_file == second.ledger_file != stranger.ledger_file
    assert main.history_folder != second.history_folder
