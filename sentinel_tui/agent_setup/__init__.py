"""A repository's own set-up for agents: finding it, and keeping the copy that a person trusted."""
