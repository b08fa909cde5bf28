"""Costs and limits, in words, bars and tables."""
