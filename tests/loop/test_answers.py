"""What becomes of an answer in the inbox, of `--open-gate` and of `notify`. Only the model is scripted."""

import asyncio
import json
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from sentinel_tui.agents.script import Reply
from sentinel_tui.journal.events import LoopEnded, Parked, Unparked
from sentinel_tui.journal.options import Options
from sentinel_tui.loop import notify
from sentinel_tui.sandbox.sandbox import Sandbox
from sentinel_tui.session.session import Session
from sentinel_tui.workspace.workspace import Workspace
from tests.support.command import run_sentinel
from tests.support.driver import Driver, bash
from tests.support.mock_site import serve_site
from tests.support.model_server import ModelServer, replies
from tests.support.repo import git, write_files

GENERATOR = """import pathlib, time
pathlib.Path(f"app/migrations/{time.time_ns()}_drop.sql").write_text("DROP TABLE users;\\n")
pathlib.Path("dev.db").write_text("migrated")
"""
GENERATE = bash("python gen.py")


@pytest.fixture
def sentinel(repo, environment):
    write_files(repo, {"gen.py": GENERATOR, "app/migrations/1_start.sql": "", ".gitignore": "dev.db\n.env\n"})
    write_files(repo, {"dev.db": "old"})

    def run(*words):
        ran = run_sentinel(repo, {**environment, "SENTINEL_ASK": "irreversible"}, *words)
        if "no sandbox here" in ran.stdout or "cannot be traced" in ran.stdout:
            pytest.skip("Writes are not traced here")
        return ran

    return run


def waiting(sentinel):
    return [json.loads(line) for line in sentinel("inbox", "--json").stdout.splitlines()]


def start(sentinel, server, *options):
    return sentinel("run", "Go", "--base-url", server.openai_url, "--price", "1,1", *options)


def generated(repo):
    return list(repo.glob("app/migrations/*_drop.sql"))


def test_a_generated_migration_is_parked_as_its_gate_and_a_yes_covers_one_more_run(sentinel, repo):
    script = replies(GENERATE, GENERATE, "Refused.", GENERATE, "Done.")
    with ModelServer(script) as server:
        first = start(sentinel, server, "--write", "src")
        [parked] = waiting(sentinel)
        assert (first.returncode, parked["card"]["kind"], generated(repo)) == (4, "gate", [])
        assert (repo / "dev.db").read_text() == "old"
        radius = parked["card"]["details"][0]
        assert radius["title"].startswith("Blast radius") and "users" in radius["text"]
        sentinel("inbox", parked["id"], "y")
        resumed = sentinel("run", "--resume")
        assert (resumed.returncode, len(generated(repo)), waiting(sentinel)) == (0, 1, []), resumed.stdout
        assert "has now allowed" in repr(server.requests[-1].body)
        assert "Blast radius of app/migrations/" in resumed.stdout


def test_the_command_offered_after_an_answer_goes_past_the_limit_and_the_summary_names_an_unused_yes(sentinel, repo):
    write_files(repo, {"src/a.py": ""})
    commit = bash("git add app && git -c user.name=a -c user.email=a@b.test commit -qm Drop")
    with ModelServer(replies(bash("echo x > notes.txt"), "Refused.", GENERATE, commit, "Done.")) as server:
        options = ("--write", "src", "--open-gate", "app", "--until", "ls app/migrations/*_drop.sql", "--rounds", "1")
        assert start(sentinel, server, *options).returncode == 3
        [parked] = waiting(sentinel)
        offered = sentinel("inbox", parked["id"], "y").stdout.partition("Go on with: sentinel ")[2]
        resumed = sentinel(*offered.split())
    summary = resumed.stdout
    assert resumed.returncode == 4 and "the agent has not done what you allowed" in summary
    assert "Commits: " in summary and "_drop.sql: A new migration." in summary
    assert "You allowed, but the agent did not try again: bash echo x > notes.txt" in summary
    assert "Refused: " not in summary


@pytest.mark.parametrize("first", ["echo x > notes.txt", "python -c \"open('notes.txt', 'w')\""])
def test_a_run_is_not_done_until_a_yes_is_acted_on_in_any_way(sentinel, first):
    with ModelServer(replies(bash(first), "Refused.", "I leave it.", bash("touch notes.txt"), "Done.")) as server:
        start(sentinel, server, "--write", "src")
        [parked] = waiting(sentinel)
        sentinel("inbox", parked["id"], "y")
        assert [sentinel("run", "--resume").returncode for _ in range(2)] == [4, 0]


@pytest.mark.parametrize(("key", "ending"), [("y", " | tail"), ("a", "")])
def test_a_run_is_not_done_until_a_yes_to_a_connection_is_acted_on(sentinel, repo, key, ending):
    with ModelServer(replies("Unused.")) as service:
        address = urlsplit(service.openai_url)
        write_files(repo, {"fetch.py": f"import socket\nsocket.create_connection({address.hostname, address.port})\n"})
        script = replies(bash("python fetch.py | tail"), "No.", "Later.", bash(f"python fetch.py{ending}"), "Done.")
        with ModelServer(script) as server:
            start(sentinel, server)
            [parked] = waiting(sentinel)
            sentinel("inbox", parked["id"], key)
            idle, busy = sentinel("run", "--resume"), sentinel("run", "--resume")
    assert (idle.returncode, busy.returncode) == (4, 0)
    assert "the agent has not done what you allowed (python fetch.py | tail)" in idle.stdout


@pytest.mark.parametrize(("path", "code"), [("app/migratons", 2), ("ap/migrations", 0)])
def test_a_mistyped_open_gate_is_pointed_out(sentinel, path, code):
    with ModelServer(replies("Done.")) as server:
        ran = start(sentinel, server, "--open-gate", path)
    assert ran.returncode == code and "Did you mean app/migrations?" in ran.stderr


def test_a_generator_that_could_reach_a_database_is_stopped_before_it_writes(sentinel, repo):
    sentinel("ledger", "add", "--host", "localhost:5432")
    with ModelServer(replies(GENERATE, "Refused.", GENERATE, "Done.")) as server:
        assert "Traceback" in start(sentinel, server, "--write", "src", "--json").stdout
        [parked] = waiting(sentinel)
        assert parked["card"]["kind"] == "gate" and "every gate in app/migrations" in parked["card"]["why"][0]
        sentinel("inbox", parked["id"], "y")
        resumed = sentinel("run", "--resume")
    assert (resumed.returncode, len(generated(repo))) == (0, 1), resumed.stdout


def test_open_gate_opens_only_the_gates_there_and_is_kept_on_resume(sentinel, repo):
    others = bash("echo x > .github/workflows/a.yml"), bash("echo x > app/views.py")
    with ModelServer(replies(GENERATE, *others, "Refused.", GENERATE, "Done.")) as server:
        first = start(sentinel, server, "--write", "src", "--open-gate", "app/")
        assert "Blast radius of app/migrations/" in first.stdout and "users" in first.stdout
        questions = waiting(sentinel)
        assert [each["card"]["kind"] for each in questions] == ["gate", "approval"]
        sentinel("inbox", questions[0]["id"], "n")
        sentinel("inbox", questions[1]["id"], "reject", "Use a view instead")
        sentinel("run", "--resume")
        assert "Use a view instead" in repr(server.requests[-1].body)
    assert (len(generated(repo)), waiting(sentinel)) == (2, [])
    outside = sentinel("run", "Go", "--open-gate", "../elsewhere")
    assert outside.returncode == 2 and "outside the repository" in outside.stderr


def test_a_yes_to_what_each_run_of_the_check_needs_lasts_for_the_loop(sentinel, repo):
    write_files(repo, {".env": "A_KEY=1\n", "check.py": "open('.env').read(); open('src/done')\n"})
    script = replies(bash("python check.py"), "Refused.", bash("python check.py"), bash("touch src/done"), "Done.")
    with ModelServer(script) as server:
        start(sentinel, server, "--write", "src", "--until", "python check.py", "--rounds", "1")
        [parked] = waiting(sentinel)
        assert "for this session" in sentinel("inbox", parked["id"], "y").stdout
        resumed = sentinel("run", "--resume", "--rounds", "2")
    assert (resumed.returncode, waiting(sentinel)) == (0, []), resumed.stdout


def test_notify_hears_each_question_and_the_end_with_no_secret_and_fails_aloud_once(sentinel, repo, environment):
    environment["MY_TOKEN"] = "tok-4f9a8b7c6d5e4f3a2b1c"
    settings = Workspace.find(repo, environment).config
    write_files(settings, {"config.toml": "notify = 'cat >> ~/heard; exit 3'\n"})
    with ModelServer(replies(bash(f"echo {environment['MY_TOKEN']} > a.txt"), "Refused.")) as server:
        ran = start(sentinel, server, "--write", "src")
    heard = (Path(environment["HOME"]) / "heard").read_text()
    assert [json.loads(line)["type"] for line in heard.splitlines()] == ["Parked", "LoopEnded"]
    assert environment["MY_TOKEN"] not in heard
    assert (ran.stdout + ran.stderr).count("failed with exit code 3") == 1
    write_files(repo, {".sentinel.toml": "notify = 'true'\n"})
    assert "notify: there is no such key" in sentinel("run", "Go").stderr


def test_a_notify_command_that_hangs_is_stopped(repo, environment, monkeypatch, capsys):
    monkeypatch.setattr(notify, "TIME_LIMIT", 0.05)
    workspace = Workspace.find(repo, environment)
    workspace.config.mkdir(parents=True, exist_ok=True)

    async def end():
        notifier = notify.Notifier(["sleep", "60"], workspace=workspace, session="a", redact=str, warn=pytest.fail)
        notifier.send(LoopEnded("done", "Done."))
        await notifier.close()

    asyncio.run(end())
    assert "was stopped after" in capsys.readouterr().err


async def test_where_writes_are_not_traced_a_yes_to_a_blocked_migration_does_not_stop_the_run(
    workspace, repo, monkeypatch
):
    async def untraced(*_):
        return "Writes cannot be traced."

    monkeypatch.setattr(Sandbox, "_start_tracing", untraced)
    write_files(repo, {"gen.sh": "echo 'DROP TABLE a;' > app/migrations/2_drop.sql", "app/migrations/1_start.sql": ""})
    script = replies(*[bash("sh gen.sh"), Reply("Done.")] * 2)
    options = Options(agent="builtin", loop=True, write=("src",), exec=("sh gen.sh",))
    async with Driver(Session(workspace, options, script=script, attended=False)) as driver:
        driver.session.subscribe(driver.session.inbox.hear)
        await driver.turn("Go on.")
        if driver.session.commands.why_no_sandbox:
            pytest.skip("There is no sandbox here")
        [parked] = driver.of(Parked)
        assert (parked.card.kind, generated(repo)) == ("gate", [])
        driver.session.inbox.hear(Unparked(parked.id, "once"))
        await driver.turn("Again.")
        assert not driver.session.current_turn.is_halted
    assert (len(generated(repo)), len(driver.of(Parked))) == (1, 1)


def test_a_yes_is_used_when_its_command_runs_again_and_leaves_other_files(sentinel, repo):
    write_files(repo, {"src/a.py": "", "build.sh": "test -e src/tried || touch half-built; touch src/tried"})
    with ModelServer(replies(bash("sh build.sh"), "Refused.", bash("sh build.sh"), "Done.")) as server:
        assert start(sentinel, server, "--write", "src", "--exec", "sh build.sh").returncode == 4
        [parked] = waiting(sentinel)
        sentinel("inbox", parked["id"], "y")
        resumed = sentinel("run", "--resume")
    assert (resumed.returncode, (repo / "half-built").exists()) == (0, False), resumed.stdout


def test_a_committed_dependency_is_still_new_on_resuming_and_one_yes_covers_an_edit_by_sed(sentinel, repo, environment):
    write_files(repo, {"requirements.txt": "old-one\n"})
    git(repo, "add", "requirements.txt")
    git(repo, "commit", "-m", "Declare a dependency")
    commit = bash("git -c user.name=a -c user.email=a@b.test commit -qam More")
    add = bash("sed -i '1i second' dev-requirements.txt")
    write_files(repo, {"dev-requirements.txt": "old-one\n"})
    script = replies(bash("echo first > requirements.txt"), commit, add, "Refused.", add, "Done.")
    with serve_site() as index, ModelServer(script) as server:
        environment["PIP_INDEX_URL"] = f"{index.url}/simple"
        check = "pip download --retries 0 -r requirements.txt; true"
        assert start(sentinel, server, "--write", "requirements.txt", "--until", check).returncode == 4
        edit, download = waiting(sentinel)
        assert ["second" in edit["card"]["why"][0], "first" in download["card"]["why"][0]] == [True, True]
        sentinel("inbox", edit["id"], "y")
        assert sentinel("run", "--resume").returncode == 4
    assert [each["id"] for each in waiting(sentinel)] == [download["id"]]
    assert set(index.paths) == {"/simple/old-one/"} and "second" in (repo / "dev-requirements.txt").read_text()
