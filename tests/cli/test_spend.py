import csv
import json
from contextlib import closing
from decimal import Decimal

import pytest

from sentinel_tui.journal.options import Options
from sentinel_tui.journal.store import Journal
from sentinel_tui.spend.reservations import Charge
from sentinel_tui.spend.store import Entry
from sentinel_tui.spend.usage import Usage
from tests.support.command import run_sentinel


@pytest.fixture
def spend(workspace):
    with closing(Journal(workspace.journal_file)) as journal:
        journal.begin("12e45678", workspace.root, Options())
        journal.touch("12e45678", "=cmd() \x1b[31m")
        for request, model, cost, output in [("a", "one", "9", 1), ("a", "one", "0.1", 7), ("b", "one", "0.2", 3)]:
            charge = Charge(Usage(10, output), Decimal(cost))
            journal.spend.charge("12e45678", Entry(request, "main", model, charge, "exact", is_equivalent=True))
        journal.spend.charge("12e45678", Entry("c", "main", "@two", Charge(Usage(5), None), "exact"))
    return lambda *words: run_sentinel(workspace.root, workspace.environment, "spend", *words).stdout


def test_a_request_counts_once_and_an_unknown_price_is_not_zero(spend):
    rows = [json.loads(line) for line in spend("--by", "model", "--json").splitlines()]
    found = [(row["model"], row["cost"], row["requests"], row["output"]) for row in rows]
    assert found == [("one", "0.3", 2, 10), ("@two", None, 1, 0)]


@pytest.mark.parametrize("by", ["day", "repository", "session", "model"])
def test_the_table_has_a_chart_and_labels_what_is_not_a_plain_bill(spend, by):
    shown = spend("--by", by, "--days", 1)
    assert all(part in shown for part in ("█", "$0.30* + unknown", "API equivalent"))
    assert "\x1b" not in shown


def test_cells_stay_text_in_a_spreadsheet(spend):
    (row,) = csv.DictReader(spend("--by", "session", "--csv").splitlines())
    assert (row["session"], row["title"], row["cost"]) == ("'12e45678", r"'=cmd() \x1b[31m", "unknown")


def test_nothing_spent_yet(repo, environment):
    assert run_sentinel(repo, environment, "spend").stdout == "No spend is recorded.\n"
