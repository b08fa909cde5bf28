"""OpenCode, driven over ACP and held by a plugin."""
