"""Runs an allowed call, inside the sandbox."""
