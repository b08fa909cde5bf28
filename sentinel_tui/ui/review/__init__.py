"""The review screen: every hunk with the step that made it."""
