"""Claude Code, driven through its SDK. Only `connection` and `options` import the SDK."""
