"""What each role of an operand or a flag's value adds to a segment: paths, shape words, or doubt."""
