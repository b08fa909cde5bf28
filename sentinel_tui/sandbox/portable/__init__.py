"""The back end that is built on @anthropic-ai/sandbox-runtime, for macOS and Linux."""
