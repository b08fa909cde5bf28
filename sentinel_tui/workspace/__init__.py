"""Where a working tree and its settings, ledgers and worktrees are."""
