import pytest

from tests.ui.screen import Replies, running, write


@pytest.mark.parametrize("folder", ["lib", "a/folder/whose/name/is/much/too/long/for/its/cell"])
async def test_all_eight_choices_are_in_sight_and_a_capital_answers(workspace, folder):
    script = Replies(write(f"{folder}/a.py", "line\n" * 50), scope=())
    async with running(workspace, script, prompt="go") as screen:
        await screen.armed()
        now, lasting, other = (" ".join(row.strip("│").split()) for row in screen.text.splitlines()[-8:-5])
        assert now.startswith(f"this session y this file f folder {folder[:3]}/"[:-1]) and now.endswith("t whole tree")
        assert lasting.startswith("for good a this file F folder") and lasting.endswith("T whole tree")
        assert other == "or n reject r reject with a message"
        assert f"folder {folder}/" in screen.text
        await screen.press("left_shift", "F")
        await screen.see("Done.")
        assert f'"{folder}"' in workspace.ledger_file.read_text()
