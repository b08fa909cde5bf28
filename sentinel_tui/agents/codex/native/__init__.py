"""Codex in its own screen, which reaches the supervised server only by way of Sentinel."""
