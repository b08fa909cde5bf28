"""The largest files that a checkpoint stores, in bytes. The sandbox keeps larger ones read-only."""

MAX_STORED_FILE = 32 << 20
MAX_STORED_IGNORED_FILE = 1 << 20
