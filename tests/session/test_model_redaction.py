"""The model reads no live secret that nobody granted, and everything else. The model is scripted."""

import json
import random
from base64 import b64encode

import pytest

from sentinel_tui.session.events import Finished
from tests.support.driver import bash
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


@pytest.fixture
def put(repo, workspace):
    def put(name, text):
        write_files(workspace.home if name.startswith("~") else repo, {name.removeprefix("~/"): text})

    return put


@pytest.fixture
async def host(drive):
    driver = drive(sandbox=False)
    yield driver.session.parts.host
    await driver.session.close()


@pytest.mark.parametrize(("name", "form", "value"), SECRETS, ids=range(len(SECRETS)))
async def test_a_live_secret_is_blanked_for_the_model_and_the_journal(drive, put, name, form, value):
    driver = drive(sandbox=False)
    parts = driver.session.parts
    parts.host.redact("Before the file is there")
    put(name, form.replace("{}", value))
    assert parts.host.redact(f"It is {value} now") == "It is [secret] now"
    assert parts.journal.redacted(f"It is {value} now") == "It is [secret] now"
    await driver.session.close()


@pytest.mark.parametrize(("form", "text"), ORDINARY, ids=range(len(ORDINARY)))
async def test_what_is_no_live_secret_stays(host, put, form, text):
    put(".env", form.replace("{}", text))
    assert host.redact(f"It is {text} now") == f"It is {text} now"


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
        parts = driver.session.parts
        assert parts.host.redact(f"hunter2secret {KEY}") == "hunter2secret [secret]"
        assert parts.journal.redacted("It is hunter2secret") == "It is [secret]"
    before, granted, after = results(driver)
    assert "[secret] [secret]" in before
    assert "DB_PASSWORD=hunter2secret" in granted
    assert "hunter2secret [secret]" in after


async def test_a_grant_that_printed_nothing_ends_with_its_call(drive, put):
    put(".env", "DB_PASSWORD=hunter2secret\n")
    async with drive(bash("grep -c PASSWORD .env"), "Done.", answers=["once"], sandbox=False) as driver:
        await driver.turn("Look")
        assert driver.session.parts.host.redact("hunter2secret") == "[secret]"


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
