"""The tables for containers, clouds, databases and build tools. No command here is ever run."""

import re
from pathlib import Path

import pytest

from sentinel_tui.policy.calls import MAIN, Exec, ToolCall
from sentinel_tui.policy.capability_parser import is_check
from sentinel_tui.policy.context import Context
from sentinel_tui.policy.ledger import Ledger
from sentinel_tui.policy.monitor import Monitor
from sentinel_tui.repo.paths import Locations
from sentinel_tui.shell import programs
from sentinel_tui.shell.programs import ProgramCatalog
from sentinel_tui.shell.tables import ProgramTable, When
from tests.support.repo import make_repo

MANUAL = Path(__file__).parents[2] / "docs/reference/programs.md"

# The approved command, the next one, and "allow" or the grade with which it is asked about.
CASES = [
    ("docker compose logs --tail 50 web", "docker compose logs -f --tail 200 db", "allow"),
    ("docker-compose exec web pytest tests/", "docker-compose exec -T web pytest tests/test_app.py", "allow"),
    ("docker build -t a:1 .", "docker build --no-cache -t b:2 .", "allow"),
    ("docker run --rm --name a demo", "docker run --rm --name b demo", "allow"),
    ("docker run demo", "docker run other", "run"),
    ("docker run demo", "docker run --privileged demo", "run"),
    ("docker run demo", "docker run -v /:/host demo", "reach"),
    ("docker run --entrypoint sh demo -c ls", "docker run --entrypoint sh demo -c id", "run"),
    ("docker compose up -d db", "docker compose up -d reset-db", "run"),
    ("docker ps", "docker -H ssh://prod ps", "run"),
    ("docker exec db psql -c 'select 1'", "docker exec db psql -c 'select 2'", "allow"),
    ("docker exec db psql -c 'select 1'", "docker exec prod psql -c 'select 1'", "reach"),
    ("docker inspect -f '{{.State.Status}}' a", "docker inspect -f '{{json .}}' a", "opaque"),
    ("docker compose config -q", "docker compose config", "opaque"),
    ("dotnet build A/A.csproj", "dotnet build B/B.csproj -c Release -v q -nologo -clp:ErrorsOnly", "allow"),
    ("dotnet test", "dotnet test tests --filter 'A|B' --logger 'console;verbosity=normal'", "allow"),
    ("dotnet build", "dotnet build -p:PreBuildEvent=x", "run"),
    ("dotnet build", "dotnet build -logger:x.dll", "run"),
    ("dotnet build /p:A=1", "dotnet build /t:Deploy", "reach"),
    ("dotnet run --project A", "dotnet run --project B", "run"),
    ("dotnet run -- sync", "dotnet run -- sync --force", "run"),
    ("kubectl -n dev logs a", "kubectl logs b -n dev --tail 5", "allow"),
    ("kubectl -n dev get pods", "kubectl -n prod get pods", "reach"),
    ("kubectl get pods", "kubectl get secret a -o yaml", "opaque"),
    ("aws s3 ls s3://a/x", "aws s3 ls s3://a/y", "allow"),
    ("aws s3 ls s3://a/x", "aws s3 ls s3://a/x --profile prod", "reach"),
    ("gcloud projects list", "gcloud auth print-access-token", "opaque"),
    ("mysql -u a dev -e 'select 1'", "mysql -u a dev -Ne 'select id from users'", "allow"),
    ("duckdb a.db 'select 1'", "duckdb a.db \"select * from 'b.csv'\"", "opaque"),
    ("redis-cli get a", "redis-cli get b", "allow"),
    ("python manage.py test a", "python manage.py test b.tests --keepdb", "allow"),
    ("alembic revision -m one", "alembic revision --autogenerate -m two", "allow"),
    ("mvn test -Dtest=A", "mvn -q test -Dtest=B -pl core", "allow"),
    ("mvn test", "mvn test -DargLine=-javaagent:x.jar", "run"),
    ("./gradlew test --tests A", "./gradlew test --tests B --info", "allow"),
    ("./gradlew test", "./gradlew publish", "reach"),
    ("bundle exec rspec spec/a_spec.rb", "bundle exec rspec spec/b_spec.rb:12 -fd", "allow"),
    ("brew install jq", "brew install wget", "reach"),
    ("cmake --build build", "cmake --build build -j 8", "allow"),
    ("cmake --build build", "cmake --build build --target install", "run"),
    ("nix develop -c pytest", "nix develop -c make deploy", "reach"),
    ("uvicorn app:a --port 1", "uvicorn app:a --port 2 --reload", "allow"),
    ("bd close a-1", "bd close a-2 --reason done", "allow"),
]

DESTROYS = [
    "docker compose down -v",
    "docker-compose -f a.yml down --volumes",
    "docker volume rm data",
    "docker system prune -af",
    "docker compose exec db psql -c 'drop table a'",
    "kubectl -n dev delete pod a",
    "helm uninstall app",
    "terraform -chdir=infra apply -auto-approve",
    "aws s3 rm s3://a/b",
    "aws secretsmanager delete-secret --secret-id a",
    "heroku pg:reset",
    "supabase db reset",
    "dropdb dev",
    "redis-cli -n 1 FLUSHDB",
    "mongosh dev --eval 'db.dropDatabase()'",
    "python manage.py flush --noinput",
    "python manage.py migrate app zero",
    "uv run alembic downgrade -1",
    "npx prisma migrate reset --force",
    "bin/rails db:drop",
    "rake 'db:drop[test]'",
    "php artisan migrate:fresh",
    "dotnet ef database drop",
    "mvn flyway:clean",
    "mix ecto.reset",
]


@pytest.fixture(scope="module")
def locations(tmp_path_factory):
    base = tmp_path_factory.mktemp("tools").resolve()
    make_repo(base / "repo")
    return Locations(str(base / "repo"), str(base / "repo"), str(base / "home"), ())


def answer(locations, approved, command, own_folder=None):
    monitor = Monitor(locations, [Ledger(None)], ProgramCatalog(own_folder))

    def judge(text):
        return monitor.judge(ToolCall("1", MAIN, "bash", text, (Exec(text),), ""))

    monitor.remember(MAIN, judge(approved), "")
    verdict = judge(command)
    return "allow" if verdict.outcome == "allow" else verdict.grade


@pytest.mark.parametrize(("approved", "command", "expected"), CASES)
def test_what_an_approval_covers(locations, approved, command, expected):
    assert answer(locations, approved, command) == expected


@pytest.mark.parametrize("command", DESTROYS)
def test_dropping_data_is_asked_every_time(locations, command):
    assert answer(locations, command, command) == "destroy"


@pytest.mark.parametrize(
    ("approved", "command", "expected"),
    [
        ("shipit logs -e staging web", "shipit logs -e staging -n 50 worker", "allow"),
        ("shipit logs -e staging web", "shipit logs -e prod web", "reach"),
        ("shipit release --wipe", "shipit release --wipe", "destroy"),
    ],
)
def test_the_manuals_example(locations, tmp_path, approved, command, expected):
    (tmp_path / "shipit.toml").write_text(re.search(r"```toml\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1])
    assert answer(locations, approved, command, tmp_path) == expected


def test_the_manual_names_every_key():
    text = MANUAL.read_text()
    assert [key for key in ProgramTable.__struct_fields__ + When.__struct_fields__ if f"`{key}`" not in text] == []


def test_one_file_teaches_a_program_its_checks_and_its_credentials(locations, tmp_path):
    (tmp_path / "shipit.toml").write_text("\n".join(re.findall(r"```toml\n(.*?)```", MANUAL.read_text(), re.DOTALL)))
    (tmp_path / "._shipit.toml").write_bytes(b"\0\5\26\7\xff")
    monitor = Monitor(locations, [Ledger(None)], ProgramCatalog(tmp_path))
    verdict = monitor.judge(ToolCall("1", MAIN, "bash", "", (Exec("shipit logs web"),), ""), Context(has_sandbox=True))
    assert "$SHIPIT_TOKEN" in verdict.profile.revealed
    assert [is_check(shape, ProgramCatalog(tmp_path)) for shape in ("shipit lint", "shipit release")] == [True, False]


def test_any_built_in_file_may_add_to_the_sandbox_and_the_variables(monkeypatch):
    added = '\n["newtool"]\n\n[sandbox]\nchecks = ["newtool"]\n\n[variables]\nharmless = ["NEW=1"]\n'
    monkeypatch.setattr(programs, "_texts", lambda texts=programs._texts(): [*texts, added])  # noqa: B008
    catalog = ProgramCatalog()
    assert is_check("newtool", catalog) and is_check("pytest", catalog)
    assert catalog.harmless_variable.fullmatch("NEW=1")
