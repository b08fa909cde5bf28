"""The tests that a change deletes, skips or weakens."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sentinel_tui.clipping import name_some
from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.review.care_types import MAX_NAMED, Concern, Versions

_TEST_PATH = lazy(
    r"(^|/)([Tt]ests?|specs?|__tests__|__snapshots__|testdata|e2e)/|(^|/)(test_[^/]*|tests?\.\w+)$"
    r"|[._-](test|spec)s?\.\w+$|[A-Za-z0-9](Tests?|Spec)\.\w+$"
)
_CODE = lazy(r"\.(py|[cm]?[jt]sx?|go|rs|rb|java|kt|scala|cs|fs|php|swift|exs?|dart|c|cc|cpp|zig|lua|bats|sh)$")
_TESTS_BESIDE_CODE = (".rs", ".zig")

_DEFINITIONS = (
    # Python, Minitest, Go, Swift and PHPUnit go by the name.
    r"(?:async |public |@\w+ )*(?:def|func|function) (?:\([^)\n]*\) )?((?:test|Test|Fuzz)\w*)",
    # Jest, Mocha, RSpec, ExUnit, Dart, Zig and Bats give a title.
    r"""(?:Deno\.|t\.|@)?[xf]?(?:it|test|specify|scenario|Run)(?:\.\w+)*[( ]\s*+(?:'(.+?)'|"(.+?)"|`(.+?)`)""",
    # Rust, JUnit and .NET mark the function.
    r"(?:#\[(?:\w+::)?(?:rs)?test\b|@(?:Parameterized)?Test\b|\[(?:Fact|Theory|Test|TestMethod)\b)"
    r"[\s\S]{0,400}?\b(?:fn|void|fun|func|Task) (\w+|`.+?`)",
    # GoogleTest, Catch2 and Unity.
    r"(?:TEST(?:_[FP]|_CASE)?|RUN_TEST)\(([^)\n]+)\)",
)
_DEFINITION = lazy(rf"(?m)^[ \t]*+(?:{'|'.join(_DEFINITIONS)})")
_SKIP = lazy(
    r"^(?!\s*+(#[^\[]|//(?!go:build)|\*)).{0,200}?("
    r"\bmark\.(skip|skipif|xfail)\b|\bpytest\.(skip|xfail|importorskip)\(|@(unittest\.)?(skip\w*|expectedFailure)\b"
    r"|\b(skipTest|SkipTest|markTest(Skipped|Incomplete)|XCTSkip\w*|GTEST_SKIP|TEST_IGNORE\w*|Assert\.Ignore)\b"
    r"|\b(it|test|describe|suite|context|this)(\.\w+)?\.(skip|skipIf|todo|fixme|failing)\b|\b[tb]\.Skip(f|Now)?\("
    r"""|(?<![\w.])x(it|test|describe|context|specify)[( ]|(?<![^\s])(skip|pending)( ["']|$)|\bskip: (true|["'])"""
    r"|#\[ignore\b|@(Disabled|Ignore)\b|\[Ignore\b|\(Skip ?=|\bDISABLED_\w|@(module)?tag :skip|//go:build ignore"
    r"|__test__ = False)"
)
_SKIP_HINT = lazy(
    r"skip|xfail|failure|incomplete|ignore|todo|fixme|failing|pending|disabled|__test__|x[itdcs]|\.only|f[idc]"
)
"""Runs on the line in lower case, and spares most lines the slower patterns."""
_FOCUS = lazy(r"^\s*((it|test|describe|suite|context)\.only\b|f(it|describe|context)[( ]\s*['\"`])")
_ASSERTION = lazy(
    r"(?m)^[ \t]*+(?:await |self\.|\$this->|with (?:self|pytest)\.)?"
    r"(?:[aA]ssert|expect\b|refute|raises\b|require\.[A-Z]|t\.(?:Error|Fatal)|(?:TEST_)?ASSERT|EXPECT_|XCTAssert)"
)
_BODY_LENGTH = 400
_BODY_LINES = 2


class _Test(NamedTuple):
    name: str
    start: tuple[str, ...]
    """The first lines of its body, by which it is known under a new name."""


def is_test_path(path: str) -> bool:
    return _TEST_PATH.search(path) is not None


def concerns_about_tests(changed: Sequence[Versions]) -> Iterator[tuple[str, Concern]]:
    """A test that was renamed, or moved to another test file, is not deleted."""
    changed = [each for each in changed if _may_hold_tests(each.file.path) or _may_hold_tests(each.file.old_path)]
    compared = [_lost_and_new(each) for each in changed]
    new_names = {test.name for _, new in compared for test in new}
    new_starts = {test.start for _, new in compared for test in new if test.start}
    for versions, (lost, _) in zip(changed, compared, strict=True):
        path = versions.file.path
        deleted = [test.name for test in lost if test.name not in new_names and test.start not in new_starts]
        if deleted:
            noun = "a test" if len(deleted) == 1 else f"{len(deleted):,} tests"
            yield path, Concern("test", f"Deletes {noun}: {name_some(deleted, MAX_NAMED)}")
        elif not lost and (weakened := _why_weaker(versions)):
            yield path, Concern("test", weakened)
        for concern in _skips(versions):
            yield path, concern


def _may_hold_tests(path: str) -> bool:
    return path.endswith(_TESTS_BESIDE_CODE) or bool(is_test_path(path) and _CODE.search(path))


def _lost_and_new(versions: Versions) -> tuple[list[_Test], list[_Test]]:
    before, after = _tests_in(versions.before), []
    if _may_hold_tests(versions.file.path):
        after = _tests_in(versions.after)
    return _without(before, after), _without(after, before)


def _without(tests: list[_Test], others: list[_Test]) -> list[_Test]:
    """Tests of different classes may share a name, so names are counted."""
    unchanged = set(others)
    left = Counter(test.name for test in others)
    found = []
    for test in sorted(tests, key=lambda each: each not in unchanged):
        left[test.name] -= 1
        if left[test.name] < 0:
            found.append(test)
    return found


def _tests_in(text: str) -> list[_Test]:
    tests = []
    for found in _DEFINITION.finditer(text):
        following = text[found.end() : found.end() + _BODY_LENGTH].split("\n")[1:]
        body = ["".join(line.split()).replace('"', "'") for line in following]
        tests.append(_Test(found[found.lastindex or 0], tuple(filter(None, body))[:_BODY_LINES]))
    return tests


def _why_weaker(versions: Versions) -> str:
    if not is_test_path(versions.file.path):
        return ""
    if versions.file.status == "deleted":
        return "Deletes a test file"
    fewer = len(_ASSERTION.findall(versions.before)) - len(_ASSERTION.findall(versions.after))
    if fewer == 1:
        return "Removes an assertion"
    if fewer > 1:
        return f"Removes {fewer:,} assertions"
    return ""


def _skips(versions: Versions) -> Iterator[Concern]:
    new = [(number, line) for number, line in versions.new_lines() if _SKIP_HINT.search(line.lower())]
    for pattern, reason in ((_SKIP, "Skips a test"), (_FOCUS, "Runs only some tests")):
        found = [(number, line) for number, line in new if pattern.search(line)]
        if found:
            number, line = found[0]
            more = f", and {len(found) - 1:,} more" if found[1:] else ""
            yield Concern("test", f"{reason}: {line.strip()}{more}", line=number)
