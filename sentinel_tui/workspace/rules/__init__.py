"""Lists, edits and stores the rules of one working tree's ledgers."""
