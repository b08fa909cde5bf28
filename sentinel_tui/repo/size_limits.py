"""The largest files that a snapshot stores, in bytes. Larger ones are saved by the tracer, or else read-only."""

MAX_STORED_FILE = 32 << 20
MAX_STORED_IGNORED_FILE = 1 << 20
MAX_WHOLE_FILE = 1 << 20
"""A larger file is stored in chunks. So is a smaller one of several chunks, once it has been seen to change."""
