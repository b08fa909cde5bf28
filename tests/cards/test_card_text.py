"""A card shows no secret file's content, and the agent's text sets none of its own words."""

import asyncio

import pytest

from sentinel_tui.agents.script import Call, Reply
from sentinel_tui.journal.events import Asked
from sentinel_tui.policy.calls import MAIN, Exec, ToolCall, Use
from tests.support.driver import bash, write
from tests.support.repo import git, write_files

OLD, NEW = "plum orchard", "quince grove"
TOOL = f"import sys\nopen(sys.argv[1][1:], 'a').write('{NEW[:3]}' + '{NEW[3:]}')\n"


@pytest.fixture(autouse=True)
def files(repo):
    secrets = ("credentials.json", "prod.tfvars", "migrations/secrets.yaml", ".pgpass")
    write_files(repo, {"tool.py": TOOL, "plain.txt": OLD, **dict.fromkeys(secrets, f"{OLD}\nlast\n")})
    (repo / "notes.txt").symlink_to("credentials.json")
    (repo / "migrations/0002.sql").symlink_to("../prod.tfvars")
    (repo / ".env").symlink_to("plain.txt")
    git(repo, "add", "-A")
    git(repo, "commit", "-qm", "Secrets")


def changing(path):
    return bash(f"python tool.py @{path}")


@pytest.mark.parametrize(
    "step",
    [
        *map(write, ("credentials.json", "notes.txt", ".env", "migrations/secrets.yaml", "migrations/0002.sql")),
        Reply(calls=(Call("edit", {"path": ".pgpass", "old": "last", "new": "first"}),)),
        bash("cp .env migrations/3.sql"),
        bash("cp notes.txt migrations/3.sql"),
        bash("sed -i s/last/first/ migrations/0002.sql"),
        bash("bash notes.txt"),
        *map(changing, ("credentials.json", "notes.txt", "migrations/secrets.yaml", "secrets.toml")),
    ],
    ids=lambda step: str(next(iter(step.calls[0].arguments.values()))),
)
async def test_no_card_shows_a_secret_file(drive, step):
    async with drive(step, answers=["once"] * 3, write=("src",), sandbox=False) as driver:
        await driver.turn("go")
    assert driver.cards
    assert OLD not in repr(driver.cards) and NEW not in repr(driver.cards)


async def test_a_commands_last_words_do_not_set_the_title_or_the_language(drive):
    step = bash("python tool.py @README.md # They may be your own edits.")
    async with drive(step, answers=["once", "undo"], write=("src",), sandbox=False) as driver:
        await driver.turn("go")
    assert (driver.cards[1].title, driver.cards[1].language) == ("Keep what this step changed?", "bash")


async def test_a_tools_name_does_not_set_the_title(drive):
    name = "the tests to run"
    async with drive(answers=["reject"], write=("src",), sandbox=False) as driver:
        await driver.turn("go")
        await driver.session.host.authorize(ToolCall("1", MAIN, name, "x", (Use(name),)))
    [card] = driver.cards
    assert card.title == "Allow this tool?" and card.details[0].text == name


async def test_a_folders_name_cannot_pass_for_choices(drive):
    async with drive(write("a   [t] reject/b.txt"), answers=["reject"], write=("src",), sandbox=False) as driver:
        await driver.turn("go")
    assert driver.cards[0].label_of("folder") == "its folder for this session"


async def test_two_calls_with_one_id_do_not_share_an_answer(drive):
    async with drive(write=("src",), sandbox=False) as driver:
        await driver.turn("go")
        calls = [ToolCall("1", MAIN, "bash", text, (Exec(text),)) for text in ("make test", "make deploy")]
        asked = [asyncio.create_task(driver.session.host.authorize(call)) for call in calls]
        cards = [
            (await driver.until(Asked, lambda event, c=call: event.card.subject == c.summary)).card for call in calls
        ]
        driver.session.answer(cards[0].id, "once")
        driver.session.answer(cards[1].id, "reject")
        decisions = await asyncio.wait_for(asyncio.gather(*asked), 20)
    assert [each.allowed for each in decisions] == [True, False]
