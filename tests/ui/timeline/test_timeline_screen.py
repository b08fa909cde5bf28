import subprocess

import pytest
from msgspec.structs import replace

from sentinel_tui.agents.script import Call, Reply
from sentinel_tui.checkpoints.records import Change, Checkpoint, CheckpointMetadata
from sentinel_tui.journal.events import Checkpointed
from sentinel_tui.spend.usage import Usage
from sentinel_tui.ui.session import screen as session_screen
from tests.ui.screen import Replies, bash, running, write


def texts(workspace):
    return {path.name: path.read_text() for path in workspace.root.glob("*.txt")}


def row(screen, words):
    return next((" ".join(text.strip("│").split()) for text in screen.text.splitlines() if words in text), "")


def two_files():
    return Replies(write("a.txt", "one\n"), write("b.txt", "bee\n"))


async def open_timeline(screen):
    await screen.see("Done.")
    await screen.settled()
    await screen.press("ctrl+z")
    await screen.see("Turn 1")


async def confirm(screen, verb):
    await screen.see(f"y {verb} this")
    await screen.press("y")
    await screen.until(lambda: "Newest first" not in screen.text)


async def test_a_middle_turn_is_undone_after_its_preview(workspace):
    script = Replies(write("a.txt", "from one\n"), write("b.txt", "b\n"), Reply("One."), write("c.txt", "c\n"))
    async with running(workspace, script, prompt="first") as screen:
        await screen.see("One.")
        await screen.settled()
        await screen.send("second")
        await screen.see("Done.")
        await screen.send("/undo")
        await screen.see("Turn 1 first")
        await screen.press("down", "down")
        await screen.see("-from one")
        await screen.press("enter")
        assert (workspace.root / "a.txt").exists()
        await screen.press("y")
        await screen.see("↶ Undid turn 1")
        assert [path.name for path in workspace.root.glob("*.txt")] == ["c.txt"]
        await screen.press("ctrl+z")
        await screen.see("+from one")
        await screen.press("down", "down", "down")
        await screen.see("already undone")


async def test_a_conflict_is_shown_and_cannot_be_confirmed(workspace):
    script = Replies(write("a.txt", "one\n"), write("a.txt", "two\n"))
    async with running(workspace, script, prompt="go") as screen:
        await screen.see("Done.")
        await screen.press("ctrl+z")
        await screen.see("Turn 1 go")
        await screen.press("down", "down")
        await screen.see("conflicts with later changes")
        diff = screen.app.screen.shown.diff
        later, wanted = diff.split("What the undo wants:")
        assert "-one\n+two" in later and "-two" in wanted
        await screen.see("The later change")
        await screen.press("y")
        assert "undo this" not in screen.text
        assert (workspace.root / "a.txt").read_text() == "two\n"


async def test_a_conflict_in_git_says_that_the_files_alone_can_be_undone(workspace):
    commit = "git -c user.name=a -c user.email=a@b commit -q --allow-empty -m"
    script = Replies(bash(f"echo one > a.txt && git add a.txt && {commit} agent"))
    async with running(workspace, script, prompt="go") as screen:
        await screen.see("ready: press a key")
        await screen.press("y")
        await screen.see("Done.")
        await screen.settled()
        subprocess.run(f"{commit} mine", shell=True, cwd=workspace.root, check=True)
        await open_timeline(screen)
        await screen.see("leave git as it is")


@pytest.mark.parametrize("size", [(80, 24), (140, 40)])
async def test_the_undo_preview_wraps_within_the_screen(workspace, size):
    script = Replies(write("a.txt", "".join(f"w{number} " for number in range(60)) + "\n"))
    async with running(workspace, script, size=size, prompt="go") as screen:
        await screen.see("Done.")
        await screen.press("ctrl+z")
        await screen.see("undo this")
        await screen.until(lambda: all(f"w{number} " in screen.text for number in range(60)))


@pytest.mark.parametrize(("key", "left"), [("k", {"a.txt": "mine\n"}), ("t", {})])
async def test_a_conflict_is_settled_by_a_choice_and_then_a_confirmation(workspace, key, left):
    async with running(workspace, two_files(), prompt="go") as screen:
        await screen.see("Done.")
        await screen.settled()
        (workspace.root / "a.txt").write_text("mine\n")
        await open_timeline(screen)
        await screen.see("take the earlier version")
        await screen.see("Your edits")
        await screen.press("y", key)
        await screen.see("-bee")
        assert texts(workspace) == {"a.txt": "mine\n", "b.txt": "bee\n"}
        await confirm(screen, "undo")
        assert texts(workspace) == left


async def test_one_file_is_undone_and_then_the_rest_of_its_turn(workspace):
    async with running(workspace, two_files(), prompt="go") as screen:
        await open_timeline(screen)
        await screen.press("right", "down")
        await confirm(screen, "undo")
        assert texts(workspace) == {"b.txt": "bee\n"}
        await open_timeline(screen)
        await screen.press("down")
        await confirm(screen, "undo")
        assert texts(workspace) == {}


async def test_a_restore_to_the_start_is_redone(workspace):
    async with running(workspace, two_files(), prompt="go") as screen:
        await open_timeline(screen)
        await screen.press("end", "r")
        await confirm(screen, "restore")
        assert texts(workspace) == {}
        await open_timeline(screen)
        await screen.press("R")
        await confirm(screen, "redo")
        assert texts(workspace) == {"a.txt": "one\n", "b.txt": "bee\n"}


async def test_a_marked_range_has_one_diff_and_one_undo(workspace):
    script = Replies(write("a.txt", "ay\n"), write("b.txt", "bee\n"), write("c.txt", "sea\n"))
    async with running(workspace, script, size=(80, 30), prompt="go") as screen:
        await open_timeline(screen)
        await screen.press("d", "space", "down", "down")
        await screen.until(lambda: "+bee" in screen.text and "+sea" in screen.text and "+ay" not in screen.text)
        await screen.press("y", "u")
        await confirm(screen, "undo")
        assert texts(workspace) == {"a.txt": "ay\n"}


async def test_an_earlier_session_has_its_prompt_and_its_costs(workspace, monkeypatch):
    monkeypatch.setattr(session_screen, "DOUBLE_ESCAPE_SECONDS", 60)
    steps = [
        Reply(calls=write(name, "x\n").calls, usage=Usage(size, 2000)) for name, size in (("a", 10_000), ("b", 20_000))
    ]
    async with running(workspace, Replies(*steps, Reply("Done.", usage=Usage(40_000, 0))), prompt="[b]old") as screen:
        await screen.see("Done.")
        await screen.settled()
        earlier, total = screen.view.session.id, screen.view.session.meter().cost
    async with running(workspace, Replies()) as screen:
        await screen.settled()
        await screen.press("escape", "escape")
        await screen.see("Turn 1 [b]old")
        assert row(screen, "◇ write b") == "◇ write b agent b +1 $0.09"
        start, cost = row(screen, "Turn 1").split(" $")
        assert (start, float(cost)) == (f"▸ Turn 1 [b]old {earlier} 2 files +2", pytest.approx(float(total), abs=1e-4))


async def test_it_waits_for_a_running_command_and_shows_its_step_live(workspace):
    script = Replies(write("a.txt", "one\n"), bash("until test -e go; do sleep 0.05; done; echo late > b.txt"))
    async with running(workspace, script, prompt="go") as screen:
        await screen.until(screen.view.transcript.entries.running_command)
        await screen.press("ctrl+z")
        await screen.see("Waiting for a running command to end: until")
        await screen.press("d")
        await screen.see("+one")
        (workspace.root / "go").touch()
        await screen.see("◇ bash until")
        await screen.see("+late")


async def test_no_row_is_left_out_of_a_long_history(workspace):
    async with running(workspace, two_files(), prompt="go") as screen:
        await open_timeline(screen)
        listing = screen.app.screen.list
        note = CheckpointMetadata("step", "", "main", "other", 1)
        many = [
            Checkpoint(f"{n:012}", n, replace(note, label=f"step {n}."), (Change("f", "changed"),)) for n in range(5000)
        ]
        screen.app.screen._checkpoints.update({each.id: each for each in many[:-1]})
        screen.app.screen.hear(Checkpointed(many[-1]))
        await screen.see("▸ Turn 1 go")
        assert listing.cursor == 5001
        await screen.press("home")
        await screen.see("step 4999.")


async def test_the_first_checkpoint_shows_its_progress(workspace):
    async with running(workspace, Replies()) as screen:
        await screen.settled()
        for listener in screen.view.session.timeline.progress:
            listener(120_000)
        await screen.see("first checkpoint: 120,000 files")
        await screen.view.session.timeline.open()
        await screen.until(lambda: "first checkpoint" not in screen.text)


async def test_a_sub_agents_step_names_its_role(workspace):
    handover = Reply(calls=(Call("subagent", {"role": "editor", "task": "write", "grant": {"write": ["a.txt"]}}),))
    async with running(workspace, Replies(handover, write("a.txt", "one\n"), Reply("Written.")), prompt="go") as screen:
        await open_timeline(screen)
        assert row(screen, "◇ write a.txt").startswith("◇ write a.txt editor a.txt +1")


async def test_the_preview_says_what_no_undo_takes_back(workspace):
    async with running(workspace, Replies()) as screen:
        await screen.settled()
        timeline = screen.view.session.timeline
        await timeline.before_step("call", "main", "bash ship", ("a push to origin",))
        (workspace.root / "a.txt").write_text("one\n")
        await timeline.after_step("call")
        await screen.send("/timeline")
        await screen.see("No undo takes this back: a push to origin")
        assert "y undo this" in screen.text


async def test_a_step_that_changed_only_git_is_shown_and_undone(workspace):
    async with running(workspace, Replies(bash("git branch spare")), prompt="go", size=(140, 40)) as screen:
        await screen.see("Run this command?")
        await screen.answer("y")
        await screen.see("git branch spare is made at")
        await open_timeline(screen)
        await screen.see("git branch spare is deleted")
        await confirm(screen, "undo")
        assert not (workspace.root / ".git/refs/heads/spare").exists()
