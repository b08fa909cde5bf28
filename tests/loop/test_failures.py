"""The lines that a summary quotes of a failed check. In each sample they are marked with `>>`."""

import pytest

from sentinel_tui.loop.failures import failure_lines

SAMPLES = {
    "pytest": """
        >       assert add(1, 2) == 4
        >>E       assert 3 == 4
        >>FAILED tests/test_a.py::test_add - assert 3 == 4
        1 failed, 2 passed in 0.02s
        make: *** [Makefile:2: test] Error 1""",
    "django": """
        >>FAIL: test_total (shop.tests.CartTests.test_total)
        Traceback (most recent call last):
        >>AssertionError: 3 != 4
        FAILED (failures=1)
        Destroying test database for alias 'default'...""",
    "python syntax": """
          File "manage.py", line 22, in <module>
        >>  File "shop/views.py", line 7
            fields = [, 'name']
        >>SyntaxError: invalid syntax""",
    "jest": """
        FAIL src/sum.test.js
        >>  ● adds two numbers
        >>    Expected: 4
        >>    Received: 3
        Ran all test suites.""",
    "cargo": """
        test tests::other ... ok
        >>test tests::adds ... FAILED
        >>thread 'tests::adds' panicked at src/lib.rs:9:9:
        >>assertion `left == right` failed
        >>  left: 3
        error: test failed, to rerun pass `--lib`""",
    "go": """
        >>--- FAIL: TestSum (0.00s)
        >>    sum_test.go:8: got 3, want 4
        FAIL
        ok  \texample.com/other\t0.002s""",
    "compiler": """
        cc -Werror -c a.c
        >>a.c:3:5: error: 'x' undeclared
        make: *** [Makefile:2: a.o] Error 1""",
    "ctest": """
        The following tests FAILED:
        >>\t  2 - parses (Failed)
        Errors while running CTest""",
    "unknown": """
        0 errors in a
        >>case 7 failed
        cleaning up
        >>make: *** [Makefile:2: test] Error 1
        >>[exit code 2]""",
}


@pytest.mark.parametrize("name", SAMPLES)
def test_the_lines_that_failed_are_quoted(name):
    sample = SAMPLES[name]
    marked = [line.partition(">>")[2].strip() for line in sample.splitlines() if ">>" in line]
    assert failure_lines(sample.replace(">>", "")) == marked
