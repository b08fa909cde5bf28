"""The blast radius of a change to a gated file: pure functions from its text to short findings."""
