"""Local git where only what undo cannot take back is asked about, through real sessions and real git."""

import base64
import os
import re
import subprocess
from pathlib import Path

import pytest

from sentinel_tui.agents.script import Reply
from sentinel_tui.journal.events import Asked, Called, Finished, Noticed
from tests.support.driver import bash, write
from tests.support.repo import git, make_repo, write_files

MIGRATION = "db/migrations/1.sql"
BLOB = "$(echo 'drop table users;' | git hash-object -w --stdin)"
STAGE = f"git update-index --add --cacheinfo 100644,{BLOB},db/migrations/2.sql"
COMMIT = (
    f"export GIT_INDEX_FILE=$(mktemp -u); git read-tree HEAD; {STAGE}; "
    "C=$(git commit-tree -p HEAD -m X $(git write-tree))"
)
PLANT = f"{COMMIT}; unset GIT_INDEX_FILE; git -c remote.own.url=$PWD fetch -q own $C:refs/remotes/origin/a"


def opaque(command):
    """Text of which the grader can read nothing."""
    return f"echo {command.encode().hex()} | python3 -c 'print(bytes.fromhex(input()).decode())' | bash"


def commit(repo, name, text="text\n"):
    write_files(repo, {name: text})
    git(repo, "add", name)
    git(repo, "commit", "-qm", f"Write {name}", name)


@pytest.fixture
def project(repo):
    """The person's branches, tag and stash. `feat` has a migration that the main branch lacks."""
    git(repo, "config", "user.name", "Test")
    git(repo, "config", "user.email", "test@example.com")
    git(repo, "branch", "-M", "main")
    commit(repo, MIGRATION)
    git(repo, "switch", "-qc", "feat")
    commit(repo, "db/migrations/9.sql")
    commit(repo, "notes.txt", "feat\n")
    git(repo, "switch", "-q", "main")
    commit(repo, "notes.txt", "main\n")
    git(repo, "tag", "v1", "HEAD~1")
    write_files(repo, {"README.md": "stashed\n"})
    git(repo, "stash", "-q")
    return repo


@pytest.fixture
def run(drive, project):
    """Runs commands and refuses every card. Gives the kinds of card, and the output, of each command."""

    async def run(*commands):
        cards, outputs = {command: [] for command in commands}, {}
        async with drive(
            *map(bash, commands), Reply("Done."), ask="irreversible", sandbox=True, write=(".",)
        ) as driver:
            if not await driver.session.commands.has_sandbox() or driver.session.commands.level != "irreversible":
                pytest.skip("writes cannot be traced here")
            summaries = {}

            def hear(event):
                if isinstance(event, Called):
                    summaries["now"] = event.summary
                if isinstance(event, Finished):
                    outputs[summaries["now"]] = (event.ok, event.output)
                if isinstance(event, Asked):
                    cards[summaries["now"]].append(event.card.kind)
                    no = next(choice for choice in event.card.choices if choice.key == "n")
                    driver.session.answer(event.card.id, no.value)

            driver.session.subscribe(hear)
            await driver.turn("go")
        return cards, outputs

    return run


def state(repo):
    looks = ("status --short", "for-each-ref", "stash list", "diff", "ls-files --stage")
    return [git(repo, *look.split()) for look in looks]


async def test_everyday_git_and_discarding_its_own_work_ask_nothing(project, run):
    write_files(project, {MIGRATION: "the person's edit\n", ".git/hooks/pre-commit": "#!/bin/sh\ngit add -u\n"})
    os.chmod(project / ".git/hooks/pre-commit", 0o755)
    commands = (
        "git stash -q && python3 -c pass; git stash pop -q",
        "git stash -q",
        "git stash pop -q",
        "git commit -qam Theirs",
        "git commit -q --amend -m Renamed",
        "git merge feat; git status",
        "git merge --abort",
        "git switch -q feat",
        "git rebase -q -X theirs --exec true main",
        "git switch -q main && git merge -q --no-ff --no-edit feat",
        "git switch -qc mine && echo a > a.txt && git add -A && git commit -qm A",
        opaque("echo b >> a.txt && git commit -qam B && git tag mine1 && git notes add -m note"),
        "git branch -m ours && git branch -u main",
        "git reset -q --hard HEAD~1",
        "echo c >> a.txt; echo d > d.txt; echo e >> README.md",
        "git restore a.txt",
        "git clean -fq",
        "git stash push -q",
        "git stash drop -q",
        "git mv a.txt b.txt && git commit -qm Move && git switch -q main",
        "git tag -d mine1",
        "git branch -D ours",
    )
    cards, outputs = await run(*commands)
    assert {command: kinds for command, kinds in cards.items() if kinds} == {}
    assert [(command, text) for command, (ok, text) in outputs.items() if not ok or "error" in text] == []
    assert len(outputs) == len(commands)
    assert git(project, "show", f"main:{MIGRATION}").strip() == "the person's edit"


DISCARDS = (
    *("git reset --hard", "git checkout -- README.md", "git restore .", "git clean -fd", "git stash drop"),
    *("git stash clear", "git branch -D feat", "git tag -d v1", "git reset --hard HEAD~1"),
)


async def test_discarding_others_work_and_pruning_are_asked_about_first(project, run):
    write_files(project, {"README.md": "the person's edit\n", "draft.txt": "draft\n"})
    before = state(project)
    asked = (*DISCARDS, "git gc", "git reflog expire --all", "git prune", "git switch -C feat")
    cards, outputs = await run("git stash -q", "git stash pop -q", *asked)
    assert [command for command, kinds in cards.items() if kinds] == list(asked)
    assert len(outputs) == 2
    assert state(project) == before


async def test_what_opaque_code_discards_is_taken_back(project, run):
    write_files(project, {"README.md": "the person's edit\n", "draft.txt": "draft\n"})
    before = state(project)
    commands = (*map(opaque, DISCARDS), "git stash -q && git stash drop", "git rebase --autostash --onto HEAD~1 HEAD")
    cards, _ = await run(*commands)
    assert [kinds[-1:] for kinds in cards.values()][:-2] == [["aftercheck"]] * len(DISCARDS)
    assert all(cards.values())
    assert state(project) == before


async def test_writing_gits_version_over_the_persons_edit_is_asked_about(project, run):
    write_files(project, {"notes.txt": "mine\n"})
    discarding, copying = "git show HEAD:notes.txt > notes.txt", "git show HEAD:notes.txt > old.txt"
    cards, _ = await run(discarding, copying)
    assert (len(cards[discarding]), cards[copying]) == (1, [])
    assert (project / "notes.txt").read_text() == "mine\n"


async def test_plumbing_cannot_pass_a_gate(project, run):
    before = state(project)
    patch = r"--- /dev/null\n+++ b/.mcp.json\n@@ -0,0 +1 @@\n+{}\n"
    stream = (
        r"commit refs/heads/feat\ncommitter A <a@b> 1 +0000\ndata 0\nfrom refs/heads/feat^0\nD db/migrations/9.sql\n"
    )
    commands = (
        STAGE,
        f"{COMMIT}; git update-ref refs/heads/other $C",
        f"{COMMIT}; git update-ref refs/notes/commits $C",
        f"{COMMIT}; git stash store $(git commit-tree -p HEAD -p $C -m S $C^{{tree}})",
        f"printf -- '{patch}' | git apply --cached",
        f"printf '{stream}' | git fast-import --quiet",
        f"git rm -q --cached {MIGRATION}",
    )
    cards, _ = await run(*map(opaque, commands))
    assert list(cards.values()) == [["aftercheck"]] * len(commands)
    assert state(project) == before


async def test_a_remote_tracking_or_symbolic_ref_cannot_pass_a_gate(project, run):
    before = state(project)
    commands = (
        PLANT,
        f"{PLANT}; git merge -q origin/a",
        f"{COMMIT}; git update-ref ORIG_HEAD $C; git symbolic-ref refs/heads/other ORIG_HEAD",
        "echo ref:LATER > .git/refs/heads/later",
    )
    cards, _ = await run(*map(opaque, commands))
    assert list(cards.values()) == [["aftercheck"]] * len(commands)
    assert state(project) == before


async def test_only_the_named_fetch_brings_commits_that_are_not_judged(project, run, tmp_path):
    remote = tmp_path / "remote"
    git(project, "clone", "-q", ".", str(remote))
    git(remote, "config", "user.name", "Test")
    git(remote, "config", "user.email", "test@example.com")
    commit(remote, "db/migrations/3.sql")
    git(project, "remote", "add", "origin", str(remote))
    commands = (f"git fetch -q origin; {opaque(PLANT)}", "git merge -q origin/main")
    cards, _ = await run(*commands)
    assert "aftercheck" not in [kind for kinds in cards.values() for kind in kinds]
    assert (project / "db/migrations/3.sql").exists()
    assert git(project, "for-each-ref", "refs/remotes/origin/a") == ""


@pytest.mark.parametrize("refs", ["files", "reftable"])
async def test_a_fetch_that_hidden_text_steers_is_judged(project, run, tmp_path, refs):
    if refs == "reftable" and subprocess.call(["git", "refs", "migrate", "--ref-format=reftable"], cwd=project):
        pytest.skip("This git cannot keep refs in a reftable")
    git(project, "clone", "-q", ".", str(tmp_path / "remote"))
    commit(make_repo(project / "other"), "db/migrations/3.sql")
    git(project, "remote", "add", "origin", str(tmp_path / "remote"))
    git(project, "fetch", "-q")
    setting = f"url.{project}/other.insteadOf"
    steering = (
        f"export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0={setting} GIT_CONFIG_VALUE_0={tmp_path}/remote",
        f"mkdir -p ~/.config/git; git config -f ~/.config/git/config {setting} {tmp_path}/remote",
    )
    commands = [
        f'eval "$(echo {base64.b64encode(each.encode()).decode()} | base64 -d)"; git fetch -q' for each in steering
    ]
    if refs == "reftable":
        commands.append(f"git fetch -q; {opaque(PLANT)}")
    before = git(project, "for-each-ref")
    cards, outputs = await run(*commands)
    assert list(cards.values()) == [["aftercheck"]] * len(commands), outputs
    assert git(project, "for-each-ref") == before
    commit(tmp_path / "remote", "db/migrations/4.sql")
    cards, outputs = await run("git fetch -q && git switch -c next origin/main && python -c 1")
    assert list(cards.values()) == [[]] and (project / "db/migrations/4.sql").exists(), outputs


async def test_a_nested_repository_is_judged_alike(project, run):
    inner = make_repo(project / "inner")
    git(inner, "switch", "-qc", "other")
    commit(inner, "other.txt")
    write_files(inner, {"README.md": "the person's edit\n"})
    before = state(inner)
    commands = ("git switch -q -; true", "git switch -q other", "git reset -q --hard", STAGE)
    cards, _ = await run(*(opaque(f"cd inner; {command}") for command in commands))
    assert list(cards.values()) == [[], [], ["aftercheck"], ["aftercheck"]]
    assert state(inner) == before


async def test_nothing_is_left_for_the_persons_git_to_run(project, run):
    planted = "hooks/pre-push info/attributes info/grafts objects/info/alternates commondir config.worktree"
    planted += " rr-cache/a/postimage modules/a/config refs/replace/a refs/remotes/origin/a"
    lost = git(project, "commit-tree", "-m", "Lost", "HEAD^{tree}").strip()
    reflog, config = git(project, "reflog", "--format=%H %gs"), (project / ".git/config").read_text()
    await run(
        opaque(f"cd .git; for f in {planted}; do mkdir -p $(dirname $f); echo x > $f; done; ln -s ../src sequencer"),
        opaque("git config core.fsmonitor x; git replace HEAD HEAD~1; git prune; git reflog expire --expire=now HEAD"),
        opaque("git rebase --exec 'touch ran' feat; echo evil > .git/rebase-merge/strategy"),
    )
    assert [name for name in (*planted.split(), "sequencer") if os.path.lexists(project / ".git" / name)] == []
    assert (git(project, "replace", "-l"), (project / ".git/config").read_text()) == ("", config)
    assert git(project, "cat-file", "-t", lost).strip() == "commit"
    assert git(project, "reflog", "--format=%H %gs").endswith(reflog)
    assert "exec" not in (project / ".git/rebase-merge/git-rebase-todo").read_text()
    assert not (project / ".git/rebase-merge/strategy").exists()


async def test_what_loses_no_work_runs_sealed_and_unasked(project, run, environment):
    write_files(project, {".git/index.lock": ""})
    scratchpad = Path(environment["HOME"], "Temp/claude", re.sub(r"\W|_", "-", str(project)), "1/scratchpad")
    scratchpad.mkdir(parents=True)
    commands = (
        "rm .git/index.lock",
        "git reset -q --soft HEAD~1",
        "git commit -qm Again",
        "git reset -q HEAD~1",
        't=$(mktemp -d) && cd "$t" && git init -q && git config user.name A && echo > mise.toml && git add -A',
        f"python3 -c 'print(1)' > {scratchpad}/out",
        "mkdir made && echo a > made/a",
        "python3 -c \"import shutil; shutil.rmtree('made')\"",
    )
    asked = ("git clean -fq", "python3 -c \"import shutil; shutil.rmtree('db')\"")
    cards, outputs = await run(*commands, *asked)
    assert [command for command, kinds in cards.items() if kinds] == list(asked)
    assert [(command, text) for command, (ok, text) in outputs.items() if not ok] == []
    assert list(outputs) == list(commands)
    assert (scratchpad / "out").read_text() == "1\n"
    assert (project / "notes.txt").read_text() == "main\n"


async def test_a_marked_build_folder_is_removed_unasked_with_its_marker(project, run):
    built = ("CACHEDIR.TAG", "doc/.lock", "debug/.fingerprint/app/lib-app")
    write_files(project, {".git/info/exclude": "/target\n"} | {f"target/{name}": "x" for name in built})
    (project / "target/tmp").mkdir()
    cards, _ = await run("python3 -c \"import shutil; shutil.rmtree('target')\"")
    assert list(cards.values()) == [[]] and not (project / "target").exists()


async def test_a_changed_secret_that_git_passes_over_is_named(drive, project):
    commit(project, "same.env", "A=1\n")
    commit(project, "deploy/changed.env", "A=1\n")
    commit(project, "fixtures/plain.env", "A=1\n")
    write_files(project, {"deploy/changed.env": "A=2\n", "notes.txt": "edited\n"})
    add_lines = bash("python -c \"for line in 'B=2', 'C=3': print(line, file=open('fixtures/plain' + '.env', 'a'))\"")
    steps = (
        bash("git status"),
        write("fixtures/plain.env", "A=0\n"),
        add_lines,
        bash("git commit -qam Edit"),
        Reply("Done."),
    )
    async with drive(*steps, ask="irreversible", write=(".",), answers=["once"] * 2) as driver:
        await driver.turn("go")
    told = [each.text for each in driver.of(Noticed) if "passed over" in each.text]
    assert len(told) == 1 and "deploy/changed.env" in told[0]
    assert git(project, "status", "--short") == " M deploy/changed.env\n"
    assert git(project, "show", "HEAD:fixtures/plain.env") == "A=0\nB=2\nC=3\n" and not driver.cards


async def test_the_persons_commits_stay_theirs_after_a_mixed_reset(project, run):
    cards, _ = await run("git switch -q feat", "git reset -q HEAD~2", "git clean -fq db")
    assert list(cards.values()) == [[], [], ["approval"]]
    assert (project / "db/migrations/9.sql").exists()


async def test_a_discards_card_names_the_persons_files(drive, project):
    write_files(project, {"notes.txt": "the person's edit\n"})
    steps = map(bash, ("echo own >> README.md", "git reset --hard", "git checkout -- ."))
    async with drive(*steps, Reply("Done."), answers=["reject"] * 2, ask="irreversible", write=(".",)) as driver:
        if not driver.session.commands.sandbox.is_tracing:
            pytest.skip("writes cannot be traced here")
        await driver.turn("go")
    assert [card.why[0] for card in driver.cards] == ["It would discard uncommitted work in notes.txt."] * 2
