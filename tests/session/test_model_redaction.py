"""The model reads no live secret that nobody granted, and everything else. The model is scripted."""

import json
import random
from base64 import b64encode

import pytest

from sentinel_tui.journal.events import Finished
from sentinel_tui.journal.options import Options
from sentinel_tui.session.session import Session
from sentinel_tui.workspace.workspace import Workspace
from tests.support.driver import Driver, bash
from tests.support.model_server import replies
from tests.support.repo import git, write_files

KEY = "q7Zx2Lm9Tb4Vc8Rn1Kd6Ws3Y"
PEM_LINES = [b64encode(random.Random(seed).randbytes(48)).decode() for seed in range(3)]
PEM = "\n".join(["-----BEGIN PRIVATE KEY-----", *PEM_LINES, "-----END PRIVATE KEY-----"])

SECRETS = [
    (".env", "DB_PASSWORD={}", "hunter2secret"),
    (".env", "DB_PASSWORD={}", "correct-horse-battery"),
    (".env", "export DB_PASS='{}' # the shop", "swordfish"),
    ("a/b/c/.env.local", "STRIPE={}", KEY),
    ("api/.env", "DATABASE_URL=postgres://app:{}@db:5432/shop", "tr0ub4dor"),
    ("api/.env", f'SIGNING_KEY="{PEM}"', PEM_LINES[1]),
    ("deploy/service-account.json", json.dumps({"private_key": PEM}), PEM_LINES[2]),
    ("config/secrets.yml", "production:\n  smtp_password: {}\n", "blue tiger jumps"),
    ("config/master.key", "{}\n", "0f3a9c1e7b5d2f4a6c8e0b1d3f5a7c9e"),
    ("~/.aws/credentials", "[default]\naws_secret_access_key = {}\n", f"wJ/{KEY}+x"),
    ("~/.netrc", "machine example.com login me password {}\n", "open-sesame"),
    ("~/.pgpass", "db:5432:shop:me:{}\n", "pg-s3cret"),
    ("~/.ssh/work", PEM, PEM_LINES[0]),
]
ORDINARY = [
    ("AUTH_ENABLED={}", "true"),
    ("DB_HOST={}", "localhost"),
    ("DB_PASSWORD={}", "postgres"),
    ("DB_PORT={}", "5432"),
    ("DATABASE_URL={}", "postgres://postgres:postgres@localhost:5432/shop"),
    ("CACHE_KEY={}", "user_profile"),
    ("API_KEY={}", "your-api-key-here"),
    ("PASSWORD_HASHER={}", "argon2id"),
    ("DB_USER=bookshop\nDB_PASSWORD={}", "bookshop"),
    ("PORT=80", f'key = "sk-{KEY}"; password = "hunter22"; url = "mysql://a:b3b3b3b3@c"\n{PEM}'),
]
# A file, its text, some output, and what must go from that output. With None, nothing may.
FORMATS = [
    ("svc/.env", "REDIS_URL=redis://:p%40ss-w0rd!@cache:6379/0\r\n", "auth failed for p@ss-w0rd!", "p@ss-w0rd!"),
    (
        "infra/prod.tfvars",
        'db_password = "Winter is coming"\nregion = "eu-west-1"\n',
        "pw Winter is coming eu",
        "Winter is coming",
    ),
    (
        "infra/terraform.tfstate",
        json.dumps({"outputs": {"admin_password": {"value": "gr33n-Apple"}}}),
        "x gr33n-Apple",
        "gr33n-Apple",
    ),
    (".npmrc", f"//registry.npmjs.org/:_authToken=npm_{KEY}\n", f"npm_{KEY}", KEY),
    (
        "~/.docker/config.json",
        json.dumps({"auths": {"r.io": {"auth": "bWU6aHVudGVyMnNlY3JldA=="}}}),
        "me:hunter2secret bWU6aHVudGVyMnNlY3JldA==",
        "bWU6aHVudGVy",
    ),
    ("~/.config/gh/hosts.yml", f"github.com:\n    oauth_token: gho_{KEY}\n    user: me\n", f"gho_{KEY}", KEY),
    (
        "~/.kube/config",
        f"users:\n- name: a\n  user:\n    client-key-data: LS0t{KEY}{KEY}==\n",
        f"LS0t{KEY}{KEY}==",
        KEY,
    ),
    ("~/.git-credentials", "https://me:tiger-lily@example.com\n", "tiger-lily", "tiger-lily"),
    (
        "~/.m2/settings.xml",
        "<server><username>me</username><password>maven&amp;me99</password></server>",
        "got maven&me99",
        "maven&me99",
    ),
    (".env", "DB=Server=db;User Id=sa;Password=Str0ng#Pass;\n", "login Str0ng#Pass", "Str0ng#Pass"),
    (".env", f"SLACK_URL=https://hooks.slack.com/services/T000/B000/{KEY}\n", f"POST /services/T000/B000/{KEY}", KEY),
    (
        ".env",
        "SENTRY_DSN=https://0f3a9c1e7b5d2f4a6c8e0b1d3f5a7c9e@o1.ingest.sentry.io/4\n",
        "0f3a9c1e7b5d2f4a6c8e0b1d3f5a7c9e",
        "0f3a9c1e7b5d",
    ),
    (".env", "ADMIN_PASSWORD=пароль-секрет\n", json.dumps({"p": "пароль-секрет"}), "\\u043f\\u0430"),
    (
        ".env",
        "DJANGO_SECRET_KEY='django-insecure-a$b#c(d)=e%f^g&h*9'\n",
        "S=django-insecure-a$b#c(d)=e%f^g&h*9",
        "a$b#c",
    ),
    (".env", "MAIL_PASSWORD=abcd efgh ijkl mnop\n", "abcd efgh ijkl mnop", "efgh"),
    (".env", "DB_PASSWORD=$uperMan99\n", "is $uperMan99", "uperMan99"),
    (".env", "DB_PASSWORD=948271\n", "pin 948271.", "948271"),
    (".envrc", 'export DB_PASSWORD="${DB_PASSWORD:-fallback-pw-7}"\n', "fallback-pw-7", "fallback-pw-7"),
    (".env", "DB_PASSWORD=hunter2secret#old\n", "dotenv read hunter2secret", "hunter2secret"),
    (
        "k8s/secrets.yaml",
        "kind: Secret\ndata:\n  password: aHVudGVyMnNlY3JldA==\n",
        "env has hunter2secret",
        "hunter2secret",
    ),
    (".env", "SMTP_PASS=`tick-tock-9`\n", "tick-tock-9", "tick-tock-9"),
    (".env", "NEXT_PUBLIC_SITE_KEY=6Lc" + KEY + "\n", "6Lc" + KEY, None),
    (
        ".env",
        "JWT_ALGORITHM=HS256\nACCESS_TOKEN_EXPIRE=3600000\nTOKEN_HEADER=X-Auth-Token\n",
        "HS256 3600000 X-Auth-Token",
        None,
    ),
    (".env", "S3_KEY=uploads/2024/logo.png\nSORT_KEY=created_at\n", "uploads/2024/logo.png created_at", None),
    (".env", "DB_PASSWORD=password123\nSECRET_KEY=changeme\n", "changeme", None),
    (
        "k8s/secrets.yaml",
        "spec:\n  existingSecret: postgres-credentials\n  secretName: tls-cert\n  key: password\n",
        "postgres-credentials tls-cert",
        None,
    ),
]


@pytest.fixture
def put(repo, workspace):
    def put(name, text):
        write_files(workspace.home if name.startswith("~") else repo, {name.removeprefix("~/"): text})

    return put


@pytest.fixture
async def host(drive):
    driver = drive(sandbox=False)
    yield driver.session.host
    await driver.session.close()


@pytest.mark.parametrize(("name", "form", "value"), SECRETS, ids=range(len(SECRETS)))
async def test_a_live_secret_is_blanked_for_the_model_and_the_journal(drive, put, name, form, value):
    driver = drive(sandbox=False)
    session = driver.session
    session.host.redact("Before the file is there")
    put(name, form.replace("{}", value))
    assert session.host.redact(f"It is {value} now") == "It is [secret] now"
    assert session.journal.redacted(f"It is {value} now") == "It is [secret] now"
    await driver.session.close()


@pytest.mark.parametrize(("form", "text"), ORDINARY, ids=range(len(ORDINARY)))
async def test_what_is_no_live_secret_stays(host, put, form, text):
    put(".env", form.replace("{}", text))
    assert host.redact(f"It is {text} now") == f"It is {text} now"


@pytest.mark.parametrize(("name", "text", "output", "secret"), FORMATS, ids=range(len(FORMATS)))
async def test_each_format_of_secret_file_is_understood(host, put, name, text, output, secret):
    put(name, text)
    if secret:
        assert secret in output
        assert secret not in host.redact(output)
    else:
        assert host.redact(output) == output


async def test_a_rule_shows_a_variable_to_its_own_command(environment, repo):
    environment["STRIPE_API_KEY"] = KEY
    write_files(repo, {"debug.txt": KEY})
    for answers in (["always"], []):
        script = replies(bash("cat debug.txt"), bash("echo $STRIPE_API_KEY"), "Done.")
        session = Session(Workspace.find(repo, environment), Options(agent="builtin", sandbox=False), script=script)
        async with Driver(session, answers) as driver:
            await driver.turn("Look")
        assert [KEY in output for output in results(driver)] == [False, True]


async def test_only_a_committed_example_makes_a_value_public(host, put, repo):
    for name in (".env", ".env.example"):
        put(name, "DB_PASSWORD=local-dev-2024\n")
    assert host.redact("local-dev-2024") == "[secret]"
    git(repo, "add", ".env.example")
    git(repo, "commit", "-m", "Add an example")
    assert host.redact("local-dev-2024") == "local-dev-2024"


async def test_a_secret_stays_blanked_after_its_file_has_moved(host, put, repo):
    put("api/.env", f"API_KEY={KEY}\n")
    host.redact("")
    (repo / "api/.env").rename(repo / "notes.txt")
    assert host.redact(KEY) == "[secret]"


def results(driver):
    """What the built-in agent got from each command, as it reported it."""
    return [event.output for event in driver.of(Finished)]


async def test_a_granted_secret_is_shown_and_another_is_not(drive, put):
    put(".env", "DB_PASSWORD=hunter2secret\n")
    put("api/.env", f"API_KEY={KEY}\n")
    put("debug.txt", f"hunter2secret {KEY}\n")
    script = bash("cat debug.txt"), bash("cat .env"), bash("cat debug.txt"), "Done."
    async with drive(*script, answers=["once"], sandbox=False) as driver:
        await driver.turn("Look")
        session = driver.session
        assert session.host.redact(f"hunter2secret {KEY}") == "hunter2secret [secret]"
        assert session.journal.redacted("It is hunter2secret") == "It is [secret]"
    before, granted, after = results(driver)
    assert "[secret] [secret]" in before
    assert "DB_PASSWORD=hunter2secret" in granted
    assert "hunter2secret [secret]" in after


async def test_a_grant_that_printed_nothing_ends_with_its_call(drive, put):
    put(".env", "DB_PASSWORD=hunter2secret\n")
    async with drive(bash("grep -c PASSWORD .env"), "Done.", answers=["once"], sandbox=False) as driver:
        await driver.turn("Look")
        assert driver.session.host.redact("hunter2secret") == "[secret]"


async def test_neither_a_cut_nor_a_pause_splits_a_value(drive, put):
    put(".env", "DB_PASSWORD='zebra! quartz, jinx'\n")
    put("long.txt", "zebra! quartz, jinx" * 20_000)
    put("first.txt", "zebra! qua")
    put("second.txt", "rtz, jinx zeb")
    script = bash("cat long.txt"), bash("cat first.txt; sleep 0.2; cat second.txt"), "Done."
    async with drive(*script, sandbox=False) as driver:
        await driver.turn("Look")
    cut, paused = results(driver)
    assert "left out" in cut
    assert [word for word in ("zebra", "quartz", "jinx") if word in cut] == []
    assert paused.startswith("[secret] zeb")
