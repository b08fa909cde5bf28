"""Picks the lines that say what failed out of a check's output."""

from sentinel_tui.clipping import start_of
from sentinel_tui.repo.lazy_re import lazy

MAX_LINES = 8
MAX_LENGTH = 240
LAST_LINES = 3

_COLOUR = lazy(r"\x1b\[[\d;]*[A-Za-z]")
_NAMES_FAILURE = lazy(
    r"(FAILED|ERROR) [^(\s]"  # pytest
    r"|(FAIL|ERROR): "  # unittest, Django, automake
    r"|● (?!Console)|FAIL +\S+ > |not ok "  # jest, vitest, TAP
    r"|test .* \.\.\. FAILED$|error(\[E\d+\])?: (?!test failed|could not compile)"  # cargo
    r"|--- FAIL: |panic: "  # go
    r"|\d+ - .* \((Failed|Timeout|SEGFAULT|Not Run|.*aborted|Exception.*)\)|\[ +FAILED +\] \S+\."  # ctest, GoogleTest
    r"|\S+[:(]\d+([:,]\d+)?\)?:? (- )?(fatal )?error\b|.*undefined reference to "  # compilers
)
_GIVES_CAUSE = lazy(
    r"E {3,}\S|[\w.]*(Error|Exception)( \[\w+\])?(: |$)"
    r'|File ".*", line \d+$'  # Python says where a syntax error is only here.
    r"|(Expected|Received)\b.*: "
    r"|thread .* panicked at |assertion .*failed|(left|right): |--> \S+:\d+"
    r"|\S+\.go:\d+(:\d+)?: |\S+:\d+:\d+: |.*Assertion .* failed"
)
_MAKE_STOPS = lazy(r"g?make(\[\d+\])?: \*\*\* ")
_SOUNDS_BAD = lazy(r"(?i)(?<!\b0 )(?<!\bno )\b(fail(s|ed|ures?)?|errors?|fatal|not found|no such|denied|expected)\b")
_ENDING = lazy(r"\[(exit code -?\d+|timed out after .*)\]")


def recognised_failures(output: str) -> list[str]:
    """The lines in which a known test runner or compiler names a failure or its cause, in their order."""
    lines = _lines(output)
    names = [line for line in lines if _NAMES_FAILURE.match(line)]
    causes = [line for line in lines if _GIVES_CAUSE.match(line) and line not in names]
    names = names[: max(MAX_LINES // 2, MAX_LINES - len(causes))]
    chosen = {*names, *causes[: MAX_LINES - len(names)]}
    return [line for line in lines if line in chosen]


def failure_lines(output: str) -> list[str]:
    """What to quote of a failed check. For an unknown program: lines that speak of a failure, or else the last few."""
    lines = _lines(output)
    endings = [line for line in lines if _ENDING.fullmatch(line)]
    stops = [line for line in lines if _MAKE_STOPS.match(line)]
    printed = [line for line in lines if line not in endings and line not in stops]
    found = recognised_failures(output)
    if found:
        return found + [line for line in endings if "timed out" in line]
    found = [line for line in printed if _SOUNDS_BAD.search(line)][:MAX_LINES]
    return [*(found or printed[-LAST_LINES:]), *stops[:1], *endings[-1:]]


def _lines(output: str) -> list[str]:
    """Without colours, indents, blank lines and repeats."""
    lines = (start_of(line.strip(), MAX_LENGTH) for line in _COLOUR.sub("", output).splitlines())
    return list(dict.fromkeys(filter(None, lines)))
