"""What the sandbox blocks in an unattended run, through `sentinel run` and a scripted model."""

import json
from pathlib import Path

import pytest

from tests.support.command import run_sentinel
from tests.support.driver import bash
from tests.support.model_server import ModelServer, replies
from tests.support.repo import write_files


@pytest.mark.parametrize(("key", "exit_code"), [("a", 0), ("n", 4)])
def test_a_block_is_parked_once_and_its_answer_counts(repo, environment, key, exit_code):
    def sentinel(*words):
        return run_sentinel(repo, environment, *words)

    def waiting():
        return [json.loads(line) for line in sentinel("inbox", "--json").stdout.splitlines()]

    note = Path(environment["HOME"]) / "notes/note.txt"
    note.parent.mkdir()
    note.write_text("old")
    write_files(repo, {"save.py": f"open('{note}', 'w').write('new')\n"})
    save = bash("python save.py")
    with ModelServer(replies(save, "Refused.", save, save, "Blocked.", save, "Done.")) as server:
        first = sentinel("run", "Save", "--base-url", server.openai_url, "--price", "1,1")
        if "Sentinel has no sandbox here" in first.stdout:
            pytest.skip("There is no sandbox here")
        [shape] = waiting()
        sentinel("inbox", shape["id"], "always")
        assert sentinel("run", "--resume").returncode == 4
        [block] = waiting()
        assert block["card"]["kind"] == "blocked" and note.read_text() == "old"
        assert sentinel("inbox", block["id"], key).returncode == 0
        last = sentinel("run", "--resume")
    assert (last.returncode, waiting()) == (exit_code, []), last.stdout
    assert note.read_text() == ("new" if key == "a" else "old")


def test_a_block_with_no_shape_to_grant_to_is_parked_unless_it_only_looked(repo, environment):
    write_files(repo, {".env": "A_KEY=1\n"})
    with ModelServer(replies(bash("grep -r KEY ."), bash("grep -r KEY . > found.txt"))) as server:
        ran = run_sentinel(repo, environment, "run", "Go", "--base-url", server.openai_url, "--write", ".")
    if "Sentinel has no sandbox here" in ran.stdout:
        pytest.skip("There is no sandbox here")
    [parked] = map(json.loads, run_sentinel(repo, environment, "inbox", "--json").stdout.splitlines())
    assert (ran.returncode, parked["card"]["subject"]) == (4, "grep -r KEY . > found.txt")
    assert run_sentinel(repo, environment, "inbox", parked["id"], "n").returncode == 0


@pytest.mark.parametrize("by_the_check", [False, True])
def test_a_write_that_the_sandbox_stops_is_parked_though_the_command_succeeds(repo, environment, by_the_check):
    script = "(echo > node_modules/a.js) 2>/dev/null; test -e done"
    write_files(repo, {".gitignore": "node_modules/\n", "node_modules/a.js": "1", "t.sh": script})
    steps = [bash("touch done")] if by_the_check else [bash("touch done"), bash("sh t.sh")]
    options = ("--until", "sh t.sh") if by_the_check else ("--exec", "sh t.sh")
    with ModelServer(replies(*steps, "Done.")) as server:
        ran = run_sentinel(repo, environment, "run", "Go", "--base-url", server.openai_url, "--write", ".", *options)
    if "Commands run uncontained" in ran.stdout:
        pytest.skip("There is no sandbox here")
    [parked] = map(json.loads, run_sentinel(repo, environment, "inbox", "--json").stdout.splitlines())
    assert "It was denied a write to node_modules." in parked["card"]["why"]
    assert (repo / "node_modules/a.js").read_text() == "1"
