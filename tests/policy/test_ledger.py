import random
import subprocess
import sys
import tomllib
from datetime import UTC, datetime

import pytest

from sentinel_tui.policy import ledger as ledger_module
from sentinel_tui.policy.ledger import Ledger, LedgerError
from sentinel_tui.policy.ledger_format import format_rule, parse, parse_alone
from sentinel_tui.policy.rules import Rule
from tests.support.grading import STRICTNESS, Grading, make_locations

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
    ("tail", "line"),
    [
        (b'[[allow]]\nshape = "open\n', 9),
        (b'[[allow]]\nshap = "x"\n', 8),
        (b'[[allow]]\ncommand = "git"\n', 8),
        (b"[[allow]]\nshape = 3\n", 8),
        (b"[[deny]]\ncommand = rm\n", 9),
        (b'[[denny]]\ncommand = "rm"\n', 8),
        (b"# caf\xe9\n", 8),
    ],
)
def test_a_broken_file_is_named_grants_nothing_and_is_kept(path, tail, line):
    ledger = Ledger(path)
    path.write_text(BY_HAND)
    assert ledger.contents().matching(MAKE)
    path.write_bytes(BY_HAND.encode() + tail)
    contents = ledger.contents()
    assert f"{path}, line {line}:" in contents.problem
    assert not contents.matching(MAKE)
    assert b"\xe9" in tail or contents.denied == (PUSH,)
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
    monkeypatch.setattr(ledger_module, "MAX_FILE", 1000)
    path.write_text(BY_HAND)
    with pytest.raises(LedgerError, match="full"):
        Ledger(path).add([Rule("exact", "x" * 1000)])
    assert path.read_text() == BY_HAND


def test_a_change_to_a_long_ledger_parses_only_what_changed(path, monkeypatch):
    ledger = Ledger(path)
    ledger.add(Rule("shape", f"tool {number}") for number in range(10_000))
    parsed = []
    monkeypatch.setattr(ledger_module, "parse_alone", lambda text, path: parsed.append(text) or parse_alone(text, path))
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


def damaged(data, chance):
    at, size = chance.randrange(len(data)), chance.choice([1, 1, 1, 5, 40])
    filling = chance.choice([b"", b"\0" * size, chance.randbytes(size), bytes([chance.choice(b'#"[]\n =x\\9')])])
    return data[:at] + filling + data[at + size :] if chance.random() < 0.9 else data[:at]


def test_the_quick_reader_agrees_with_tomllib_on_any_table(path):
    chance, added = random.Random(1), datetime(2027, 1, 2, 23, 4, 5, tzinfo=UTC)
    whole = format_rule(Rule("shape", 'say "é"\t\\n', script="ab12", added=added, source="a\nb")).lstrip().encode()
    for text in [whole.decode(), *(damaged(whole, chance).decode(errors="replace") for _ in range(3000))]:
        try:
            expected = parse(text, path)
        except LedgerError:
            expected = None
        assert parse_alone(text, path) == expected, text


def test_damage_that_breaks_the_file_allows_nothing_more(tmp_path, path):
    """Damage that leaves a well-formed ledger cannot be told from an edit by hand."""
    locations, chance = make_locations(tmp_path), random.Random(2)
    user_wide = Ledger(None)
    user_wide.add([Rule("shape", "git push origin <rev>")])
    Grading(locations, Ledger(path)).always("npm test", "pytest")
    Ledger(path).add([PUSH, Rule("read", "README.md", "deny"), MAKE, Rule("write", "src", "deny")])
    commands = ["git push origin a", "cat README.md", "touch src/a", "pytest", "make deploy", "ls"]

    def outcomes():
        grading = Grading(locations, Ledger(path))
        grading.monitor.ledgers.append(user_wide)
        return [STRICTNESS[grading.outcome(command)] for command in commands]

    whole, broken = path.read_bytes(), 0
    assert outcomes() == [2, 2, 2, 0, 1, 0]
    for _ in range(300):
        path.write_bytes(damaged(whole, chance))
        if Ledger(path).contents().problem:
            broken += 1
            assert 0 not in outcomes(), path.read_bytes()
    assert broken > 150


def test_a_link_to_a_missing_file_is_not_an_empty_ledger(path):
    path.symlink_to(path.with_name("unmounted"))
    assert "link" in Ledger(path).contents().problem


def test_a_file_of_countless_faults_is_given_up_on(path, monkeypatch):
    path.write_text("".join(f"[[{number}\n" for number in range(5_000)))
    parsed, loads = [], tomllib.loads
    monkeypatch.setattr(tomllib, "loads", lambda text: parsed.append(text) or loads(text))
    assert "line 1" in Ledger(path).contents().problem
    assert len(parsed) < 200
