"""The ledgers and the monitor of one working tree."""
