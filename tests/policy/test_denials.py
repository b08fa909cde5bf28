import pytest

from sentinel_tui.policy.ledger import Ledger
from sentinel_tui.policy.rules import Rule
from tests.support.grading import Grading, make_locations


@pytest.mark.parametrize(
    ("rule", "refused", "spared"),
    [
        (
            'command = "git push --force"',
            ["git push -uf", "git -C src push origin +x", "env git push --force"],
            "git push",
        ),
        ('command = "rm -rf"', ["rm -fr a", "rm --recursive --force a", "ls; bash -c 'rm -Rf a'"], "rm a"),
        ('command = "npm run deploy"', ["npm run deploy -- x", "echo $(npm run deploy); )"], "npm run build"),
        ('read = "src/*.py"', ["cat src/app.py", "grep -r x src", "cd src && head *"], "ls src"),
        ('write = "tests"', ["echo x > tests/a", "mv tests/test_app.py b", "rm -r ."], "cat tests/test_app.py"),
    ],
)
def test_a_deny_rule_holds_however_the_command_is_spelled(tmp_path, rule, refused, spared):
    (tmp_path / "ledger.toml").write_text(f"[[deny]]\n{rule}\n")
    grading = Grading(make_locations(tmp_path), Ledger(tmp_path / "ledger.toml"))
    assert [command for command in refused if grading.outcome(command) != "refuse"] == []
    assert grading.outcome(spared) != "refuse"


@pytest.mark.parametrize("saved", ["prive\u0301 notes", "privé\u00a0notes", " privé notes "])
def test_a_path_is_denied_however_its_accents_and_spaces_were_saved(tmp_path, saved):
    ledger = Ledger(None)
    ledger.add([Rule("read", saved, "deny")])
    assert Grading(make_locations(tmp_path), ledger).outcome("cat 'privé notes/a'") == "refuse"


@pytest.mark.parametrize(
    ("kind", "target", "refused", "spared"),
    [
        ("shape", "python ./a.py", "python3 a.py -v", "python b.py"),
        ("shape", "npx prisma generate", "npx -y prisma generate", "npx prisma format"),
        ("command", "python manage.py flush", "python3 manage.py flush --noinput", "python manage.py test"),
        ("command", "uv run alembic upgrade", "uv run alembic upgrade head", "uv run alembic history"),
        ("command", "sudo rm -rf", "sudo rm -fr a", "sudo rm a"),
        ("command", "python -c", "python -c 1", "python a.py -c settings"),
    ],
)
def test_a_rule_may_name_a_wrapper_and_what_it_runs(tmp_path, kind, target, refused, spared):
    ledger = Ledger(None)
    ledger.add([Rule(kind, target, "deny")])
    grading = Grading(make_locations(tmp_path), ledger)
    assert [grading.outcome(refused), grading.outcome(spared)] == ["refuse", "ask"]
