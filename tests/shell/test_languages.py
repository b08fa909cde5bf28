import subprocess
from random import Random

import pytest

from sentinel_tui.shell.languages import sed_only_edits_its_stream

PIECES = [*"/[]^\\\n;{}aicbsy:#p1, ", "s/a/b/", "/a/", "w f", "e", "r f", "[/]", "[[:alpha:]]", "\\\n", "a\\"]


def _sed(script):
    return subprocess.run(["sed", "--sandbox", "-n", "-e", script], input="", capture_output=True, text=True)


@pytest.mark.skipif(_sed("p").returncode != 0, reason="needs GNU sed")
def test_gnu_sed_finds_no_read_write_or_run_in_a_script_that_passes():
    random = Random(1)
    scripts = {"".join(random.choices(PIECES, k=random.randint(2, 7))) for _ in range(20_000)}
    passed = sorted(each for each in scripts if sed_only_edits_its_stream(each) and ("f" in each or "e" in each))
    assert len(passed) > 100
    assert "sandbox" in _sed("w f").stderr
    assert [script for script in passed if "sandbox" in _sed(script).stderr] == []
