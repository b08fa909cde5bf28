"""The conversation: events folded into entries, and entries drawn as rows."""
