"""The way out of the sandbox's network, one connection at a time, and the way in to its servers."""
