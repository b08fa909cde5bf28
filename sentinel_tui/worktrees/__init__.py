"""The worktrees that Sentinel makes for sessions: making, listing, merging and removing them."""
