"""Landing a worktree from the app."""
