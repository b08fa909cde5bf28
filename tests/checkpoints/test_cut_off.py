"""A step is cut off, and the person touches the tree before the history is next used."""

import os
import random
import shutil
import subprocess

import pytest

from sentinel_tui.checkpoints.attribution import UNDATED
from sentinel_tui.checkpoints.leases import ANYWHERE, StepLease
from sentinel_tui.checkpoints.records import CheckpointMetadata

FILES = {"notes": "precious\nrare\n", "other": "other\n", "src/x": "x\n", "src/deep/y": "y\n"}


def tick(project):
    """Waits for the file system's clock to move on."""
    (clock := project.root.parent / "clock").touch()
    first = clock.stat().st_mtime
    while clock.stat().st_mtime <= first + 0.001:
        clock.touch()


def cut_off(project, step, person):
    """Returns the plan that undoes the step, if it has a checkpoint."""
    tick(project)
    project.history.begin_step(StepLease(CheckpointMetadata("step", "step", session="s", step="s/1"), ANYWHERE))
    step()
    project.reopen()
    tick(project)
    person()
    project.history.running_steps()
    steps = [each for each in project.history.log() if each.note.kind == "step"]
    return project.plan(*steps) if steps else None


def undo_after(project, step, person):
    def shell(command):
        return lambda: subprocess.run(["sh", "-ec", command], cwd=project.root, check=True)

    (outside := project.root.parent / "outside").mkdir()
    (outside / "x").write_text("brought\n")
    project.start(FILES)
    plan = cut_off(project, shell(step), shell(person))
    if plan.changes:
        project.history.apply(plan)
    return plan


def texts(project):
    return {path: data.decode() for path, (_, data) in project.state().items() if data is not None}


@pytest.mark.parametrize(
    ("step", "person", "besides"),
    [
        ("mv notes c", "echo mine >mine", {"mine": "mine\n"}),
        ("rm -r src", "echo mine >mine", {"mine": "mine\n"}),
        ("mv notes c", "chmod 600 c", {"c": FILES["notes"]}),
        ("mv notes c", "mv c d", {"d": FILES["notes"]}),
        ("mv notes c", "echo mine >notes", {"notes": "mine\n", "c": FILES["notes"]}),
        ("echo precious >notes; echo rare >c", "echo mine >>notes", {"notes": "precious\nmine\n", "c": "rare\n"}),
        (
            "mv other c; mv notes other",
            "echo mine >notes",
            {"notes": "mine\n", "other": FILES["notes"], "c": "other\n"},
        ),
        ("echo 1 >new", "mv src lib", {"lib/x": "x\n", "lib/deep/y": "y\n"}),
        ("echo 1 >new", "mv ../outside data", {"data/x": "brought\n"}),
        ("echo 1 >new", "rm -r src; mv ../outside src; touch src/mine", {"src/x": "brought\n", "src/mine": ""}),
        ("echo 1 >new", "mv ../outside/x other", {"other": "brought\n"}),
        ("echo 1 >src/x; echo 1 >src/new", "echo mine >src/mine", {"src/mine": "mine\n"}),
    ],
)
def test_a_later_touch_costs_no_file(project, step, person, besides):
    undo_after(project, step, person)
    assert texts(project) == FILES | besides


def test_a_folder_in_a_files_place_keeps_what_the_person_put_deep_inside(project):
    undo_after(project, "rm other; mkdir -p other/deep", "echo mine >other/deep/mine")
    assert project.read("other/deep/mine") == "mine\n"


def test_the_preview_names_what_is_in_doubt(project):
    plan = undo_after(project, "mv notes c; echo 1 >>other; rm src/x", "chmod 600 c; echo 2 >>other; touch mine")
    back, kept = plan.doubts
    assert back.startswith("In doubt: this brings back notes, which")
    assert kept.startswith("In doubt: this keeps the latest change to c, other, which")
    [undated] = [each for each in project.history.log() if each.note.label == UNDATED]
    assert ([change.path for change in undated.changes], undated.note.beside) == (["c"], ("s/1",))


def test_an_untouched_tree_leaves_no_doubt(project):
    plan = undo_after(project, "mv notes c; mv src lib; echo 1 >lib/x", "true")
    assert (texts(project), plan.doubts) == (FILES, ())


def act(chance, root, word, outside=None):
    """One random change. Only the person has an `outside` to bring things in from."""
    files = sorted(path for path in root.rglob("*") if path.is_file())
    folders = sorted(path for path in root.rglob("*") if path.is_dir())
    new = chance.choice([root, *folders]) / chance.choice([word, "f0", "f1", "d0"])
    file, folder = chance.choice(files or [None]), chance.choice(folders or [None])
    how = chance.choice(["write", "append", "chmod", "rename", "rename", "delete", "move", "rmtree", "nest", "bring"])
    if how == "write" and not new.is_dir():
        new.write_text(f"{word}\n")
    elif how == "append" and file:
        file.write_text(f"{file.read_text()}{word}\n")
    elif how == "chmod" and file:
        chance.choice([file, folder or file]).chmod(0o700)
    elif how == "rename" and file and not new.is_dir():
        file.rename(new)
    elif how == "delete" and file:
        file.unlink()
    elif how == "move" and folder and not new.exists() and not new.is_relative_to(folder):
        folder.rename(new)
    elif how == "rmtree" and folder:
        shutil.rmtree(folder)
    elif how == "nest" and not new.exists():
        (new / "sub").mkdir(parents=True)
        (new / "sub/f0").write_text(f"{word}\n")
    elif how == "bring" and outside and not new.exists():
        (outside / word).rename(new)


@pytest.mark.parametrize("seed", range(int(os.environ.get("SENTINEL_TEST_SEEDS", "40"))))
def test_an_undo_never_removes_the_last_copy_of_a_line_that_the_step_did_not_write(project, seed):
    chance, outside = random.Random(seed), project.root.parent / "outside"
    for number in range(4):
        (outside / f"mine{number}").mkdir(parents=True)
        (outside / f"mine{number}/f0").write_text(f"brought{number}\n")
    start = {name: f"old-{name}\n" for name in ("f0", "f1", "d0/f0", "d0/f1", "d0/d0/f0", "d1/f1")}
    project.start(start)
    plan = cut_off(
        project,
        lambda: [act(chance, project.root, f"step{number}") for number in range(chance.randint(1, 6))],
        lambda: [act(chance, project.root, f"mine{number}", outside) for number in range(chance.randint(0, 4))],
    )
    before, names = texts(project), project.state().keys()
    if plan and plan.changes:
        project.history.apply(plan)
    after = texts(project)
    assert {line for line in "".join(before.values()).split() if "step" not in line} <= {
        *"".join(after.values()).split()
    }
    assert all(after.get(path) == text for path, text in before.items() if "mine" in text or "brought" in text)
    gone = [path for path in start if path not in names]
    assert all(after.get(path) == start[path] for path in gone if not any(path.startswith(f"{x}/") for x in after))
