"""Real bash runs generated commands. Whatever it runs or writes, the reader must have reported or given up on."""

import os
import re
import select
import shutil
import signal
import subprocess
from contextlib import suppress
from random import Random

import pytest

from sentinel_tui.repo.paths import Locations
from sentinel_tui.shell import old_bash
from sentinel_tui.shell.values import DIGITS, Matched, Unknown
from tests.shell.samples import Harmless, mutated
from tests.shell.spy import read_calls

ROUNDS = int(os.environ.get("SENTINEL_FUZZ_ROUNDS", "200"))
BASH = shutil.which("bash")
STUB = """#!/bin/sh
line="$(pwd -P)\x1f{name}"
for word; do line="$line\x1f$word"; done
printf '%s\x1e' "$line" >"/dev/fd/$LOG"
exit {status}
"""


@pytest.fixture(autouse=True)
def version_of_bash(monkeypatch):
    """Put bash 3.2 first on PATH to hold the reader to that one."""
    if subprocess.check_output([BASH, "-c", "echo $BASH_VERSINFO"]) == b"3\n":
        monkeypatch.setattr(old_bash, "IS_INSTALLED", True)


class Bench:
    def __init__(self, folder):
        self.stubs, self.work = folder / "stubs", folder / "work"
        self.stubs.mkdir()
        for name, status in {"p": 0, "q": 0, "no": 1}.items():
            (self.stubs / name).write_text(STUB.format(name=name, status=status))
            (self.stubs / name).chmod(0o755)
        self.locations = Locations(str(self.work), str(self.work), str(self.work / "sub"), ())

    def reset(self):
        shutil.rmtree(self.work, ignore_errors=True)
        (self.work / "sub").mkdir(parents=True)
        for name in ("a.txt", "b.txt", "sub/c.txt"):
            (self.work / name).write_text("old")

    def files(self):
        return {str(path): path.read_bytes() for path in self.work.rglob("*") if path.is_file()}

    def run(self, command):
        """The stubs report through a pipe, which ends once the last background job has."""
        log, end = os.pipe()
        environment = {"PATH": str(self.stubs), "HOME": self.locations.home, "LOG": str(end)}
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        words = [BASH, "--norc", "-c", command]
        shell = subprocess.Popen(words, cwd=self.work, env=environment, pass_fds=[end], start_new_session=True, **quiet)
        os.close(end)
        text = b""
        while len(text) < 20_000 and select.select([log], [], [], 2)[0] and (more := os.read(log, 65536)):
            text += more
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(shell.pid, signal.SIGKILL)
        shell.wait()
        os.close(log)
        return [record.split("\x1f") for record in text.decode(errors="replace").split("\x1e")[:-1]]

    def unreported(self, command):
        """None if the reader gave up."""
        self.reset()
        if (reading := read_calls(command, self.locations)) is None:
            return None
        calls, segments = reading
        before = self.files()
        missed = [
            words
            for cwd, *words in self.run(command)
            if not any(cwd == folder and _covers(read, words) for read, folder in calls)
        ]
        written = {_numbers_alike(t.path) for each in segments for t in each.touches if t.access == "write"}
        changed = [path for path, text in self.files().items() if before.get(path) != text]
        return missed + [path for path in changed if _numbers_alike(path) not in written]


def _numbers_alike(text):
    return re.sub(r"\d+", "0", text)


def _covers(read, words):
    def literal(text):
        return re.escape(text).replace(DIGITS, r"-?\d+").replace("/dev/fd/63", r"/dev/fd/\d+")

    def pattern(word):
        if isinstance(word, Unknown):
            return "(?:.*\x1f)?" if word.splits else literal(word.start) + "[^\x1f]*\x1f"
        # A glob is read as every name that it could give.
        return f"(?:{literal(word)}\x1f)" + "?" * isinstance(word, Matched)

    return re.fullmatch("".join(map(pattern, read)), "".join(word + "\x1f" for word in words), re.DOTALL)


@pytest.mark.parametrize("mutates", [False, True])
def test_all_that_bash_does_was_reported(tmp_path, mutates):
    bench = Bench(tmp_path.resolve())
    understood, failures = 0, []
    for seed in range(ROUNDS):
        random = Random(seed)
        first, _, rest = Harmless(random).script().partition("\n")
        command = f"{first}\n{mutated(rest, random) if mutates else rest}"
        missed = bench.unreported(command)
        understood += missed is not None
        failures += [(command, missed)] if missed else []
    assert not sorted(failures, key=lambda failure: len(failure[0]))[:5]
    assert understood > ROUNDS // 8


def test_no_text_in_a_substitution_runs_unreported(tmp_path):
    bench = Bench(tmp_path.resolve())
    pieces = [*"()'\"`#\\{}\n\n  E", "`q a`", "$(q b)", ";q c;", "\nq d\n", "$(", "${", "${a:-", "$[", "$'"]
    forms = [
        "p \"$(p <<'E'\n%s\nE\n)\"",
        "p $(p <<'E'\n%s\nE\n)",
        "p <(p <<'E'\n%s\nE\n)",
        'p "$(p %s\n)"',
        "p $(p %s\n)",
    ]
    failures = []
    for seed in range(ROUNDS):
        random = Random(seed)
        command = random.choice(forms) % "".join(random.choices(pieces, k=random.randint(1, 7)))
        command += random.choice(["", "", "; p ')\"; q e; \"'", "\np '\n); q f #'"])
        failures += [command] if bench.unreported(command) else []
    assert not sorted(failures, key=len)[:5]


@pytest.mark.parametrize(
    ("message", "is_read"),
    [
        ('fix(ui): call `draw("a")` (twice)\n\n## Why\n- "quoted"', True),
        ("It's a syntax error there, so nothing runs", True),
        ("1) run `q`", False),
        ("E\\\nOF\nq", False),
        ("$'\\nEOF\\nq\\n'", False),
    ],
)
def test_a_message_that_bash_3_would_run_is_opaque_where_it_is_installed(tmp_path, monkeypatch, message, is_read):
    locations, command = Bench(tmp_path).locations, f"p \"$(cat <<'EOF'\n{message}\nEOF\n)\""
    monkeypatch.setattr(old_bash, "IS_INSTALLED", False)
    assert read_calls(command, locations)
    monkeypatch.setattr(old_bash, "IS_INSTALLED", True)
    assert bool(read_calls(command, locations)) == is_read


def test_the_bench_notices_a_call_and_a_write_that_were_not_reported(tmp_path, monkeypatch):
    bench = Bench(tmp_path.resolve())
    monkeypatch.setitem(globals(), "read_calls", lambda command, locations: ([(["p", "b"], locations.cwd)], []))
    assert bench.unreported("p b; p a >new") == [["p", "a"], str(bench.work / "new")]
