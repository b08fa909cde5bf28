"""Runs a session whose agent has the terminal: `sentinel --native`."""
