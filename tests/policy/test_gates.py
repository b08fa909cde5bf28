import pytest

from sentinel_tui.repo.gates import CI_FILE, MIGRATION, Gates

MIGRATIONS = """shop/migrations/0002_x.py alembic/versions/ab12_x.py db/migrate/2024_x.rb db/cache_migrate/1_x.rb
prisma/migrations/2024_x/migration.sql drizzle/0001_x.sql drizzle/meta/_journal.json sql/V1_2__x.sql sql/R__view.sql
src/main/resources/db/migration/V2__X.java db/changelog/one.xml db.changelog-master.yaml migrations/2024_x.js
Data/Migrations/2024_X.cs supabase/migrations/1_x.sql schema/000001_x.up.sql vendor/migrations/0001_x.py""".split()
CI_FILES = """.github/workflows/ci.yml .github/actions/a/run.sh tools/setup/action.yml .gitlab-ci.yml .gitlab/ci/a.yml
.circleci/config.yml azure-pipelines.yml Jenkinsfile Jenkinsfile.release .buildkite/pipeline.yml .travis.yml
bitbucket-pipelines.yml .github/actions/a/node_modules/b/index.js""".split()
ORDINARY = """docs/migrations.md docs/migrations/guide.md shop/migrations/__pycache__/0002_x.pyc src/migrations.py
node_modules/knex/migrations/a.js env/lib/python3.12/site-packages/django/contrib/auth/migrations/0001_initial.py
vendor/laravel/sanctum/database/migrations/a.php node_modules/a/.travis.yml CHANGELOG.md drizzle/schema.ts
.github/CODEOWNERS alembic/env.py src/liquibase/Main.java db/schema.rb bin/migrations""".split()
DEFAULTS = Gates(())


@pytest.mark.parametrize(("paths", "kind"), [(MIGRATIONS, MIGRATION), (CI_FILES, CI_FILE), (ORDINARY, "")])
def test_defaults_hold_at_any_depth_and_in_any_case(paths, kind):
    spellings = [each for path in paths for each in (path, f"apps/api/{path}", path.upper())]
    assert {path: DEFAULTS.on(path) for path in spellings} == dict.fromkeys(spellings, kind)


def test_added_gates_follow_gitignore():
    gates = Gates([("infra", ["/Helm/", "*.tf", "!*.txt"]), (MIGRATION, ["!/examples/migrations/"])])
    found = [gates.on(path) for path in ("helm/a/b.yml", "x/helm/b.yml", "x/A.TF", "helm/a.txt")]
    assert found == ["infra", "", "infra", ""]
    assert (gates.on("examples/migrations/1.sql"), gates.on("migrations/1.sql")) == ("", MIGRATION)


@pytest.mark.parametrize("pattern", ["x\n!migrations/", "\ufeff!migrations/", " !migrations/", "[z-a", ""])
def test_an_odd_pattern_takes_no_gate_away(pattern):
    assert Gates([(MIGRATION, [pattern])]).on("migrations/1.sql") == MIGRATION
