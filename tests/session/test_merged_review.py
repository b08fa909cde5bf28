"""A review after the agent merges another branch. Only the model is scripted."""

import json

import pytest

from sentinel_tui.agents.script import Reply
from tests.support.command import run_sentinel
from tests.support.driver import bash
from tests.support.repo import git, write_files

TEXT = "".join(f"{number}\n" for number in range(20))
EDIT = "echo mine >> shared.txt && git commit -qam Mine"
CLASH = f"echo mine > theirs.txt && {EDIT}"
RESOLVE = "echo both > theirs.txt && git commit -qam Merge"
OWN = {"shared.txt": ["+mine"]}


@pytest.mark.parametrize(
    ("commands", "own"),
    [
        ([EDIT, "git merge --no-edit other"], OWN),
        ([EDIT, "git rebase other"], OWN),
        ([f"git merge other && {EDIT}"], OWN),
        (
            [CLASH, "git merge other", RESOLVE],
            OWN | {"theirs.txt": ["-old", "+both"]},
        ),
        ([CLASH, "git merge other", "git merge --abort"], OWN | {"theirs.txt": ["-old", "+mine"]}),
        ([f"git switch -c side && {EDIT} && git switch -", "git merge side"], OWN),
    ],
)
async def test_only_its_own_lines_count_as_the_agents(drive, repo, environment, commands, own):
    git(repo, "config", "user.name", "A Person")
    git(repo, "config", "user.email", "a@example.com")
    write_files(repo, {"shared.txt": TEXT, "theirs.txt": "old\n"})
    git(repo, "add", ".")
    git(repo, "commit", "-m", "Start")
    git(repo, "switch", "-c", "other")
    write_files(repo, {"shared.txt": f"theirs\n{TEXT}", "theirs.txt": "theirs\n", "new.txt": "theirs\n"})
    git(repo, "add", ".")
    git(repo, "commit", "-m", "Theirs")
    git(repo, "switch", "-")
    async with drive(*map(bash, commands), Reply("Done."), answers=["once"] * 6) as driver:
        await driver.turn("Go.")

    def shown(author, *options):
        found = {}
        for hunk in map(json.loads, run_sentinel(repo, environment, "diff", "--json", *options).stdout.splitlines()):
            lines = [line for line in hunk["patch"].partition("@@")[2].splitlines() if line[0] in "+-"]
            if author in (None, hunk["author"]):
                found.setdefault(hunk["path"], []).extend(lines)
        return found

    assert shown(None) == own
    assert shown("merge", "--mine").get("new.txt") == (["+theirs"] if (repo / "new.txt").exists() else None)
