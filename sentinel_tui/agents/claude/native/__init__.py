"""Claude Code in its own screen."""
