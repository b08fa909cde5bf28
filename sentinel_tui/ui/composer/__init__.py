"""The message box, and what helps to fill it."""
