"""What `sentinel --native` does around any agent's screen. Pi stands for them all, since it starts soonest."""

import re
import shlex
import shutil
import signal
import subprocess
from contextlib import suppress

import psutil
import pytest

from sentinel_tui.agents.script import Reply
from tests.agents.rigs.base import GREETING_SKILL
from tests.agents.test_conformance import ready_rig, script
from tests.support.command import as_arguments, run_sentinel
from tests.support.repo import write_files
from tests.support.terminal import SENTINEL, Terminal
from tests.support.waiting import alive, children_with, has_terminal, wait_until


@pytest.fixture
def rig(repo, environment):
    with ready_rig("pi", repo, environment) as rig:
        rig.use_own_screen()
        yield rig


def words(rig, *more):
    return ["--native", *as_arguments(rig.options), "--write=.", *more]


def agent_of(process):
    return next(
        each for each in children_with("pi", process.pid) if has_terminal(each) and each.name() in ("pi", "node")
    )


def bring_back(shell, seen, *processes):
    shell.wait_until(lambda: "Stopped" in shell.output[seen:], "the shell to take over")
    shell.type("fg\r")
    shell.wait_until(lambda: all(each.status() != psutil.STATUS_STOPPED for each in processes), "the job to go on")


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        (["--agent=gemini"], "Gemini CLI runs only in Sentinel's screen"),
        (["--agent=pi", "--worktree", "--", "--extension=x.ts"], "Pi cannot be supervised with --extension: "),
        (["--agent=codex", "--team"], "Codex has no supervised sub-agents"),
        (["--agent=pi", "--pane"], "--pane needs --native, and a terminal inside tmux"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_made(given, complaint, repo, environment):
    with Terminal(["--native", *given], cwd=repo, environment=environment) as terminal:
        assert terminal.wait_for_exit() == 2
        assert complaint in terminal.output
    assert not (repo / ".git/worktrees").exists()


@pytest.mark.third_party
def test_from_a_shell_it_asks_first_suspends_and_puts_the_terminal_right_after_a_crash(rig):
    write_files(rig.repo, GREETING_SKILL)
    script(rig, rig.write("made.txt", "made\n"), Reply("All written."))
    environment = rig.environment | {"PS1": "shell> "}
    with rig.screen(["--norc"], cwd=rig.repo, environment=environment, program=shutil.which("bash")) as shell:
        shell.wait_for("shell>")
        at_first = shell.state()
        shell.type(shlex.join([str(SENTINEL), *words(rig, "write it")]) + "\r")
        shell.wait_for("1  trust and load it")
        shell.wait_for("then Enter:")
        shell.type("1\r")
        shell.wait_for("All written.")
        shell.wait_for(re.compile(r"Sentinel · \$0\.\d*[1-9]\d* of \$10\.00"))
        assert "Greets" in str(rig.server.requests[0].body)
        (sentinel,) = psutil.Process(shell.pid).children()
        agent = agent_of(sentinel)

        # An agent stops either its whole process group or itself alone.
        seen = len(shell.output)
        shell.press("ctrl+z")
        bring_back(shell, seen, agent, sentinel)
        # Pi asks the terminal about itself before it draws. Stopped now, it would leave the answer to the shell.
        shell.wait_until(lambda: "Sentinel · " in shell.output.rpartition("shell> ")[2], "Pi to draw again")
        shell.type("still here")
        shell.wait_for("still here")
        seen = len(shell.output)
        agent.suspend()
        bring_back(shell, seen, agent, sentinel)

        sentinel.send_signal(signal.SIGINT)
        agent.kill()
        undo = shell.wait_for(re.compile("To undo: +sentinel (.*)"))[1]
        shell.wait_for("1 turn, 1 file changed")
        shell.wait_for("Pi ended with signal 9.")
        shell.type("echo status $?\r")
        shell.wait_for("status 137")
        shell.wait_until(lambda: shell.state() == at_first, "the terminal's modes to be as they were")
    assert run_sentinel(rig.repo, rig.environment, *undo.split(), "--yes").returncode == 0
    assert not (rig.repo / "made.txt").exists()


@pytest.mark.third_party
def test_the_launcher_hands_over_to_a_worktree_and_a_hang_up_ends_everything(rig):
    script(rig, rig.write("made.txt", "made\n"), Reply("All written."))
    given = ["--native", "--worktree", "--write=.", f"--model={rig.model}", "write it"]
    with rig.screen(given, cwd=rig.repo, environment=rig.environment) as screen:
        screen.wait_for(re.compile("Native +● on"))
        screen.wait_for("● Pi")
        screen.press("enter")
        screen.wait_for("All written.")
        sentinel = psutil.Process(screen.pid)
        family = sentinel.children(recursive=True)
        sentinel.send_signal(signal.SIGHUP)
        assert screen.wait_for_exit() == 128 + signal.SIGHUP
        assert "To land its work: sentinel merge" in screen.output
    assert not (rig.repo / "made.txt").exists()
    wait_until(lambda: not any(alive(each.pid) for each in family))


@pytest.mark.third_party
@pytest.mark.skipif(not shutil.which("tmux"), reason="tmux is not installed")
def test_in_tmux_a_pane_lasts_as_long_as_the_session_and_the_agents_error_is_not_overwritten(rig, tmp_path):
    def tmux(*words):
        command = ["tmux", "-S", tmp_path / "s", "-f", "/dev/null", *words]
        return subprocess.check_output(command, env=rig.environment, text=True)

    def panes():
        return tmux("list-panes", "-F", "#{pane_width}").split()

    try:
        tmux("new-session", "-d", "-x", "160", "-y", "30", "-c", rig.repo, "bash", "--norc")
        tmux("send-keys", shlex.join([str(SENTINEL), *words(rig)]), "Enter")
        wait_until(lambda: "then Enter:" in tmux("capture-pane", "-p"))
        tmux("send-keys", "1", "Enter")
        wait_until(lambda: "Sentinel · " in tmux("capture-pane", "-p"))
        assert panes() == ["99", "60"]
        wait_until(lambda: "of $10.00" in tmux("capture-pane", "-p", "-t", "%1"))
        tmux("send-keys", "C-d")
        wait_until(lambda: panes() == ["160"])

        # tmux remembers where the cursor was when a program last took the alternate screen.
        refused = shlex.join([str(SENTINEL), *words(rig, "--no-pane", "--", "--nonsense")])
        wait_until(lambda: "Pi has ended" in tmux("capture-pane", "-p"))
        tmux("send-keys", rf"printf '\e[H\e[2J\e[?1049h\e[?1049l\n\n\n'; {refused}", "Enter")
        wait_until(lambda: "before it checked in" in tmux("capture-pane", "-p"))
        assert re.search("(?s)Unknown option: --nonsense.*before it checked in", tmux("capture-pane", "-p"))
    finally:
        with suppress(subprocess.CalledProcessError):
            tmux("kill-server")
