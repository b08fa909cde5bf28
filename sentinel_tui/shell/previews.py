"""Tells whether a call is certain to be a dry run, or to print its help and stop."""

from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.shell.arguments import Arguments, Flag

# `kubectl delete --raw` sends its request whatever `--dry-run` says.
_MAY_CANCEL = lazy(r"--?(no-?)?(dry|help|simulate|preview)[\w-]*|--no-(n|d|dr)|--raw|--execute")
_OFF = ("false", "no", "none", "0")
_RUNS_THE_REST = ("run", "exec", "execute", "ssh", "shell", "foreach")


def is_preview(arguments: Arguments) -> bool:
    """Only the flags that the table lists under `previews` count, since other programs may ignore them."""
    listed = arguments.program.previews.split()
    if not listed or arguments.has_computed_flag or arguments.rest:
        return False
    if any(operand in _OFF or operand in _RUNS_THE_REST for operand in arguments.operands):
        return False
    if "help" in listed and not arguments.flags and arguments.operands[-1:] == ["help"]:
        return True
    given = [flag for flag in arguments.flags if _spelling(flag) in listed and not flag.may_be_value]
    names = {flag.name for flag in given}
    others = [flag for flag in arguments.flags if _spelling(flag) not in listed]
    return bool(given) and not any(flag.name in names or _MAY_CANCEL.fullmatch(flag.name) for flag in others)


def _spelling(flag: Flag) -> str:
    if flag.value is None:
        return flag.name
    return f"{flag.name}={flag.value}"
