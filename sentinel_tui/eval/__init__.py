"""The CapScope experiment: injected repair tasks, run through the real supervisor."""
