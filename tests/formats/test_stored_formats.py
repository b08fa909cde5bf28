"""The files in `1/` are format 1. Every later Sentinel must open them, so never write them again.

They come from one round with a scripted model, in a tree whose path is stored as /project.
"""

import os
import shutil
import sqlite3
import subprocess
from contextlib import closing
from decimal import Decimal
from pathlib import Path

import pytest

from sentinel_tui.agents.script import Call, Reply
from sentinel_tui.checkpoints.records import HistoryError
from sentinel_tui.checkpoints.store import HistoryStore
from sentinel_tui.errors import SessionError
from sentinel_tui.journal.store import Journal
from sentinel_tui.policy.ledger import Ledger
from sentinel_tui.workspace.config import load_config
from sentinel_tui.workspace.workspace import Workspace
from tests.support.command import run_sentinel
from tests.support.model_server import ModelServer, replies
from tests.support.repo import make_repo

FIXTURES = Path(__file__).with_name("1")
SESSION = "d6f696f3"


def change_journal(workspace, statement, *values):
    with closing(sqlite3.connect(workspace.journal_file, isolation_level=None)) as database:
        database.execute(statement, values)


@pytest.fixture
def stored(tmp_path, environment):
    workspace = Workspace.find(make_repo(tmp_path / "project", {"app.py": "answer = 1\n"}), environment)
    (workspace.root / "app.py").write_text("answer = 2\n")
    workspace.ledger_file.parent.mkdir()
    workspace.history_folder.mkdir(parents=True)
    shutil.copy(FIXTURES / "ledger.toml", workspace.ledger_file)
    shutil.copy(FIXTURES / "config.toml", workspace.config)
    shutil.copy(FIXTURES / "journal.sqlite3", workspace.journal_file)
    subprocess.run(["tar", "-xmf", FIXTURES / "history.tar", "-C", workspace.history_folder], check=True)
    change_journal(workspace, "UPDATE sessions SET root = ?", os.fsencode(workspace.root))
    return workspace


def test_the_ledger_and_the_config_open_whole(stored):
    rules = [(rule.action, rule.target) for rule in Ledger(stored.ledger_file).contents().rules]
    assert rules == [("allow", "cargo build <text>"), ("deny", "git push")]
    config = load_config(stored)
    assert (config.theme, config.agent, config.model) == ("light", "builtin", "local")
    assert (config.budget.dollars, config.budget.amount("daily_time")) == (Decimal("2.5"), 5400)
    assert (config.gates, config.agents["mine"].command) == ({"a Terraform file": ["*.tf"]}, ["my-agent", "--acp"])


def test_the_journal_opens_whole(stored):
    with closing(Journal(stored.journal_file)) as journal:
        assert journal.find(stored.root, "").title.startswith("Raise the answer")
        assert len(journal.events(SESSION)) == 21
        assert b"Changed it." in journal.conversation(SESSION)


def test_the_history_opens_whole_and_undoes(stored):
    steps = [commit.checkpoint.id for commit in HistoryStore(stored.history_folder).newest_first()]
    assert steps == ["101c8791dfe0", "b03a5d6cdfd4"]
    ran = run_sentinel(stored.root, stored.environment, "checkpoint", "undo", "--session", SESSION, "--yes")
    assert (stored.root / "app.py").read_text() == "answer = 1\n", ran.stderr


def test_the_loop_resumes(stored):
    with ModelServer() as server:
        server.script = replies(Reply(calls=(Call("bash", {"command": "touch done"}),)), "Done.")
        words = ["run", "--resume", SESSION, "--rounds", "2", "--base-url", server.openai_url]
        ran = run_sentinel(stored.root, stored.environment, *words)
        assert ran.returncode == 0, ran.stdout + ran.stderr
        assert any("Raise the answer" in message.text for message in server.requests[-1].request.messages)
    assert "Round 2" in ran.stdout


def test_a_newer_format_of_each_is_refused(stored):
    for file in (stored.ledger_file, stored.config / "config.toml"):
        file.write_text(file.read_text().replace("version = 1", "version = 99"))
    change_journal(stored, "PRAGMA user_version = 99")
    (stored.history_folder / "format").write_text("99\n")
    contents = Ledger(stored.ledger_file).contents()
    assert "not 99; upgrade Sentinel" in contents.problem
    assert not contents.allowed
    with pytest.raises(SessionError, match=r"not 99; upgrade Sentinel"):
        load_config(stored)
    with pytest.raises(SessionError, match=r"newer Sentinel \(format 99\)"):
        Journal(stored.journal_file)
    with pytest.raises(HistoryError, match="format 99, from a newer Sentinel"):
        HistoryStore(stored.history_folder).exists()


def test_a_version_in_quotes_is_not_taken_for_a_newer_one(stored):
    (stored.config / "config.toml").write_text('version = "1"\n')
    with pytest.raises(SessionError, match="without quotes"):
        load_config(stored)
