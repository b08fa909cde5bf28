"""What a command's redirections read and write."""

import re

from msgspec import structs

from sentinel_tui.shell.expansion import Expander
from sentinel_tui.shell.files import Files
from sentinel_tui.shell.syntax import Redirect, Unreadable
from sentinel_tui.shell.types import Touch
from sentinel_tui.shell.values import UNKNOWN, Unknown, Value

_INPUTS = ("<", "<<", "<<-", "<<<")
_REPLACING = (">", ">|", "&>", ">&")


def read_redirections(
    redirects: list[Redirect], expander: Expander, cwd: str, files: Files, stdin: Value | None, *, is_silent: bool
) -> tuple[list[Touch], Value | None]:
    """The paths that they touch, and what the command is then fed. With `is_silent`, it prints nothing."""
    touches: list[Touch] = []
    for redirect in redirects:
        operator = redirect.operator
        feeds = redirect.descriptor.lstrip("0") == "" and (operator[0] == "<" or bool(redirect.descriptor))
        if operator.startswith("<<"):
            body = expander.one(redirect.target)
            if feeds:
                stdin = body
            continue
        for target in expander.words([redirect.target]):
            _keep_outputs_apart(redirect, target)
            if isinstance(target, Unknown):
                if operator != "<" or target.found_in != cwd:
                    raise Unreadable("a redirection's file is only known at run time")
                touches += target.found
            elif not (operator in (">&", "<&") and re.fullmatch("[0-9]+-?|-", target)):
                if operator[0] == "<":
                    touches += files.touches(target, cwd, "read")
                if is_silent and operator in _REPLACING:
                    touches += [structs.replace(each, empties=True) for each in files.touches(target, cwd, "write")]
                elif operator != "<":
                    touches += files.touches(target, cwd, "write")
            if feeds:
                stdin = UNKNOWN
                if target == "/dev/null":
                    stdin = None
    for touch in touches:
        if touch.access == "write":
            files.note(touch)
    return touches, stdin


def prints_nothing(words: list[Value]) -> bool:
    """Whether the command prints at most a line break, as those do that are used to empty a file."""
    if not words or words[0] in (":", "true", "false"):
        return True
    if words[0] in ("echo", "printf"):
        return all(word in ("", "-n", "-e", "%s") for word in words[1:])
    return words == ["cat", "/dev/null"]


def _keep_outputs_apart(redirect: Redirect, target: Value) -> None:
    """Once an output is a file that was opened for reading, a write to /dev/stdout would change that file."""
    is_output = redirect.descriptor in ("1", "2") or (redirect.operator == ">&" and not redirect.descriptor)
    is_copy = redirect.operator in ("<&", ">&") and re.fullmatch(r"[\0\d]+-?", str(target)) is not None
    if is_output and (redirect.operator == "<" or (is_copy and target not in ("1", "2"))):
        raise Unreadable("it turns a file that it reads into its output")


def keeps_output(redirects: list[Redirect]) -> bool:
    """Whether a pipe or a substitution still gets the program's standard output, and nothing else."""
    return all(
        each.target == "/dev/null" if each.descriptor == "2" else not each.descriptor and each.operator in _INPUTS
        for each in redirects
    )
