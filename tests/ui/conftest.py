import pytest

from sentinel_tui.ui.cards import answering


@pytest.fixture(autouse=True)
def quick_to_arm(monkeypatch):
    monkeypatch.setattr(answering, "QUIET_SECONDS", 0.05)
