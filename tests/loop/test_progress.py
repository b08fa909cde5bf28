import re
from pathlib import Path
from typing import get_args

import pytest

from sentinel_tui.journal.events import Metered, Stored
from sentinel_tui.policy.cycles import gist


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("=== 1 failed in 0.12s ===", "==== 1 failed in 11.5s ===="),
        ("Time: 120 ms", "Time: 1m 3s"),
        ("<A at 0x7f01> /tmp/pytest-1/a", "<A at 0x7fe2> /tmp/pytest-22/a"),
        ("2026-01-02T03:04:05 seed=12\nb", "b\n2026-01-03T04:00:00 seed=7"),
    ],
)
def test_noise_is_no_progress(one, other):
    assert gist(one) == gist(other)


@pytest.mark.parametrize(("one", "other"), [("3 failed", "2 failed"), ("FAILED test_a", "FAILED test_b")])
def test_another_failure_is_progress(one, other):
    assert gist(one) != gist(other)


def test_the_documented_schema_is_the_real_one():
    page = (Path(__file__).parents[2] / "docs/reference/loops.md").read_text()
    rows = re.findall(r"^\| `([A-Z]\w+)` \|([^|]*)\|", page, re.MULTILINE)
    documented = {name: set(re.findall(r"`(\w+)`", fields)) for name, fields in rows}
    assert documented == {kind.__name__: {*kind.__struct_fields__} - {"at"} for kind in (*get_args(Stored), Metered)}
