"""Errors that are shown as a plain message, with no traceback."""


class SessionError(Exception):
    """The message names the cause and the next step."""

    exit_code = 1


class UsageError(SessionError):
    """The command line was wrong."""

    exit_code = 2
