"""Compares each screen with its text in snapshots/. REWRITE_SNAPSHOTS=1 writes that text instead."""

import os
import re
from pathlib import Path

import pytest

from tests.ui.tour import tour_demo, tour_loop

SNAPSHOTS = Path(__file__).with_name("snapshots")
MASKS = {
    r"\d{4}-\d\d-\d\d|\b[A-Z][a-z]{2} \d\d(?= \d\d:)": "<date>",
    r"(?<=sentinel/)[0-9a-f]{6}": "<id>",
    r"(?<=process )\d+": "<id>",
    r"(?<=^ tokens  )[\d,]+": "<tokens>",
    r"(?<=pace ) +\$.*": "<pace>",
    r"\b\d\d:\d\d(:\d\d)?\b": "<time>",
    r"just now|\b\d+(\.\d+)? ?(ms|s|m|min|seconds?|minutes?)\b( \d+s)?( ago)?": "<span>",
    r"\S*sentinel-demo-\S*": "<folder>",
    r"\b[0-9a-f]{7,32}\b": "<id>",
}


def masked(text):
    """A masked row loses its padding too, since that depends on the length of what was masked."""
    rows = []
    for row in text.splitlines():
        plain = row
        for pattern, mask in MASKS.items():
            plain = re.sub(pattern, mask, plain)
        rows.append(row if plain == row else re.sub(" {2,}", "  ", plain))
    return "\n".join(rows) + "\n"


@pytest.mark.linux("sandbox, which the top line names")
@pytest.mark.parametrize("size", [(80, 24), (120, 34)], ids=["80x24", "120x34"])
@pytest.mark.parametrize("tour", [tour_demo, tour_loop], ids=["demo", "loop"])
async def test_each_screen_looks_as_it_did(tour, size):
    seen = {}
    await tour("dark", size, lambda name, screen: seen.update({name: masked(screen.text)}))
    assert seen
    for name, text in seen.items():
        file = SNAPSHOTS / f"{name}-{size[0]}x{size[1]}.txt"
        if os.environ.get("REWRITE_SNAPSHOTS"):
            file.write_text(text)
        assert text == file.read_text(), f"{file.name} differs. If that is meant, run scripts/snapshots."
