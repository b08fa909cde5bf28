from contextlib import nullcontext

from tests.ui.screen import Replies, running, write


def lines(*words):
    return "".join(f"{word}\r\n" for word in words).encode()


async def test_an_edit_shows_its_diff_and_its_conflicts_are_settled_by_hunk(workspace):
    file, gap, key = workspace.root / "a.txt", list("12345"), "ghp_" + "a1B2" * 9
    file.write_bytes(lines("a", *gap, "b", *gap, "c", *gap, "d"))
    script = Replies(write("a.txt", lines(key, *gap, "B", *gap, "C", *gap, "D").decode()))
    async with running(workspace, script, prompt="go", size=(80, 40)) as screen:
        await screen.see("1 +[secret]")
        assert "7 +B" in screen.text and "19 +D" in screen.text and "\\r" not in screen.text
        await screen.settled()
        [step] = [each.note.step for each in await screen.view.session.timeline.checkpoints() if each.note.step]
        assert screen.view.transcript.show_call(step) and not screen.view.transcript.show_call("other")
        mine = lines("mine", *gap, "yours", *gap, "C", *gap, "ours")
        file.write_bytes(mine)
        await screen.press("ctrl+z")
        await screen.see("hunk by hunk")
        await screen.still()
        await screen.press("s")
        await screen.see("hunk 1 of 3")
        await screen.press("k", "enter")
        await screen.see("Settle this one first")
        await screen.press("t", "b", "enter")
        await screen.see("y undo this")
        assert file.read_bytes() == mine
        await screen.press("y")
        await screen.until(lambda: "Newest first" not in screen.text)
        assert file.read_bytes() == lines("mine", *gap, "b", *gap, "c", *gap, "ours", "d")


async def test_the_editor_settles_a_copy_and_a_file_that_changed_meanwhile_stays(workspace, monkeypatch):
    file = workspace.root / "a.txt"
    file.write_text("old\n")
    async with running(workspace, Replies(write("a.txt", "new\n")), prompt="go") as screen:
        monkeypatch.setattr(screen.app, "suspend", nullcontext)
        monkeypatch.setitem(workspace.environment, "VISUAL", """sh -c 'sed -i.bak 1,2d "$1"'""")
        await screen.see("Done.")
        await screen.settled()
        file.write_text("mine\n")
        await screen.press("ctrl+z")
        await screen.see("hunk by hunk")
        await screen.still()
        await screen.press("s")
        await screen.see("hunk 1 of 1")
        await screen.press("e")
        await screen.see("line 1 still has a conflict marker")
        await screen.press("enter")
        await screen.see("Settle this one first")
        monkeypatch.setitem(workspace.environment, "VISUAL", """sh -c 'echo merged > "$1"'""")
        await screen.press("e")
        await screen.see("Settled in the editor")
        await screen.press("enter")
        await screen.see("+merged")
        await screen.press("s")
        await screen.see("Settled in the editor")
        file.write_text("later\n")
        await screen.press("enter")
        await screen.until(lambda: "has changed since" in screen.text or "conflicts with later" in screen.text)
        await screen.press("y")
        assert file.read_text() == "later\n"
