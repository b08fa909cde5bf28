"""Reads the allow, ask and deny rules of other agents' settings files."""
