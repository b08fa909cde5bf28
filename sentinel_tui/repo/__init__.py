"""Facts about the working tree that every part needs, each stated once."""
