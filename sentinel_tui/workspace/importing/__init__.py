"""Brings over the rules that a person already has in other agents."""
