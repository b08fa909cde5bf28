"""Undo of ignored files and databases, from a real session to the command line."""

import json
import sqlite3
from contextlib import closing

from sentinel_tui.agents.script import Reply
from sentinel_tui.journal.events import Finished, Noticed
from tests.support.command import run_sentinel
from tests.support.driver import bash
from tests.support.repo import write_files

SCRIPT = """\
import os, sqlite3
open("out/results.csv", "w").close()
os.rename("data/raw", "raw")
sqlite3.connect("db.sqlite3").executescript("drop table t; vacuum")
"""


async def test_what_a_script_did_to_ignored_files_is_shown_and_undone(repo, drive, environment):
    files = {"out/results.csv": "a week of results", "data/raw/a.csv": "raw data"}
    write_files(repo, {**files, ".gitignore": "out/\ndata/\n*.sqlite3\n", "tidy.py": SCRIPT})
    with closing(sqlite3.connect(repo / "db.sqlite3")) as connection:
        connection.executescript("create table t as select randomblob(2000000)")
    database = (repo / "db.sqlite3").read_bytes()

    script = [bash("python3 tidy.py"), Reply("Done.")]
    async with drive(*script, answers=["once"], sandbox=True, write=(".",)) as driver:
        await driver.turn("go")
    assert [event.ok for event in driver.of(Finished)] == [True]
    assert [event.text for event in driver.of(Noticed) if "checkpoint" in event.text or "undo" in event.text] == []

    def checkpoint(*arguments):
        ran = run_sentinel(repo, environment, "checkpoint", *arguments)
        assert ran.returncode == 0, ran.stderr
        return ran.stdout

    shown = checkpoint("show", "--turn", "1")
    assert f"SQLite database: {len(database):,} bytes, then 4,096 bytes" in shown
    assert "a week" not in shown
    undone = json.loads(checkpoint("undo", "--turn", "1", "--json"))
    assert undone["conflicts"] == undone["lasting"] == []
    assert {name: (repo / name).read_text() for name in files} == files
    assert (repo / "db.sqlite3").read_bytes() == database
    assert not (repo / "raw").exists()
