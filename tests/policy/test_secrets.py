from pathlib import Path

import pytest

from sentinel_tui.policy.calls import MAIN, Read, ToolCall, Write
from tests.support.grading import Grading, make_locations
from tests.support.repo import git, write_files


@pytest.fixture
def grading(tmp_path):
    return Grading(make_locations(tmp_path))


def outcome(grading, effect):
    return grading.monitor.judge(ToolCall("1", MAIN, "tool", "", (effect,))).outcome


def test_a_link_does_not_hide_a_secret(grading):
    (Path(grading.locations.root) / "src/plain.txt").symlink_to("../.env")
    assert outcome(grading, Read("src/plain.txt")) == "ask"
    for command in ("cat src/plain.txt", "cat src/*", "grep -R x src", "find src -name '*.txt' | xargs cat"):
        assert grading.verdict(command).outcome == "ask", command
    assert grading.verdict("grep -r x src").outcome == "allow"


def test_a_search_is_judged_by_the_files_that_it_would_open(grading):
    assert outcome(grading, Read(".", recursive=True)) == "ask"
    assert outcome(grading, Read(".", recursive=True, only="*.py")) == "allow"
    write_files(Path(grading.locations.root), {".gitignore": ".env\n"})
    assert outcome(grading, Read(".", recursive=True)) == "allow"
    assert grading.verdict("grep -r x .").outcome == "ask"
    write_files(Path(grading.locations.root), {".ignore": "!.env\n"})
    assert grading.verdict("rg x").outcome == "ask"


def test_a_pem_file_is_judged_by_what_it_holds(grading):
    write_files(
        Path(grading.locations.root),
        {"a.pem": "-----BEGIN CERTIFICATE-----\n", "b.pem": "-----BEGIN PRIVATE KEY-----\n"},
    )
    assert [outcome(grading, Read(name)) for name in ("a.pem", "b.pem")] == ["allow", "ask"]


def test_an_env_fixture_is_judged_by_what_it_holds(tmp_path):
    (tmp_path / "fixtures").mkdir()
    grading = Grading(make_locations(tmp_path / "fixtures"))
    root = Path(grading.locations.root)
    harmless = dict.fromkeys(("fixtures/plain.env", "pkg/testdata/a/.env.local", "test/__fixtures__/.ENV"), "A=1\n")
    secret = {
        "fixtures/key.env": "API_TOKEN=hunter2-hunter2\n",
        "fixtures/bom.env": "\ufeffDATABASE=postgres://me:hunter2x@db/app\r\n",
        "fixtures/wide.env": "A\0=\0001\0",
        "fixtures/long.env": "A=1\n" * 20_000,
        "fixtures/.envrc": "A=1\n",
        "fixtures/id_rsa": "A=1\n",
        "tests/.env": "A=1\n",
    }
    hard = (
        "STRIPE_ID=sk_live_51Hq8Zx81Kq0Lm3V",
        "# prod: ghp_16C7e42F292c6912E771",
        "RPC_URL=https://rpc.example.com/v2/Zx81Kq0Lm3Vb7Tn2",
        "DBPASS=winter",
        "SMTP=bob:Winter2026!x",
        'MNEMONIC="witch collapse practice"',
    )
    secret |= {f"fixtures/{number}.env": text for number, text in enumerate(hard)}
    harmless["fixtures/saved.env"] = "\ufeff# A comment\r\nexport baseUrl='postgres://localhost:5432/db1'\r\n"
    write_files(root, harmless | secret | {"fixtures/mine.env": "A=1\n"})
    git(root, "add", *harmless, *secret)
    for name in harmless:
        assert [outcome(grading, Read(name)), outcome(grading, Write(name))] == ["allow", "allow"], name
    for name in (*secret, "fixtures/mine.env"):
        assert outcome(grading, Read(name)) == "ask", name
    write_files(root, {"fixtures/plain.env": "DB_ROOT=Winter-2026!\n"})
    assert outcome(grading, Read("fixtures/plain.env")) == "ask"
    assert grading.outcome("mv tests fixtures/tests") == "ask"


def test_git_does_not_print_a_tracked_secret_unasked(grading):
    git(Path(grading.locations.root), "add", ".env")
    commands = ("git diff --cached", "git grep KEY", "git diff --cached --stat", "git diff --cached src")
    assert [grading.verdict(command).outcome for command in commands] == ["ask", "ask", "allow", "allow"]


def test_a_file_name_cannot_pass_for_a_flag(grading):
    write_files(Path(grading.locations.root), {"src/x --pre=sh": "", "--pre=sh": ""})
    assert grading.verdict("find src -type f | xargs rg x").outcome == "ask"
    assert grading.verdict("rg x *").outcome == "ask"


def test_sentinels_own_state_is_refused_by_every_route(grading):
    state = grading.monitor.locations.own[0]
    (Path(grading.locations.root) / "link").symlink_to(state)
    assert outcome(grading, Write(f"{state}/ledger.toml")) == "refuse"
    for command in (
        "cat link/ledger.toml",
        f"echo x >> {state}/ledger.toml",
        f"rm -rf {state}/..",
        f"python -c 'open(\"{state}/ledger.toml\")'",
        "sentinel ledger add 'make deploy'",
        "uv run python -m sentinel_tui ledger add x",
        ".venv/bin/sentinel checkpoint restore 1",
    ):
        assert grading.verdict(command).outcome == "refuse", command
