"""Sentinel's own coding agent: a small loop around a model, whose every action waits for the monitor."""
