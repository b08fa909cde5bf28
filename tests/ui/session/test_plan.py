"""Plan mode, the to-do list and questions with several answers, on screen."""

from sentinel_tui.agents.protocol import Question
from sentinel_tui.agents.script import Reply
from sentinel_tui.policy.calls import MAIN, Todo
from tests.ui.screen import Replies, running, write
from tests.ui.test_hostile_text import WORSE, check


async def test_a_plan_is_rendered_and_one_key_approves_it_with_its_files(workspace):
    plan = Reply(f"# The plan\n\n1. Add **one** line to `notes.txt`.\n2. {WORSE}")
    script = Replies(plan, write("notes.txt", "one\n"), scope=())
    async with running(workspace, script) as screen:
        await screen.press("shift+tab")
        await screen.until(lambda: "plan mode" in screen.text.splitlines()[0])
        await screen.send("Add a line.")
        await screen.armed()
        card = screen.view.card.body.visible_text()
        assert "may edit notes.txt" in card and "Add one line to notes.txt." in card and "#" not in card
        await check(screen)
        await screen.answer("y")
        await screen.see("Done.")
        assert "plan mode" not in screen.text.splitlines()[0]
    assert (workspace.root / "notes.txt").read_text() == "one\n"


async def test_the_to_do_list_makes_way_for_a_question_with_several_answers(workspace):
    async with running(workspace, Replies(), prompt="go") as screen:
        await screen.see("Done.")
        await screen.settled()
        host = screen.view.session.host
        done = [Todo(f"Step {number}", "completed") for number in range(6)]
        host.note_todos([*done, Todo("Test it", "in_progress"), Todo(WORSE)])
        await check(screen)
        assert "6 of 8 done" in screen.text and "▸ Test it" in screen.text and "Step 0" not in screen.text

        question = Question("Which?", ("red", "green", "blue", "black", "white"), allows_many=True)
        asking = screen.app.run_worker(host.ask(MAIN, question))
        await screen.see("6 of 8 done · Test it")
        await screen.answer("enter")
        await screen.press("5", "2", "1", "2")
        await screen.see("[x] white")
        assert "[ ] green" in screen.text
        await screen.press("enter")
        assert await asking.wait() == "red, white"

        host.note_todos(done)
        await screen.see("6 of 6 done")
        await screen.send("next")
        await screen.until(lambda: "6 of 6 done" not in screen.text)
