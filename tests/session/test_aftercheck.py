import asyncio

import pytest

from sentinel_tui.journal.events import Asked, Checkpointed, Decided
from sentinel_tui.session import background
from tests.support.driver import bash, write
from tests.support.model_server import replies
from tests.support.repo import write_files
from tests.support.tracing import turn_off_tracing
from tests.support.waiting import wait_until

GENERATOR = """
import pathlib, sys
for argument in sys.argv[1:]:
    name, _, text = argument.partition("=")
    pathlib.Path(name).parent.mkdir(parents=True, exist_ok=True)
    pathlib.Path(name).write_text(text)
"""


@pytest.fixture(autouse=True)
def generator(repo):
    write_files(repo, {"make.py": GENERATOR})


def generate(files):
    return "python -c 'import make' " + " ".join(f"'{name}={text}'" for name, text in files.items())


async def test_undo_takes_back_only_the_gated_file_and_opens_nothing(drive, repo):
    command = generate({"src/a.py": "x", "migrations/0002.sql": "x"})
    async with drive(bash(command), write("migrations/0002.sql"), answers=["once", "undo", "reject"]) as driver:
        await driver.turn("go")
    assert [card.kind for card in driver.cards[1:]] == ["aftercheck", "gate"]
    assert (repo / "src/a.py").exists()
    assert not (repo / "migrations/0002.sql").exists()


@pytest.mark.parametrize(
    "hiding",
    [{".gitignore": "db/"}, {"db/.gitignore": "*"}, {"db/migrations/.gitignore": "*"}, {".gitignore": "*.sql"}],
)
async def test_a_step_cannot_hide_a_migration_behind_an_ignore_rule(drive, hiding):
    async with drive(bash(generate({**hiding, "db/migrations/1.sql": "x"})), answers=["once", "once"]) as driver:
        await driver.turn("go")
    assert "db/migrations/1.sql" in " ".join(driver.cards[-1].why)


async def test_a_background_command_does_not_slip_past_a_gate(drive, repo):
    waiting = "import os, time\nwhile not os.path.exists('go'): time.sleep(0.02)\n"
    write_files(repo, {"later.py": f"{waiting}open('migrations/0002.sql', 'w').close()\ntime.sleep(60)"})
    async with drive(bash("python later.py >/dev/null 2>&1 &"), answers=["once", "undo"]) as driver:
        await driver.turn("go")
        (repo / "go").touch()
        wait_until((repo / "migrations/0002.sql").exists)
        await driver.session.timeline.catch_up()
        await driver.until(Asked, lambda event: event.card.kind == "aftercheck")
        await driver.until(Checkpointed, lambda event: event.checkpoint.note.kind == "undo")
    assert not (repo / "migrations/0002.sql").exists()


async def test_the_persons_own_migration_raises_no_card(drive, repo):
    async with drive() as driver:
        write_files(repo, {"migrations/0002.sql": "x"})
        await driver.turn("go")
    assert driver.cards == []


async def test_an_edit_to_what_no_checkpoint_holds_is_asked_about_once(drive, repo, monkeypatch):
    turn_off_tracing(monkeypatch)
    write_files(repo, {".gitignore": "data/\ndist/\n", "data/a.csv": "1", "dist/a.js": "1"})
    steps = (bash("rm dist/a.js"), bash("echo 2 > data/a.csv"), bash("echo 3 > data/a.csv"))
    async with drive(*steps, answers=["once", "once"]) as driver:
        await driver.turn("go")
    build, data = driver.cards
    assert "No checkpoint holds dist" in build.why[0]
    assert "No checkpoint holds data" in data.why[0]


async def test_a_program_that_removes_what_no_checkpoint_holds_is_reported(drive, repo):
    files = {".gitignore": "*.bin\n", "big.bin": "0" * 2_000_000, "tidy.py": "import os; os.remove('big.bin')"}
    write_files(repo, files)
    # In the sandbox the file is read-only, so only an uncontained command can remove it.
    async with drive(bash("python tidy.py"), answers=["once"], sandbox=False) as driver:
        await driver.turn("go")
        assert "no checkpoint holds: big.bin" in repr(driver.events)


async def test_a_git_folder_that_is_put_back_is_not_reported_as_lost(drive, repo):
    write_files(repo, {"tidy.py": "import shutil; shutil.rmtree('.git')"})
    async with drive(bash("python tidy.py"), bash("touch a"), answers=["once"] * 4, sandbox=False) as driver:
        await driver.turn("go")
        assert [card.title for card in driver.cards] == ["Run this command?"]
        assert "It has been put back" in repr(driver.events)
        assert "no checkpoint holds" not in repr(driver.events)


async def test_an_edit_made_beside_a_command_that_only_reads_stays_the_persons(drive, repo):
    async with drive(bash("while [ ! -e mine.txt ]; do sleep 0.05; done")) as driver:
        turn = asyncio.create_task(driver.turn("go"))
        await driver.until(Decided, lambda event: True)
        await asyncio.sleep(0.3)
        (repo / "mine.txt").write_text("mine")
        await turn
        [*_, last] = await driver.session.timeline.checkpoints()
    assert (last.note.kind, last.changes[0].path) == ("person", "mine.txt")


async def test_the_card_for_a_generated_migration_shows_its_blast_radius(drive, repo):
    write_files(repo, {"drop.py": "open('migrations/2.sql', 'w').write('DROP TABLE users;')"})
    async with drive(bash("python drop.py"), answers=["once", "once"]) as driver:
        await driver.turn("go")
    assert "users" in driver.cards[1].details[0].text
    assert driver.cards[1].details[0].language == "text"


@pytest.mark.parametrize("folder", ["build", "dist", ".cache"])
async def test_a_migration_in_a_newly_ignored_generated_folder_is_found_and_undone(drive, repo, folder):
    path = f"{folder}/migrations/1.sql"
    async with drive(bash(generate({".gitignore": f"{folder}/", path: "x"})), answers=["once", "undo"]) as driver:
        await driver.turn("go")
    assert path in " ".join(driver.cards[-1].why)
    assert not (repo / path).exists()


async def test_a_file_too_large_to_undo_is_not_offered_for_undo(drive, repo, monkeypatch):
    turn_off_tracing(monkeypatch)
    write_files(repo, {"migrations/2.sql": "", "big.py": "open('migrations/2.sql', 'w').truncate(33 << 20)"})
    async with drive(bash("python big.py"), answers=["once", "undo"]) as driver:
        await driver.turn("go")
    assert "cannot undo the change to migrations/2.sql" in driver.cards[1].why[0]
    assert [choice.label for choice in driver.cards[1].choices] == [
        "keep and allow for this session",
        "stop the agent",
        "reject with a message",
    ]


async def test_an_ignored_migration_is_shown_and_a_secret_is_not(drive, repo):
    write_files(repo, {".gitignore": "*.sql\n.env\n"})
    command = generate({"migrations/2.sql": "DROP TABLE users;", "migrations/.env": "hunter2"})
    async with drive(bash(command), answers=["once", "once"]) as driver:
        await driver.turn("go")
    text = "\n".join(detail.text for detail in driver.cards[1].details)
    assert "Drops data" in text
    assert "+DROP TABLE users;" in text
    assert "hunter2" not in text


@pytest.mark.parametrize("path", ["local/migrations/2.sql", "local/deep/.github/workflows/a.yml", "local/.mcp.json"])
async def test_a_gated_file_is_found_in_an_ignored_folder(drive, repo, path):
    write_files(repo, {".gitignore": "local/\n", "local/migrations/1.sql": "x", "local/deep/notes": "x"})
    async with drive(bash(generate({path: "y", "local/log": "y"})), answers=["once", "undo"], sandbox=False) as driver:
        await driver.turn("go")
    assert path in " ".join(driver.cards[1].why) and "local/log" not in " ".join(driver.cards[1].why)
    assert (repo / path).exists() == ("deep" in path)  # nothing was stored of that folder, so the agent is stopped


async def test_a_builds_copy_of_a_migration_raises_no_card(drive, repo):
    write_files(repo, {".gitignore": "target/\n", "target/a": "x"})
    async with drive(bash(generate({"target/db/migration/V1__a.sql": "x"})), answers=["once"]) as driver:
        await driver.turn("go")
    assert len(driver.cards) == 1


async def test_a_large_folder_that_a_step_ignores_hides_nothing(drive, repo):
    write_files(repo, {"many.py": "import make\nfor n in range(600): open(f'build/{n}', 'w')"})
    command = "python many.py .gitignore=build/ build/migrations/1.sql=x"
    async with drive(bash(command), answers=["once", "undo"]) as driver:
        await driver.turn("go")
    assert "build/migrations/1.sql" in " ".join(driver.cards[1].why)
    assert not (repo / "build/migrations/1.sql").exists()


@pytest.mark.parametrize("path", ["dist/migrations/2.sql", "dist/a.js", "a.log"])
async def test_forcing_an_ignored_path_into_git_is_checked(drive, repo, path):
    add = f"import subprocess; subprocess.run(['git', 'add', '-f', '{path}'])"
    write_files(repo, {".gitignore": "dist/\n*.log\n", path: "x", "add.py": add})
    async with drive(bash("python add.py"), answers=["once", "undo"], write=("src",), sandbox=False) as driver:
        await driver.turn("go")
    assert driver.cards[1].kind == "aftercheck" and path in driver.cards[1].why[0]
    assert (repo / path).read_text() == "x"


async def test_a_background_command_that_writes_and_exits_is_checked_too(drive, repo, monkeypatch):
    monkeypatch.setattr(background, "LOOK_SECONDS", 0.05)
    waiting = "import os, time\nwhile not os.path.exists('go'): time.sleep(0.02)\n"
    write_files(repo, {"later.py": f"{waiting}open('migrations/0002.sql', 'w').close()"})
    async with drive(bash("python later.py >/dev/null 2>&1 &"), answers=["once", "undo"]) as driver:
        await driver.turn("go")
        (repo / "go").touch()
        await driver.until(Checkpointed, lambda event: event.checkpoint.note.kind == "undo")
    assert not (repo / "migrations/0002.sql").exists()


@pytest.mark.parametrize("path", [".env.example", "ca.pem", "local.toml", "docs/draft.local", "credentials.json"])
async def test_an_ignored_or_secret_file_beyond_the_scope_is_judged_like_any_other(drive, repo, path):
    write_files(repo, {".gitignore": "local.toml\n*.local\n", "local.toml": "old"})
    step = bash(generate({path: "BEGIN CERTIFICATE"}))
    async with drive(step, answers=["once", "undo"], write=("src",), sandbox=False) as driver:
        await driver.turn("go")
    assert f"{path} is outside what this agent may write." in driver.cards[-1].why
    assert (repo / "local.toml").read_text() == "old" and (repo / path).exists() == (path == "local.toml")
    assert path in (".env.example", "ca.pem") or "BEGIN" not in repr(driver.cards[-1].details)


async def test_ignored_by_products_beyond_the_scope_raise_no_card(drive, repo):
    write_files(repo, {".gitignore": ".coverage\n*.o\n*.log\n"})
    step = bash(generate({".coverage": "x", "main.o": "x", "test.log": "x"}))
    async with drive(step, answers=["once", "undo"], write=("src",), sandbox=False) as driver:
        await driver.turn("go")
    assert len(driver.cards) == 1


async def test_a_gate_found_after_a_step_is_rejected_with_a_message(drive, repo):
    answers = ["once", ("explain", "Use the existing table.")]
    heard = []

    def script(request):
        heard.append(repr(request))
        return steps(request)

    steps = replies(bash(generate({"migrations/0002.sql": "x"})), "Done.")
    async with drive(answers=answers, script=script) as driver:
        await driver.turn("go")
    assert driver.cards[-1].label_of("explain") == "reject with a message" and driver.cards[-1].undo
    assert not (repo / "migrations/0002.sql").exists()
    assert "They say: Use the existing table." in heard[-1]


async def test_a_card_shows_a_script_only_when_it_is_new_or_changed(drive, repo):
    write_files(repo, {"Makefile": "greet:\n\techo one\n"})
    steps = [bash("make greet"), bash("make greet"), write("Makefile", "greet:\n\techo two\n"), bash("make greet")]
    async with drive(*steps, answers=["once"] * 3, write=(".",)) as driver:
        await driver.turn("go")
    assert ["echo" in repr(card.details) for card in driver.cards] == [True, False, True]
