"""Runs one command."""
