import asyncio
import random
import subprocess
import threading
from contextlib import closing, contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from textual.app import App

from sentinel_tui.checkpoints.hunks import Scope
from sentinel_tui.checkpoints.leases import ANYWHERE, StepLease
from sentinel_tui.checkpoints.records import CheckpointMetadata
from sentinel_tui.errors import SessionError
from sentinel_tui.review.changes import Changes
from sentinel_tui.review.commit import commit_hunks
from sentinel_tui.review.commit_lines import Overlap, apply_change
from sentinel_tui.sandbox.sandbox import Sandbox
from sentinel_tui.ui.review.commit_dialog import CommitDialog
from sentinel_tui.workspace.contained_git import NeedsConsent, StepRefused
from sentinel_tui.workspace.workspace import Workspace
from tests.support.command import run_sentinel
from tests.support.repo import git, write_files
from tests.support.tracing import traced_box
from tests.ui.screen import Screen

CI = ".github/workflows/ci.yml"


def numbered(**changed):
    return "".join(f"{changed.get(f'n{number}', number)}\n" for number in range(30))


@pytest.fixture
async def changes(workspace, tmp_path):
    async with traced_box(workspace.root, workspace.environment, tmp_path):
        pass  # It skips the test on a machine with no sandbox.
    (workspace.home / ".gitconfig").write_text("[user]\nname = Person\nemail = person@example.com\n")
    write_files(workspace.root, {"a.txt": numbered()})
    git(workspace.root, "add", "-A")
    git(workspace.root, "commit", "-qm", "Numbers")
    with closing(Changes(workspace)) as opened:
        yield opened


@contextmanager
def agents_step(changes, number=1):
    changes.history.take(CheckpointMetadata("start", session="s"), scan=True)
    note = CheckpointMetadata("step", "edit", "main", "s", 1, step=f"s/{number}")
    changes.history.begin_step(StepLease(note, ANYWHERE))
    yield
    changes.history.end_step(note.step, scan=True)


def all_hunks(changes):
    review = changes.review(Scope(session="s"))
    return review, [hunk for file in review.files for hunk in review.hunks(file.path)]


def set_hook(repo, text):
    hook = repo / ".git/hooks/pre-commit"
    hook.parent.mkdir(exist_ok=True)
    hook.write_text(f"#!/bin/sh\n{text}\n")
    hook.chmod(0o755)


def test_a_change_is_made_in_any_other_version():
    chance = random.Random(1)
    for _ in range(300):
        edits = {at: chance.choice([b"", b"new %d\n" % at, b"%d\nmore %d\n" % (at, at)]) for at in range(0, 12, 2)}
        chosen, in_tree, in_target = ({at for at in edits if chance.random() < 0.5} for _ in range(3))

        def version(made, edits=edits):
            return b"".join(edits[at] if at in made else b"%d\n" % at for at in range(12))

        result = apply_change(version(in_tree - chosen), version(in_tree | chosen), version(in_target))
        assert result == version(in_target | chosen)
    with pytest.raises(Overlap):
        apply_change(b"a\nmine\nc\n", b"a\nagent's\nc\n", b"a\nb\nc\n")


def test_lines_that_the_other_version_has_are_not_added_twice():
    assert apply_change(b"a\n", b"a\ny\nz\n", b"mine\na\ny\n") == b"mine\na\ny\nz\n"
    for target in (b"a\nearlier\n", b"y\na\n"):
        with pytest.raises(Overlap):
            apply_change(b"a\n", b"a\ny\nz\n", target)


def test_repeated_lines_lead_to_a_refusal_and_never_to_a_wrong_file():
    def functions(numbers):
        return b"".join(b"f%d() {\n  body %d\n  return\n}\n\n" % (each, each) for each in numbers)

    with suppress(Overlap):
        result = apply_change(functions([0, 1, 2, 3]), functions([0, 9, 1, 3]), functions([0, 9, 1, 2, 3]))
        assert result == functions([0, 9, 1, 3])


@pytest.mark.parametrize("command", [("commit", "-qam", "Halfway"), ("add", "-A")])
async def test_what_was_committed_or_staged_halfway_is_replaced(workspace, repo, changes, command):
    with agents_step(changes):
        write_files(repo, {"a.txt": numbered(n2="first") + "y\n", "new.txt": "first\n"})
        git(repo, "add", "new.txt")
        git(repo, *command)
    final = {"a.txt": numbered(n2="second") + "y\nz\n", "new.txt": "second\n"}
    with agents_step(changes, 2):
        write_files(repo, final)

    outcome = await commit_hunks(workspace, *all_hunks(changes), "The rest")

    assert {path: git(repo, "show", f"HEAD:{path}") for path in final} == final
    assert (git(repo, "status", "--porcelain"), outcome.notes) == ("", ())


async def test_only_the_chosen_hunks_are_committed_and_one_undo_takes_them_back(workspace, repo, changes):
    key = workspace.home / ".ssh/id_ed25519"
    key.parent.mkdir()
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    for setting in (("gpg.format", "ssh"), ("user.signingKey", str(key)), ("commit.gpgSign", "true")):
        git(repo, "config", *setting)
    write_files(repo, {"a.txt": numbered(n15="staged")})
    git(repo, "add", "a.txt")
    with agents_step(changes):
        write_files(repo, {"a.txt": numbered(n2="yes", n15="staged", n25="no"), CI: "on: pull\n", "new *.txt": "new\n"})
        (repo / "image").write_bytes(b"\0\1")
        (repo / "README.md").unlink()
        (repo / "Makefile").chmod(0o755)
        (repo / "src/app.py").rename(repo / "src/main.py")
    in_tree = numbered(n2="yes", n3="mine", n15="staged", n25="no")
    write_files(repo, {"a.txt": in_tree})
    set_hook(repo, f"cat {key}; touch {workspace.home}/escaped; git diff --cached --name-only")
    before = git(repo, "status", "--porcelain"), git(repo, "rev-parse", "HEAD"), git(repo, "ls-files", "-s")
    review, hunks = all_hunks(changes)

    outcome = await commit_hunks(workspace, review, [each for each in hunks if "+no\n" not in each.patch], "#1 Do it")

    assert outcome.commit, outcome.output
    assert "PRIVATE KEY" not in outcome.output and not (workspace.home / "escaped").exists()
    assert git(repo, "log", "-1", "--format=%an %s") == "Person #1 Do it\n"
    assert "SSH SIGNATURE" in git(repo, "cat-file", "commit", "HEAD")
    assert git(repo, "show", "HEAD:a.txt") == numbered(n2="yes")
    assert git(repo, "show", ":a.txt") == numbered(n2="yes", n15="staged")
    assert (repo / "a.txt").read_text() == in_tree
    assert git(repo, "status", "--porcelain") == "MM a.txt\n"
    [step] = [each for each in changes.history.log() if each.note.label == "Commit: #1 Do it"]
    changes.history.apply(changes.history.plan_undo([step.id]))
    assert (git(repo, "status", "--porcelain"), git(repo, "rev-parse", "HEAD"), git(repo, "ls-files", "-s")) == before


async def test_a_hook_reaches_a_host_once_the_ledger_allows_it(workspace, repo, changes):
    with agents_step(changes):
        write_files(repo, {"a.txt": numbered(n2="yes")})
    review, hunks = all_hunks(changes)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=repo)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        host = f"localhost:{server.server_port}"
        set_hook(repo, f"curl -fsS --noproxy '' http://{host}/a.txt")
        refused = await commit_hunks(workspace, review, hunks, "Do it")
        run_sentinel(repo, workspace.environment, "ledger", "add", "--host", host)
        allowed = await commit_hunks(workspace, review, hunks, "Do it")
        server.shutdown()
    assert not refused.commit and f"sentinel ledger add --host {host}" in refused.output
    assert allowed.commit, allowed.output


async def test_hooks_that_fail_or_go_too_far_commit_nothing(workspace, repo, changes):
    with agents_step(changes):
        write_files(repo, {"a.txt": numbered(n2="yes"), CI: "on: pull\n"})
    review, hunks = all_hunks(changes)
    hunks = [each for each in hunks if each.path == "a.txt"]
    before = git(repo, "status", "--porcelain"), git(repo, "rev-parse", "HEAD")

    set_hook(repo, f"echo bad > {CI}; echo lint failed; exit 1")
    outcome = await commit_hunks(workspace, review, hunks, "Do it")
    assert not outcome.commit and "lint failed" in outcome.output
    for hook in (f"git add {CI}", f"git checkout HEAD -- {CI}"):
        set_hook(repo, hook)
        with pytest.raises(StepRefused, match=r"ci\.yml"):
            await commit_hunks(workspace, review, hunks, "Do it")
    set_hook(repo, "echo hidden > a.txt; echo started; sleep 60")
    started = asyncio.Event()
    running = asyncio.create_task(commit_hunks(workspace, review, hunks, "Do it", on_output=lambda _: started.set()))
    await started.wait()
    running.cancel()
    await asyncio.wait([running])

    assert (git(repo, "status", "--porcelain"), git(repo, "rev-parse", "HEAD")) == before
    assert ((repo / CI).read_text(), (repo / "a.txt").read_text()) == ("on: pull\n", numbered(n2="yes"))
    (repo / ".git/MERGE_HEAD").write_text(before[1])
    with pytest.raises(SessionError, match="under way"):
        await commit_hunks(workspace, review, hunks, "Do it")


async def test_a_first_commit_with_no_sandbox_asks_first(tmp_path, environment, monkeypatch):
    async def no_sandbox(self, environment):
        return "bubblewrap is not installed."

    monkeypatch.setattr(Sandbox, "open", no_sandbox)
    repo = tmp_path / "new"
    write_files(repo, {".gitattributes": "*.txt text\n"})
    git(repo, "init", "-q")
    workspace = Workspace.find(repo, environment)
    (workspace.home / ".gitconfig").write_text("[user]\nname = Person\nemail = person@example.com\n")
    set_hook(repo, "touch ran")
    with closing(Changes(workspace)) as changes:
        with agents_step(changes):
            (repo / "a.txt").write_bytes(b"one\r\n")
        review, hunks = all_hunks(changes)
        with pytest.raises(NeedsConsent, match="uncontained"):
            await commit_hunks(workspace, review, hunks, "First")
        assert not (repo / "ran").exists()
        outcome = await commit_hunks(workspace, review, hunks, "First", may_run_uncontained=True)
    assert outcome.notes == ("A hook changed ran. Undo can take that back.",)
    assert git(repo, "cat-file", "-s", "HEAD:a.txt") == "4\n"
    assert git(repo, "status", "--porcelain") == "?? .gitattributes\n?? ran\n"


async def test_the_dialog_shows_a_failed_hook_and_then_commits_its_correction(workspace, repo, changes):
    with agents_step(changes):
        write_files(repo, {"a.txt": numbered(n2="yes")})
    set_hook(repo, r"perl -pi -e s/yes/YES/ a.txt; printf '\033[31m[bold]lint failed\n'; exit 1")
    dialog, results, app = CommitDialog(workspace, *all_hunks(changes)), [], App()
    async with app.run_test(size=(80, 24)) as pilot:
        screen = Screen(pilot)
        await app.push_screen(dialog, results.append)
        await screen.handled()
        await screen.press("y", "ctrl+s")
        await screen.until(lambda: not app.workers)
        assert str(dialog.report.content).startswith("[bold]lint failed\nA hook changed a.txt.")
        set_hook(repo, "")
        await screen.press("ctrl+s")
        await screen.until(lambda: not app.workers)
        await screen.press("escape")
    assert results == [True]
    assert git(repo, "log", "-1", "--format=%s") == "Update a.txty\n"
    assert git(repo, "show", "HEAD:a.txt") == numbered(n2="YES")
    assert not git(repo, "status", "--porcelain")
