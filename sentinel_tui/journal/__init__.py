"""Events, the SQLite file that stores them, and their redaction."""
