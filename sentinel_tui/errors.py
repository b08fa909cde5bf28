"""Faults that end in a plain message."""


class SessionError(Exception):
    """The message names the cause and the next step."""

    exit_code = 1


class UsageError(SessionError):
    exit_code = 2
