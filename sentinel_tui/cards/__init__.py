"""Builds the cards that put a verdict to a person."""
