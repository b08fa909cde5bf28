import pytest

from sentinel_tui.journal.cards import Card, Choice
from sentinel_tui.ui.cards.choices import Choices
from sentinel_tui.ui.palette import palettes
from tests.ui.screen import Replies, bash, running, write


@pytest.mark.parametrize("folder", ["lib", "a/folder/whose/name/is/much/too/long/for/its/cell"])
async def test_four_choices_are_in_sight_one_key_shows_all_eight_and_a_capital_answers(workspace, folder):
    script = Replies(write(f"{folder}/a.py", "line\n" * 50), scope=())
    async with running(workspace, script, prompt="go") as screen:
        await screen.armed()
        assert "whole tree" not in screen.text and "m  more" in screen.text
        await screen.press("m")
        await screen.until(lambda: "whole tree" in screen.text.splitlines()[-8])
        now, lasting, other = (" ".join(row.strip("│").split()) for row in screen.text.splitlines()[-8:-5])
        assert now.startswith(f"this session y this file f folder {folder[:3]}") and now.endswith("t whole tree")
        assert lasting.startswith("for good a this file F folder") and lasting.endswith("T whole tree")
        assert other == "or n reject r reject with a message"
        assert f"folder {folder}/" in screen.text
        await screen.press("left_shift", "F")
        await screen.see("Done.")
        assert f'"{folder}"' in workspace.ledger_file.read_text()


async def test_a_step_beyond_the_scope_is_undone_from_its_card(workspace):
    script = Replies(bash("python3 -c \"open('README.md', 'w').write('gone')\""), scope=())
    (workspace.root / "README.md").write_text("kept\n")
    async with running(workspace, script, prompt="go") as screen:
        await screen.answer("y")
        await screen.see("Keep what this step changed?")
        await screen.answer("m")
        await screen.see("T  whole tree")
        for words in (
            "this session y keep and allow t whole tree",
            "for good a this file T whole tree",
            "or n undo them",
            "+gone",
        ):
            await screen.until(lambda words=words: words in " ".join(screen.text.split()))
        await screen.press("n")
        await screen.see("Done.")
        assert (workspace.root / "README.md").read_text() == "kept\n"


async def test_a_blocked_command_says_that_its_grants_last(workspace):
    script = Replies(bash("python3 -c \"import os; open(os.path.expanduser('~/note'), 'w')\""))
    async with running(workspace, script, prompt="go") as screen:
        await screen.armed()
        if screen.view.session.commands.why_no_sandbox:
            pytest.skip("needs a sandbox")
        assert "ask: new" in screen.text.splitlines()[0] and "m  more" in screen.text
        await screen.press("y")
        await screen.see("The sandbox blocked this command")
        await screen.armed()
        for words in ("for good a allow that u run it with no sandbox", "or n leave it blocked", "key a remembers"):
            await screen.until(lambda words=words: words in " ".join(screen.text.split()))


def test_a_questions_options_share_rows_only_where_rows_are_scarce():
    choices = tuple(Choice(str(number), "", "one of the six options") for number in range(6))
    card = Card("", "question", "", "", "", choices)
    for rows, expected in ((16, [1] * 6), (10, [2, 2, 2])):
        drawn = Choices(card, palettes()["dark"], 76, rows).draw(armed=True)
        assert [row.count("options") for row in drawn.plain.splitlines()] == expected
