"""What a command's redirections read and write."""

from sentinel_tui.shell.expansion import Expander
from sentinel_tui.shell.files import Files
from sentinel_tui.shell.reading import Touch
from sentinel_tui.shell.syntax import Redirect, Text, Unreadable
from sentinel_tui.shell.values import UNKNOWN, Unknown, Value


def read_redirections(
    redirects: list[Redirect], expander: Expander, cwd: str, files: Files, stdin: Value | None
) -> tuple[list[Touch], Value | None]:
    """The paths that they touch, and what the command is then fed."""
    touches: list[Touch] = []
    for redirect in redirects:
        operator = redirect.operator
        feeds = redirect.descriptor.lstrip("0") == "" and (operator[0] == "<" or bool(redirect.descriptor))
        if operator.startswith("<<"):
            body = expander.one(redirect.target)
            stdin = body if feeds else stdin
            continue
        for target in expander.words([redirect.target]):
            if isinstance(target, Unknown):
                if operator != "<" or target.found_in != cwd:
                    raise Unreadable("a redirection's file is only known at run time")
                touches += target.found
            elif not (operator in (">&", "<&") and (target.rstrip("-").isdigit() or target == "-")):
                if operator[0] == "<":
                    touches += files.touches(target, cwd, "read")
                if operator != "<":
                    touches += files.touches(target, cwd, "write")
            stdin = (None if target == "/dev/null" else UNKNOWN) if feeds else stdin
    for touch in touches:
        if touch.access == "write":
            files.note(touch)
    return touches, stdin


def keeps_output(redirects: list[Redirect]) -> bool:
    """Whether a pipe or a substitution still gets the program's standard output, and nothing else."""
    silenced = [Text("/dev/null", False)]
    return all(
        each.operator.startswith("<<") or each.operator == "<" or (each.descriptor == "2" and each.target == silenced)
        for each in redirects
    )
