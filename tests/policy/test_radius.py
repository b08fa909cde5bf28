import pytest

from sentinel_tui.policy.radius.migrations import effects_of, later_by_name, later_by_revision, migration_radius
from sentinel_tui.policy.radius.pipelines import pipeline_radius

DJANGO = """
def back(apps, editor):
    editor.execute("DROP TABLE spared")
class Migration(migrations.Migration):
    operations = [
        migrations.AddField(model_name="users", name="a", field=models.CharField("A")),
        migrations.RemoveField(model_name="users", name="email"),
        migrations.RunSQL("UPDATE orders SET a = 1", "DROP TABLE spared"),
        migrations.RunPython(migrations.RunPython.noop, back),
    ]
"""
ALEMBIC = """
def upgrade():
    op.drop_column("users", "email")
    op.alter_column("users", "a", nullable=True)
    op.execute(sa.text("UPDATE orders SET a = 1"))
def downgrade():
    op.drop_table("spared")
"""
RAILS = """class A < ActiveRecord::Migration[7.1]
  def down
    drop_table :spared
  end
  def up
    # drop_table :spared
    remove_column :users, :email
    execute <<~SQL
      UPDATE orders SET a = 1
    SQL
  end
end
"""
KNEX = """exports.up = async (knex) => {
  await knex.schema.alterTable('users', (t) => t.dropColumn('email'));
  await knex.raw(`UPDATE orders SET a = 1`);
};
exports.down = (knex) => knex.schema.dropTable('spared');
"""
EF_CORE = """class A : Migration {
    protected override void Up(MigrationBuilder migrationBuilder)
    {
        migrationBuilder.DropColumn(
            name: "email",
            table: "users");
        migrationBuilder.Sql(@"UPDATE orders SET a = 1");
    }
    protected override void Down(MigrationBuilder migrationBuilder)
    {
        migrationBuilder.DropTable(name: "spared");
    }
}
"""
LIQUIBASE_XML = """<databaseChangeLog xmlns="urn:x"><changeSet id="1"><dropColumn tableName="users" columnName="email"/>
<sql>UPDATE orders SET a = 1</sql><rollback><dropTable tableName="spared"/></rollback></changeSet></databaseChangeLog>
"""
LIQUIBASE_YAML = """databaseChangeLog:
- changeSet:
    changes:
    - dropColumn: {tableName: users, columnName: email}
    - sql: {sql: UPDATE orders SET a = 1}
    rollback:
    - dropTable: {tableName: spared}
"""
SQL = """-- DROP TABLE spared;
ALTER TABLE users DROP COLUMN email;
ALTER TABLE users DROP CONSTRAINT spared;
INSERT INTO users VALUES ('DROP TABLE spared;');
UPDATE orders SET a = 1;
-- +goose Down
DROP TABLE spared;
"""
TEXTS = {
    "django.py": DJANGO,
    "alembic.py": ALEMBIC,
    "a.rb": RAILS,
    "a.js": KNEX,
    "a.cs": EF_CORE,
    "a.xml": LIQUIBASE_XML,
    "a.yml": LIQUIBASE_YAML,
    "a.sql": SQL,
}
WORKFLOW = "on: push\njobs:\n  test:\n    steps:\n    - uses: actions/checkout@v4\n"
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 50))


@pytest.mark.parametrize("name", TEXTS)
def test_each_framework_shows_its_losses_and_not_its_way_down(name):
    effects = effects_of(name, TEXTS[name])
    assert set(effects.tables) == {"users", "orders"}
    drop, rewrite = effects.alarms
    assert drop.startswith("Drops data") and "email" in drop
    assert rewrite == "Rewrites data: UPDATE orders SET a = 1"
    assert effects_of(name.upper(), "\ufeff" + TEXTS[name].replace("\n", "\r\n")) == effects


def test_a_down_file_raises_no_alarm():
    assert not any(
        "Drops" in each for each in migration_radius("1_a.down.sql", None, "DROP TABLE a", "unknown", []).lines
    )


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.py", "def ("),
        ("a.xml", "<a"),
        ("a.yml", BOMB),
        ("a.yml", "[" * 9999),
        ("a.sql", "what 'is"),
        ("a.yml", "&a [*a]"),
    ],
    ids=range(6),
)
def test_text_that_does_not_parse_says_so(name, text):
    assert "not parsed" in effects_of(name, text).doubts[0].lower()


def test_sql_that_does_not_parse_is_still_searched():
    assert effects_of("a.sql", "DO $$ BEGIN DROP TABLE a; END $$;").alarms


def test_what_follows():
    assert later_by_name("V2__a.sql", ["V10__c.sql", "V1__z.sql", "V2_1__b.sql"]) == ["V2_1__b.sql", "V10__c.sql"]
    others = {f"{own}.py": f"revision = '{own}'\ndown_revision = '{up}'" for own, up in ("bz", "ab", "zy")}
    assert later_by_revision(others["z.py"], others) == ["b.py", "a.py"]


def test_a_workflow_shows_only_what_changed():
    after = WORKFLOW.replace("on: push", "on: [push, pull_request_target]\npermissions: {contents: write}")
    after += "  ship:\n    steps:\n    - uses: a/b@main\n      with: {t: '${{ secrets.NPM }}'}\n"
    after += f"    - uses: c/d@{'a' * 40}\n    - uses: ./local\n"
    assert pipeline_radius(".github/workflows/a.yml", WORKFLOW, after) == [
        "Triggers added: pull_request_target (runs with secrets)",
        "Permissions added: contents: write",
        "Secrets added: NPM",
        "Third-party added: a/b@main (not pinned), c/d@aaaaaaa (pinned)",
        "Jobs added: ship",
    ]
    assert "expands too far" in pipeline_radius("a.yml", WORKFLOW, BOMB)[0]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (".gitlab-ci.yml", "ship:\n  script: [!reference [.a, b], echo $NPM_TOKEN]"),
        (".circleci/config.yml", "jobs:\n  ship: {steps: [run: echo $NPM_TOKEN]}"),
        ("azure-pipelines.yml", "stages:\n- jobs:\n  - job: ship\n    steps: [script: echo $(NPM_TOKEN)]"),
        (".buildkite/pipeline.yml", "steps:\n- {label: ship, command: echo $NPM_TOKEN}"),
        ("bitbucket-pipelines.yml", "pipelines:\n  default:\n  - step: {name: ship, script: [echo $NPM_TOKEN]}"),
        (".travis.yml", "jobs:\n  include:\n  - {name: ship, script: echo $NPM_TOKEN}"),
        ("Jenkinsfile", "stage('ship') { environment { A = credentials('NPM_TOKEN') } }"),
    ],
)
def test_the_other_services(name, text):
    assert {"Jobs added: ship", "Secrets added: NPM_TOKEN"} <= set(pipeline_radius(name, None, text))


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("1.py", "with op.batch_alter_table('z') as b:\n    b.drop_column('c')"),
        ("1.py", "with op.batch_alter_table('z') as batch_op:\n    batch_op.drop_column('c')"),
        ("1.js", "exports.up = (k) => k('z').del();"),
        ("1.js", "exports.up = async function (db) { await db('z').where('c', 1).del(); };"),
        ("1.ts", "export async function up(k: Knex) { await k.transaction(async (t) => t('z').del()); }"),
    ],
)
def test_the_table_is_found_whatever_its_handle_is_called(path, text):
    effects = effects_of(path, text)
    assert set(effects.tables) == {"z"}
    assert effects.alarms
