import hashlib
import json
import os
import random
import subprocess
import sys

import pytest

from sentinel_tui.checkpoints.history import History
from sentinel_tui.checkpoints.hunk_revert import plan_revert, plan_revert_ids
from sentinel_tui.checkpoints.hunk_review import Review
from sentinel_tui.checkpoints.hunks import Choice, Scope
from sentinel_tui.checkpoints.records import CheckpointMetadata, HistoryError
from sentinel_tui.workspace.workspace import Workspace

UNDO = CheckpointMetadata("undo")


def step(project, files=None, turn=1, session="one"):
    return project.step(files, session=session, turn=turn, step=f"{session}/call", label="edit", who="main")


def hunks(project, **scope):
    review = Review.open(project.history, Scope(**scope))
    return [hunk for file in review.files for hunk in review.hunks(file.path)]


def changed(project, **scope):
    return [
        (hunk.author.turn, "".join(line.mark + line.text for line in hunk.lines if line.mark != " "))
        for hunk in hunks(project, **scope)
    ]


def revert(project, *chosen):
    return project.history.apply(plan_revert_ids(project.history, None, [hunk.id[:8] for hunk in chosen], UNDO))


def apply_back(project, hunk):
    patch = hunk.patch.encode(errors="surrogateescape")
    subprocess.run(["git", "apply", "-R", "--whitespace=nowarn"], input=patch, cwd=project.root, check=True)


@pytest.mark.parametrize("seed", range(12))
def test_any_hunks_in_any_order_give_the_expected_bytes(project, seed):
    rng = random.Random(seed)
    end, name = rng.choice([b"\n", b"\r\n"]), rng.choice(["a b.txt", "d/é.txt", 'q"\t.txt'])
    edits = [([b"old \xff"], [b"new", b"new"]), ([], [b"same"]), ([b"same"], []), ([b"x", b"y"], [b"z"])]
    places = [rng.choice(edits) for _ in range(5)] + [edits[0]]
    has_last_newline, mine = rng.random() < 0.5, []

    def expected(made):
        lines = list(mine)
        for number, (old, new) in enumerate(places):
            lines += [b"%d.%d" % (number, each) for each in range(7)] + (new if number in made else old)
        return end.join(lines) + end * has_last_newline

    project.start({name: expected(()), "gone": b"a\nb", "run": b"x\n", "data": b"\0a"})
    before, made, steps = project.state(), set(), []
    for turn, numbers in enumerate(zip(*[iter(rng.sample(range(6), 6))] * 2, strict=True), 1):
        made.update(numbers)
        steps.append(step(project, {name: expected(made)}, turn))
    (project.root / "gone").unlink()
    (project.root / "run").chmod(0o755)
    steps.append(step(project, {"new/file": b"n\n", "empty": b"", "data": b"\0b"}, 4))
    left = hunks(project)
    numbers = {hunk.id: number for number, hunk in enumerate(each for each in left if each.path == name)}
    assert (len(numbers), len(left)) == (6, 11)
    rng.shuffle(left)
    for _ in range(rng.randrange(1, 12)):
        if rng.random() < 0.3:
            mine.append(b"mine")
            project.write({name: expected(made)})
        now = {hunk.id: hunk for hunk in hunks(project)}
        assert now.keys() == {hunk.id for hunk in left}
        hunk = now[left.pop().id]
        rng.choice([revert, revert, apply_back])(project, hunk)
        made.discard(numbers.get(hunk.id))
        assert (project.root / name).read_bytes() == expected(made)
    if left and seed % 2:
        revert(project, *left)
    elif left:
        project.undo(*steps)
    assert project.state() == before | {name: (before[name][0], expected(()))}
    assert hunks(project) == []


def test_lines_keep_their_authors_through_edits_undos_and_other_sessions(project):
    project.start({"f": "a\nb\nc\nd\n"})
    step(project, {"f": "A\nb\nc\nd\n"})
    second = step(project, {"f": "AA\nb\nC\nd\ne\n"}, 2)
    project.write({"f": "AA\nb\nmine\nd\ne\n"})
    standing = [(2, "-a\n+AA\n"), (2, "+e\n")]
    assert changed(project) == standing
    assert changed(project, turn=2) == [(2, "-A\n+AA\n"), (2, "+e\n")]
    assert [hunk.author.is_person for hunk in hunks(project, with_person=True)] == [False, True, False]
    project.write({"f": "another branch\n"})
    assert changed(project) == []
    project.write({"f": "AA\nb\nC\nd\ne\n"})
    project.undo(second)
    assert changed(project) == [(1, "-a\n+A\n")]
    project.history.apply(project.history.plan_redo())
    (project.root / "f").rename(project.root / "g")
    assert changed(project) == [(2, "-a\n+AA\n-c\n+C\n+e\n")]
    step(project, {"g": "AA\nb\nC\nd\ne\nf\n"}, session="two")
    assert changed(project) == [(1, "+f\n")]
    assert len(changed(project, session="on")) == 1


def test_identical_neighbours_a_range_a_redo_and_the_whole_turn(project):
    project.start({"f": "top\n"})
    steps = [step(project, {"f": "top\n" + "x\n" * count}) for count in (1, 2, 3)]
    steps.append(step(project, {"new": "1\n2\n3\n"}))
    first, second, third, new = hunks(project)
    revert(project, first)
    assert [hunk.id for hunk in hunks(project)] == [second.id, third.id, new.id]
    with pytest.raises(HistoryError, match="There is no hunk"):
        revert(project, first)
    project.history.apply(project.history.plan_redo())
    assert [hunk.id for hunk in hunks(project)] == [first.id, second.id, third.id, new.id]
    project.history.apply(plan_revert(project.history, Scope(), [Choice(second), Choice(new, range(1, 2))], UNDO))
    assert project.read("new") == "1\n3\n"
    project.undo(*steps)
    assert (os.listdir(project.root), project.read("f")) == (["f"], "top\n")


@pytest.mark.parametrize("hash", ["sha1", "sha256"])
def test_the_base_marks_the_persons_edits_and_no_scope_shows_a_secret(project, hash):
    project.git("init", "-q", f"--object-format={hash}")
    project.commit({"f": "a\n", "g": "g\n", "old": "moved\n", ".env": "KEY=first\n"})
    project.start({"g": "earlier\n"})
    (project.root / "old").rename(project.root / "moved")
    step(project, {"f": "b\n", ".env": "KEY=second\n"} | {f"many/{number}": "1\n2\n" for number in range(11)})
    own, based = ({hunk.path: hunk for hunk in hunks(project, base=base)} for base in ("", "HEAD"))
    assert based.keys() - own.keys() == {"g"}
    assert based["g"].author.is_person
    assert based["f"] == own["f"]
    assert "KEY" not in repr([own, based])
    files = {file.path: file for file in Review.open(project.history, Scope()).files}
    assert (files["moved"].old_path, files[".env"].private, files["many/3"].lines_added) == ("old", True, 2)
    project.history.apply(plan_revert(project.history, Scope(base="HEAD"), [*map(Choice, based.values())], UNDO))
    assert project.git("status", "--porcelain") == b""
    with pytest.raises(HistoryError, match="knows no branch"):
        hunks(project, base="--all")


@pytest.mark.parametrize("base", ["", "HEAD"])
def test_a_rename_with_edits_and_a_link(project, base):
    text = "".join(f"line {number}\n" for number in range(20))
    project.commit({"old": text})
    project.start({})
    (project.root / "old").unlink()
    (project.root / "link").symlink_to("new")
    step(project, {"new": text + "more\n"})
    found = hunks(project, base=base)
    assert [(hunk.path, hunk.kind) for hunk in found] == [("link", "file"), ("new", "rename"), ("new", "lines")]
    since = project.history.log()[-1].id
    assert hunks(project, since=since) == []
    project.history.apply(plan_revert(project.history, Scope(base=base), [*map(Choice, found)], UNDO))
    assert project.git("status", "--porcelain") == b""
    assert hunks(project, base=base) == []
    step(project, {"later": "x\n"}, 2)
    assert changed(project, since=since) == [(2, "+x\n")]


def test_the_base_follows_line_endings_and_lfs(project):
    digest = hashlib.sha256(b"\0big").hexdigest()
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{digest}\nsize 4\n"
    project.commit({".gitattributes": "*.bat eol=crlf\n", "a.bat": "a\nb\n", "same": "a\n", "x.bin": pointer})
    project.git("config", "core.autocrlf", "true")
    project.start({"a.bat": b"a\r\nb\r\n", "same": b"a\r\n", "x.bin": b"\0big"})
    assert hunks(project, base="HEAD") == []
    step(project, {"a.bat": b"a\r\nc\r\n", "x.bin": b"\0other"})
    assert changed(project, base="HEAD") == [(1, "-b\r\n+c\r\n"), (1, "")]
    with pytest.raises(HistoryError, match="no hunk to revert"):
        plan_revert(project.history, Scope(base="HEAD"), [Choice(hunks(project, base="HEAD")[1])], UNDO)


def test_from_the_shell(project, tmp_path):
    environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path / "home")}

    def sentinel(*words):
        command = [sys.executable, "-m", "sentinel_tui", *words]
        return subprocess.run(command, cwd=project.root, env=environment, capture_output=True, text=True, check=True)

    project.history = History(project.root, Workspace.find(project.root, environment).history_folder)
    project.start({"f": "a\n"})
    made = step(project, {"f": "\x1b[2J\n"})
    assert "turn 1  main  edit" in (text := sentinel("diff").stdout)
    assert "\x1b" not in text
    row = json.loads(sentinel("diff", "--turn", "1", "--json").stdout)
    assert (row["path"], row["turn"], row["step"]) == ("f", 1, made.id)
    sentinel("checkpoint", "undo", "--hunk", row["id"])
    assert project.read("f") == "a\n"
