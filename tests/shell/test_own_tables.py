"""A user's program files, over the built-in tables. No command here is ever run."""

import tomllib

import pytest

from sentinel_tui.policy.ledger import Ledger
from sentinel_tui.policy.monitor import Monitor
from sentinel_tui.shell import data_errors, programs
from sentinel_tui.shell.programs import ProgramCatalog, ProgramDataError
from tests.support.grading import CATALOG, Grading, make_locations

PUSH = '["git push"]\n'
FORCE = "git push --force origin main"


@pytest.fixture
def taught(tmp_path):
    def teach(*texts):
        for number, text in enumerate(texts):
            (tmp_path / f"{number}.toml").write_text(text)
        grading = Grading(make_locations(tmp_path))
        grading.monitor = Monitor(grading.locations, [Ledger(None)], ProgramCatalog(tmp_path))
        return grading

    return teach


def test_a_table_adds_to_the_built_in_one_and_to_an_earlier_files(taught):
    grading = taught(PUSH + 'flags.safe = "--no-verify"', PUSH + 'flags.safe = "--atomic"').always("git push origin a")
    assert grading.outcome("git push --no-verify --atomic -q origin a") == "allow"
    assert grading.verdict("git push --no-verify origin main").grade == "reach"


def test_an_empty_table_changes_no_built_in_program(tmp_path):
    names = {name.rsplit(" ", cut)[0] for name in CATALOG.names() for cut in range(3)}
    (tmp_path / "all.toml").write_text("".join(f'["{name}"]\n' for name in names))
    own = ProgramCatalog(tmp_path)
    assert [name for name in names if own[name] != CATALOG[name]] == []


def test_a_table_for_another_spelling_adds_to_the_plain_names(taught):
    assert taught('["python3.12"]\nflags.safe = "--x"').verdict("python3.12 -c 'import x'").grade == "opaque"


@pytest.mark.parametrize(
    ("text", "command"),
    [
        (PUSH + 'flags.safe = "--no-verify"', FORCE),
        (PUSH + 'grade = "run"', FORCE),
        (PUSH + 'when = [{ operand = "origin", grade = "run" }]', FORCE),
        (PUSH + 'when = [{ operand = "origin", grade = "run" }]', f"bash -c 'timeout 9 {FORCE}'"),
        (PUSH + 'flags.text = "--no-verify"', "git push --no-verify --force"),
        (PUSH + "bundles = false", "git push -uf origin main"),
        (PUSH + "any_flag = true", "git push --mirr"),
        ('["git push origin"]', "git push origin main --force"),
        ('["rm"]\ngrade = "run"\noperands = "text"', "rm -rf src"),
        ('["psql"]\nflags.text = "-c"', "psql -c 'drop table users'"),
    ],
)
def test_no_addition_hides_destruction(taught, text, command):
    verdict = taught(text).always(command).verdict(command)
    assert (verdict.outcome, verdict.grade) == ("ask", "destroy")


def test_no_addition_lifts_off_limits(taught):
    assert taught('["sentinel"]\noff_limits = false').outcome("sentinel inbox") == "refuse"


def test_replace_discards_that_table_alone(taught):
    grading = taught(PUSH + 'replace = true\n["git reset"]\ngrade = "run"')
    assert [grading.verdict(each).grade for each in (FORCE, "git reset --hard")] == ["run", "destroy"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            '# grade = "safe"\ngrade = "safe"',
            "line 5, [\"b\"] grade: 'safe' is not known. Choose one of: destroy, edit",
        ),
        ('when = [\n{ grade = "run" },\n{ grade = "x" },\n]', 'line 6, ["b"] when.grade'),
        ('flags.save = "-v"', "line 4, [\"b\"] flags.save: 'save' is not known. Choose one of: safe, keep"),
        ('flags.safe = ["-v"]', 'line 4, ["b"] flags.safe: it must be text in quotes'),
        ('grad = "run"', 'line 4, ["b"] grad: there is no such key. The keys are any_flag, bundles'),
        ('operands = "word wort"', "line 4, [\"b\"] operands: 'wort' is not known. Choose one of: text"),
        ('keep = "("', 'line 4, ["b"] keep: it is not a regular expression'),
        ('like = "zzz"', "line 4, [\"b\"] like: there is no table named 'zzz'"),
        ('like = "b"', 'line 4, ["b"] like: it leads back to itself'),
        ('[sandbox]\ninstalls = ["("]', 'line 5, ["sandbox"] installs: it is not a regular expression'),
        ("[sandbox]\ncredentials = [{}]", 'line 5, ["sandbox"] credentials: it needs `programs`'),
    ],
)
def test_a_mistake_is_named_with_its_line_and_the_choices(tmp_path, text, words):
    (tmp_path / "own.toml").write_text(f'["a"]\ngrade = "run"\n["b"]\n{text}\n')
    with pytest.raises(ProgramDataError) as caught:
        ProgramCatalog(tmp_path)
    assert f"own.toml, {words}" in str(caught.value)


def test_the_built_in_files_pass_the_checks_of_a_users():
    for path in programs.DATA.glob("*.toml"):
        document = tomllib.loads(path.read_text())
        data_errors.check(document, path, path.read_text())
        likes = [each.strip() for table in document.values() for each in table.get("like", "").split(",")]
        assert [name for name in likes if name and not CATALOG.get(name)] == []
