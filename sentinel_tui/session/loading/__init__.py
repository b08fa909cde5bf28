"""Puts the repository's set-up to work in a session: its instructions, commands, hooks and MCP servers."""
