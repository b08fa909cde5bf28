import pytest

from sentinel_tui.checkpoints.records import HistoryError


def test_several_steps_are_settled_together_and_a_redo_brings_all_back(project):
    project.start({"near": "a\nb\n", "sub/gone": "old\n", "binary": b"\0a", ".env": "KEY=a\n"})
    first = project.step({"near": "A\nb\n", "sub/gone": "new\n", "added": "x\n", "binary": b"\0b", ".env": "KEY=b\n"})
    second = project.step({"near": "AA\nb\n", "clean": "x\n"})
    project.write({"near": "AA\nmine\n", "added": "y\n", "binary": b"\0c", ".env": "KEY=c\n"})
    (project.root / "sub/gone").unlink()
    plan = project.plan(first, second)
    files = {file.path: file for file in project.history.conflict_files(plan)}
    assert files[".env"].lines is None and files["binary"].lines is None
    with pytest.raises(HistoryError, match="not settled"):
        project.history.plan_settled(plan.note, list(files.values()))
    near = files["near"]
    near.split(near.hunks[0])
    for file in files.values():
        file.hunks[0].choice = "take"
    near.hunks[1].choice = files[".env"].hunks[0].choice = "keep"
    settled = project.history.plan_settled(plan.note, list(files.values()))
    assert not settled.lasting
    project.history.apply(settled)
    assert [project.read(name) for name in ("near", "sub/gone", "binary", ".env")] == [
        "a\nmine\n",
        "old\n",
        "\0a",
        "KEY=c\n",
    ]
    assert not (project.root / "added").exists() and not (project.root / "clean").exists()
    with pytest.raises(HistoryError, match="has changed since"):
        project.history.plan_settled(plan.note, list(files.values()))
    project.history.apply(project.history.plan_redo())
    assert [project.read(name) for name in ("near", "added", "clean")] == ["AA\nmine\n", "y\n", "x\n"]
