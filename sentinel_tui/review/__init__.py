"""Reviewing the changes that agents made."""
