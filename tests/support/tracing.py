"""Stands in for a machine on which writes cannot be traced."""


def turn_off_tracing(monkeypatch):
    monkeypatch.setattr("sentinel_tui.sandbox.tracer.client._why_impossible", lambda: "a test turned that off")
