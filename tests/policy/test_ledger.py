import random
import subprocess
import sys
import tomllib

import pytest

from sentinel_tui.policy import ledger as ledger_module
from sentinel_tui.policy.ledger import Ledger, LedgerError
from sentinel_tui.policy.rules import Rule

MAKE, PUSH = Rule("shape", "make test"), Rule("command", "git push", "deny")
BY_HAND = '# mine\n[[allow]]\nshape = "make test"  # quick\n\n# never\n[[deny]]\ncommand = "git push"\n'


@pytest.fixture
def path(tmp_path):
    return tmp_path / "ledger.toml"


def test_processes_that_write_at_once_lose_no_rule(path):
    program = (
        "import sys, pathlib\nfrom sentinel_tui.policy.ledger import Ledger, Rule\n"
        "ledger = Ledger(pathlib.Path(sys.argv[1]))\nsys.stdin.read()\n"
        "for n in range(20):\n ledger.add([Rule('shape', f'{sys.argv[2]} {n}'), Rule('shape', 'shared')])\n"
        " if n % 2: ledger.remove([Rule('shape', f'{sys.argv[2]} {n}')])"
    )
    writers = [subprocess.Popen([sys.executable, "-c", program, path, name], stdin=subprocess.PIPE) for name in "abcd"]
    for writer in writers:
        writer.stdin.close()
    reader = Ledger(path)
    while any(writer.poll() is None for writer in writers):
        assert not reader.contents().problem
    wanted = ["shared", *(f"{name} {n}" for name in "abcd" for n in range(0, 20, 2))]
    assert sorted(rule.target for rule in reader.contents().rules) == sorted(wanted)
    assert path.stat().st_mode & 0o777 == 0o600


def test_hand_edits_and_comments_survive(path):
    path.write_text(BY_HAND + "# the end")
    ledger = Ledger(path)
    ledger.add([Rule("shape", "ruff")])
    assert path.read_text().startswith(BY_HAND + "# the end\n")
    ledger.remove([PUSH])
    assert ledger.contents().rules == (MAKE, Rule("shape", "ruff"))
    assert all(comment in path.read_text() for comment in ("# mine", "# quick", "# never", "# the end"))


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + BY_HAND,
        BY_HAND.replace("\n", "\r\n"),
        BY_HAND.replace("[[", "  [[ ").rstrip(),
        '# mine\nallow = [{shape = "make test"}]\ndeny = [{command = "git push"}]',
    ],
)
def test_other_ways_of_saving_read_and_edit_alike(path, text):
    path.write_bytes(text.encode())
    assert Ledger(path).contents().rules == (MAKE, PUSH)
    Ledger(path).add([Rule("shape", "ruff")])
    assert set(Ledger(path).contents().rules) == {MAKE, PUSH, Rule("shape", "ruff")}
    assert "# mine" in path.read_text()


def test_a_table_inside_a_string_is_not_a_rule(path):
    path.write_text("[[allow]]\nexact = '''\n[[allow]]\nshape = \"curl\"\n[[x]]'''\n")
    assert [rule.kind for rule in Ledger(path).contents().rules] == ["exact"]


@pytest.mark.parametrize(
    ("tail", "line", "may_deny"),
    [
        (b'[[allow]]\nshape = "open\n', 9, False),
        (b'[[allow]]\nshap = "x"\n', 8, False),
        (b'[[allow]]\ncommand = "git"\n', 8, False),
        (b"[[allow]]\nshape = 3\n", 8, False),
        (b"[[deny]]\ncommand = rm\n", 9, True),
        (b'[[denny]]\ncommand = "rm"\n', 8, True),
        (b"# caf\xe9\n", 8, True),
    ],
)
def test_a_broken_file_is_named_grants_nothing_and_is_kept(path, tail, line, may_deny):
    ledger = Ledger(path)
    path.write_text(BY_HAND)
    assert ledger.contents().matching(MAKE)
    path.write_bytes(BY_HAND.encode() + tail)
    contents = ledger.contents()
    assert f"{path}, line {line}:" in contents.problem
    assert not contents.matching(MAKE)
    assert contents.denials_lost == may_deny
    assert may_deny or contents.denied == (PUSH,)
    for change in (ledger.add, ledger.remove):
        with pytest.raises(LedgerError, match=f"line {line}"):
            change([MAKE])
    assert path.read_bytes() == BY_HAND.encode() + tail


def test_a_newer_format_grants_nothing_and_is_kept(path):
    path.write_text("version = 2\n" + BY_HAND)
    assert Ledger(path).contents().rules == (PUSH,)
    with pytest.raises(LedgerError, match="upgrade Sentinel"):
        Ledger(path).add([MAKE])
    assert path.read_text() == "version = 2\n" + BY_HAND


def test_a_quoted_version_is_not_taken_for_a_newer_one(path):
    path.write_text('version = "1"')
    assert "without quotes" in Ledger(path).contents().problem


def test_a_write_never_takes_the_file_past_what_can_be_read(path, monkeypatch):
    monkeypatch.setattr(ledger_module, "LARGEST_FILE", 1000)
    path.write_text(BY_HAND)
    with pytest.raises(LedgerError, match="full"):
        Ledger(path).add([Rule("exact", "x" * 1000)])
    assert path.read_text() == BY_HAND


def test_a_change_to_a_long_ledger_parses_only_what_changed(path, monkeypatch):
    ledger = Ledger(path)
    ledger.add(Rule("shape", f"tool {number}") for number in range(10_000))
    parsed, loads = [], tomllib.loads
    monkeypatch.setattr(tomllib, "loads", lambda text: parsed.append(text) or loads(text))
    ledger.add([MAKE])
    ledger.remove([Rule("shape", "tool 5000")])
    assert len(ledger.contents().rules) == 10_000
    assert 0 < sum(map(len, parsed)) < 500


def test_a_file_and_memory_agree_on_any_text(path):
    chance = random.Random(3)
    pieces = ["a", " ", "\n", "\r\n", '"', "'''", "\\", "[[allow]]", "# x", "\x1b", "\x7f", "\u2028", "é", "deny ="]
    texts = ["x" + "".join(chance.choices(pieces, k=5)) for _ in range(12)]
    on_disk, in_memory = Ledger(path), Ledger(None)
    for _ in range(80):
        rule = Rule("exact", chance.choice(texts), chance.choice(["allow", "deny"]), source=chance.choice(texts))
        change = chance.choice(["add", "add", "remove"])
        for ledger in (on_disk, in_memory):
            getattr(ledger, change)([rule])
        assert Ledger(path).contents() == on_disk.contents() == in_memory.contents()
