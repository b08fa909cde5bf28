"""What the two agents with a plugin have in common, against their real programs. Only the model is scripted."""

import pytest

from sentinel_tui.agents.templates import Template, filled_in
from sentinel_tui.journal.cards import PICKED
from sentinel_tui.journal.events import Called, Finished
from tests.agents.rigs.base import rig_for, use
from tests.agents.test_conformance import changes, endings, heard, script, session
from tests.support.model_server import ModelServer
from tests.support.repo import write_files

OWN_COMMANDS = {
    ".gemini/commands/greet.toml": 'prompt = "Greet {{args}} warmly. !{touch ran} @{.env}"',
    ".config/opencode/command/greet.md": "Greet $1 warmly. !`touch ran` @.env",
}
OPTIONS = [{"label": label, "description": f"Use {label}"} for label in ("Redis", "SQLite", "Files")]
ASKED = {"question": "Which stores?", "header": "Stores", "options": OPTIONS}
QUESTIONS = {
    "gemini": use("ask_user", questions=[ASKED | {"type": "choice", "multiSelect": True}]),
    "opencode": use("question", questions=[ASKED | {"multiple": True}]),
}


@pytest.mark.third_party
@pytest.mark.parametrize("name", QUESTIONS)
async def test_a_command_stays_text_a_question_is_answered_and_a_bad_call_has_a_row(name, repo, environment):
    write_files(repo, {".env": "NAME=not-for-the-model\n"})
    with ModelServer() as server:
        rig = rig_for(name, repo, environment, server)
        write_files(rig.home, OWN_COMMANDS)
        before = changes(rig)
        todos = {"gemini": "write_todos", "opencode": "todowrite"}[name]
        async with session(rig, (PICKED.value, "Redis, Files")) as driver:
            script(rig, use("absent"), use(todos, wrong=1), QUESTIONS[name])
            await driver.turn("/greet Ada")
    assert "Greet Ada warmly." in heard(rig)
    assert "not-for-the-model" not in heard(rig)
    assert changes(rig) == before
    assert PICKED in driver.cards[0].choices
    assert "Redis, Files" in server.requests[-1].request.messages[-1].text
    assert driver.of(Called)[0].summary == "absent"
    assert [event.ok for event in driver.of(Finished)] == [False, False, True]
    assert endings(driver) == ["done"]


@pytest.mark.parametrize(
    ("template", "prompt", "expected"),
    [
        ("Fix it.", "/x in app.py", "Fix it.\n\nin app.py"),
        ("A $ARGUMENTS B {{args}}", r"/x \1 $1", r"A \1 $1 B \1 $1"),
        ("$2 from $1", '/x "the top" all else', "all else from the top"),
        ("$1|$2|$3", "/x it's so", "it's|so|"),
        ("Fix it.", "/xy z", "/xy z"),
    ],
)
def test_a_command_is_filled_in(template, prompt, expected):
    assert filled_in(prompt, {"x": Template(template)}) == expected
