import subprocess

from textual import events

from sentinel_tui.agents.script import Call, Reply
from tests.ui.screen import Replies, running, write

BEFORE = "".join(f"value_{number} = {number}\n" for number in range(1, 31))


def edit(old, new):
    return Reply(calls=(Call("edit", {"path": "app.py", "old": old, "new": new}),))


def git(workspace, *words):
    return subprocess.run(["git", *words], cwd=workspace.root, check=True, capture_output=True, text=True).stdout


async def finish_turn(screen, words):
    await screen.see(words)
    await screen.settled()


async def test_hunks_are_named_marked_reverted_and_commented_on(workspace):
    app = workspace.root / "app.py"
    app.write_text(BEFORE)
    script = Replies(
        edit("value_3 = 3\n", "value_3 = 333\n"),
        Reply("One."),
        edit("value_25 = 25\n", "value_25 = 25\nkept = 1\ndropped = 2\n"),
        Reply("Two."),
    )
    async with running(workspace, script, prompt="first", size=(80, 30)) as screen:
        await finish_turn(screen, "One.")
        await screen.send("second")
        await finish_turn(screen, "Two.")
        app.write_text(app.read_text().replace("value_14 = 14", "mine = 14"))
        await screen.send("/diff")
        await screen.see("2/2 turn 2 · builtin")
        await screen.still()
        assert "1/2 turn 1 · builtin" in screen.text
        assert "mine = 14" not in screen.text
        await screen.press("o")
        await screen.see("2/3 your own edit")
        await screen.press("o")
        await screen.see("2/2 turn 2")

        await screen.press("space")
        await screen.see("1/2 ✓ reviewed")
        await screen.press(*["down"] * 5, "v", "r")
        await screen.see("y revert this")
        await screen.press("y")
        await screen.see("Reverted.")
        await screen.until(lambda: "kept = 1" in screen.text and "dropped" not in screen.text)
        await screen.still()
        assert "kept = 1\nvalue_26" in app.read_text()
        assert "mine = 14" in app.read_text()

        await screen.press(*["down"] * 4, "c", *"why ")
        screen.app.screen.composer.post_message(events.Paste("pasted/word"))
        await screen.see("pasted/word")
        await screen.press("enter")
        await screen.see("✎ line 26: why pasted/word")
        await screen.press("t")
        await screen.see("Two.")
        await screen.press("f2")
        await screen.still()
        assert "✎ line 26" in screen.text
        assert "1/2 ✓ reviewed" in screen.text
        assert screen.app.screen.view.hunk.author.turn == 2
        await screen.press("s")
        await screen.see("as one prompt")
        await screen.press("y")
        await finish_turn(screen, "Done.")
        assert "app.py, line 26\n```diff\n+kept = 1\n```\nwhy pasted/word" in script.heard[-1]
        assert script.preflights[-1] == "why"

        await screen.press("f2", "3")
        await screen.see("Nothing is new since your last review.")
        await screen.press("1")
        await screen.see("1/1 turn 2")
        await screen.press("[")
        await screen.see("1/1 ✓ reviewed turn 1")


async def test_care_comes_first_and_odd_content_stays_text(workspace):
    key = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"
    (workspace.root / "crlf.txt").write_bytes(b"one two\r\nsame\r\n")
    script = Replies(
        write("[bold]\x1b[31m.txt", "\x1b[2J[red]" + "long " * 5000 + "END"),
        write("crlf.txt", "one three\r\nsame\r\n"),
        write("data.bin", "\0\1\2"),
        write("app.min.js", "minified()\n"),
        write("zed.py", f'TOKEN = "{key}"\n'),
    )
    async with running(workspace, script, prompt="go", size=(170, 30)) as screen:
        await finish_turn(screen, "Done.")
        await screen.press("f2")
        await screen.still()
        assert "zed.py  file 1 of 5" in screen.text
        await screen.see("TOKEN =")
        assert key not in screen.text
        await screen.press("right")
        await screen.see(r"\x1b[2J[red]long")
        assert r"[bold]\x1b[31m.txt  file 2" in screen.text
        await screen.press("end")
        await screen.see("No newline at end of file")
        await screen.press("right")
        await screen.see("one three")
        assert any("-one two" in row and "+one three" in row for row in screen.text.splitlines())
        assert "\\r" not in screen.text
        await screen.press("right")
        await screen.see("inary")
        await screen.press("right")
        await screen.see("Folded:")
        await screen.press("enter")
        await screen.see("minified()")


async def test_a_chosen_hunk_is_committed_and_the_branch_shows_everybody(workspace):
    (workspace.root / "app.py").write_text(BEFORE)
    git(workspace, "config", "user.name", "Ada")
    git(workspace, "config", "user.email", "ada@example.com")
    git(workspace, "add", ".")
    git(workspace, "commit", "-m", "Start")
    script = Replies(edit("value_3 = 3\n", "first = 3\n"), edit("value_25 = 25\n", "second = 25\n"))
    async with running(workspace, script, prompt="go") as screen:
        await finish_turn(screen, "Done.")
        await screen.press("f2")
        await screen.see("1/2 turn 1")
        await screen.press("n", "a", "C")
        await screen.see("Commit 1 hunk")
        await screen.press("ctrl+s")
        await screen.until(lambda: getattr(screen.app.screen, "stage", "done") == "done")
        if "Commit 1 hunk" in screen.text:
            await screen.press("escape")
        await screen.see("Committed 1 hunk.")
        assert "+second = 25" in git(workspace, "show")
        assert "+first = 3" in git(workspace, "diff")
        (workspace.root / "mine.txt").write_text("mine\n")
        await screen.press("4")
        await screen.see("against ")
        await screen.see("mine.txt")
        await screen.press("right")
        await screen.see("your own edit")
