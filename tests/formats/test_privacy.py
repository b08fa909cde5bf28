"""No dummy secret is stored or printed in clear. The model is scripted."""

import json
import random
import zlib
from base64 import b64encode

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sentinel_tui.agents.script import Call, Reply
from sentinel_tui.journal.redaction import Redactor
from tests.support.command import run_sentinel
from tests.support.model_server import ModelServer, replies

MARK = "Dummy7Leak"
SECRETS = [
    f"sk-ant-{MARK}0123456789abcdef",
    f"postgres://app:{MARK}@localhost/shop",
    f"Authorization: Bearer {MARK}.x",
    f"https://ghp_{MARK}{'k3Jd9' * 6}@example.com/shop.git",
    f"DEPLOY_TOKEN={MARK}",
    f'PGPASSWORD="{MARK}"',
    f"--token={MARK}",
    f"--password {MARK}",
    f'DB_PASSWORD="Blue, {MARK} 42"',
    f"AWS_SECRET_ACCESS_KEY=/{MARK}{'k3Jd9' * 6}",
    f"aws_secret_access_key = {MARK}",
    f"curl -s -u me:{MARK}",
    f"eyJhbGciOiJIUzI1.eyJzdWIi{MARK}.c2lnbmF0dXJl",
]


@pytest.mark.parametrize("secret", SECRETS)
def test_a_secret_is_blanked_in_json_and_in_json_within_json(secret):
    for value in (f"first\n{secret}\nlast", json.dumps({"command": f"{secret} last"})):
        blanked = json.loads(Redactor({})(json.dumps(value)))
        assert MARK not in blanked
        assert "last" in blanked


@pytest.mark.parametrize("text", ["A_TOKEN=$(./fetch-token)", "SSH_KEY=/keys/deploy", "http://localhost:80/a@b"])
def test_what_is_no_secret_stays(text):
    assert json.loads(Redactor({})(json.dumps(text))) == text


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(["A_KEY=", "://a:", "Authorization", ": ", "Basic ", MARK, *'"\\@\n'])).map("".join))
def test_blanking_keeps_json_whole(text):
    assert len(json.loads(Redactor({})(json.dumps([text, {text: 123456789}, text])))) == 3


def test_a_run_leaves_no_secret_in_the_state_folder_or_in_what_is_printed(repo, environment, tmp_path):
    text = " ".join([*SECRETS, f"{MARK}-of-the-environment"])
    environment |= {"SHOP_SECRET": f"{MARK}-of-the-environment"}
    commands = [f"echo '{text}'", f"echo '{text}' | wc -l > count", f"unknown-program '{text}'"]
    calls = [Reply(text, calls=(Call("bash", {"command": command}),)) for command in commands]

    def sentinel(*words):
        ran = run_sentinel(repo, environment, *words)
        assert "Traceback" not in ran.stderr
        return ran.stdout + ran.stderr

    with ModelServer() as server:
        server.script = replies(*calls, text)
        model = ["--base-url", server.openai_url, "--price", "1,1"]
        printed = sentinel("run", text, "--json", "--until", f"echo '{text}'; test -f count", *model)
    assert (repo / "count").exists()
    session = json.loads(printed.splitlines()[0])["session"]
    locations = {"run": printed, "log": sentinel("log"), "export": sentinel("sessions", "export", session)}
    added = sentinel("ledger", "add", f"curl -H '{SECRETS[2]}' https://app:{MARK}@example.com")
    locations["ledger"] = added + sentinel("ledger")
    assert [name for name, output in locations.items() if "[secret]" not in output] == []
    assert "Give the task again" in sentinel("run", "--resume", session)
    assert "not this loop's task" in sentinel("run", "Another task", "--resume", session)
    assert "secret in --until" in sentinel("run", text, "--resume", session)
    for file in filter(lambda path: path.is_file(), (tmp_path / "state").rglob("*")):
        is_loose_object = file.parent.parent.name == "objects" and len(file.parent.name) == 2
        locations[file] = (zlib.decompress(file.read_bytes()) if is_loose_object else file.read_bytes()).decode(
            "latin-1"
        )
    assert [name for name, content in locations.items() if MARK in content] == []


@pytest.mark.parametrize(
    ("text", "stored"),
    [
        ("db:\n  password: hunter2222\n", "db:\n  password: [secret]\n"),
        ('{"client_secret": "a1b2c3d4e5"}', '{"client_secret": "[secret]"}'),
        ("def login(password: SecretString, token: str)", "def login(password: SecretString, token: str)"),
    ],
)
def test_a_labelled_value_in_yaml_or_json_is_blanked_and_code_is_not(text, stored):
    assert json.loads(Redactor({})(json.dumps(text))) == stored


def test_a_piece_of_a_known_key_is_blanked_wherever_it_was_cut():
    chance = random.Random(2)
    for _ in range(100):
        key, cut = chance.randbytes(30).hex(), chance.randint(24, 36)
        text = f"first\n{key[:cut]}…\n{key[cut:]} last"
        assert json.loads(Redactor({"SHOP_KEY": key})(json.dumps(text))) == "first\n[secret]…\n[secret] last"


def test_the_end_of_a_private_key_is_blanked_without_its_start():
    lines = [b64encode(random.Random(seed).randbytes(48)).decode() for seed in range(9)]
    text = "\n".join(["[900 characters left out]", *lines, "-----END RSA PRIVATE KEY-----"])
    assert json.loads(Redactor({})(json.dumps(text))) == "[900 characters left out]\n[secret]" + text[-29:]


def test_a_secret_file_cannot_blank_ordinary_words(tmp_path):
    words = ["TurnEnded", "localhost", "http://localhost:3000/api", "my-app-2024", "/srv/keys/deploy1234567890"]
    words += ["services/authentication/v2"]
    names = ["A_TOKEN", "DB_PASS", "AUTH_URL", "BUCKET", "SSH_KEY", "APP_DIR"]
    (tmp_path / ".env").write_text("".join(f"{name}={word}\n" for name, word in zip(names, words, strict=True)))
    assert json.loads(Redactor({"AUTH_USER": "my-app-2024"}, tmp_path)(json.dumps(words))) == words


def test_what_a_secret_file_holds_is_not_stored_even_without_its_label(repo, environment, tmp_path):
    top, nested = f"{MARK}top", f"{MARK}0nested0123456789"
    (repo / ".env").write_text(f"DB_PASS='{top}'\r\n")
    (repo / "api").mkdir()
    (repo / "api/.env").write_text(f"STRIPE={nested}\n")
    command = "cut -d= -f2 .env api/.env"
    assert run_sentinel(repo, environment, "ledger", "add", command).returncode == 0
    with ModelServer() as server:
        server.script = replies(Reply(calls=(Call("bash", {"command": command}),)), f"They are {top} and {nested}.")
        ran = run_sentinel(repo, environment, "run", "Look", "--json", "--base-url", server.openai_url)
    events = [json.loads(line) for line in ran.stdout.splitlines()]
    assert [each["output"].split() for each in events if each["type"] == "Finished"] == [["'[secret]'", "[secret]"]]
    assert MARK not in ran.stdout
    assert not any(MARK.encode() in file.read_bytes() for file in (tmp_path / "state").glob("journal*"))


@pytest.mark.parametrize(
    "line",
    ['A_PASSWORD="{}"', "export A_PASSWORD='{}'", "A_PASSWORD={} # the shop", "A_PASSWORD = {}", '"password": "{}",'],
)
@pytest.mark.parametrize("value", ["Blue Tiger 42 jumps", "Ab1,cdEfgh99zz", "/k3Jd9aQ2/xT7bLm0pZ4vW8nR1sY6uE5hG3cF9d="])
def test_a_value_is_learned_whole_however_it_is_written(tmp_path, line, value):
    (tmp_path / ".env").write_text(f"PORT=80\n{line.format(value)}\n")
    assert Redactor({}, tmp_path)(json.dumps(f"It is {value} now")) == '"It is [secret] now"'


def test_a_loop_resumes_on_its_whole_task_when_that_is_given_again(repo, environment):
    task = "Set CACHE_KEY=user_profile in the app"
    with ModelServer(replies(then=Reply("Done."))) as server:
        options = ["--until", "false", "--write", ".", "--base-url", server.openai_url]
        assert run_sentinel(repo, environment, "run", task, "--rounds", 1, *options).returncode == 3
        assert run_sentinel(repo, environment, "run", task, "--rounds", 2, "--resume").returncode == 3
    assert [task in each.request.messages[0].text for each in server.requests] == [True, True]
