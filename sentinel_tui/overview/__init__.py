"""Where every session and loop of a repository stands, whichever process runs it."""
