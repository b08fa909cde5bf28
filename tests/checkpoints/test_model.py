"""Random steps, edits, undos, restores, redos and restarts, against a dictionary of what the tree should hold."""

import os
import random
import shutil
import stat

import pytest

from sentinel_tui.checkpoints.records import HistoryError

NAMES = ["a", "b", "c d", ".env"]
FILE_MODES = [stat.S_IFREG | mode for mode in (0o644, 0o755, 0o600)]


def files(project):
    found = project.state()
    return {
        path: ("link" if stat.S_ISLNK(mode) else mode, data) for path, (mode, data) in found.items() if data is not None
    }


def differing(old, new):
    return {path for path in old.keys() | new.keys() if old.get(path) != new.get(path)}


def pick(base, now, wanted):
    if wanted in (base, now):
        return now
    if base == now:
        return wanted
    raise ValueError


def undone(base, now, wanted, only=None, prefer=None):
    """The tree after an undo, or None for a conflict. Contents are one line, so they never merge."""
    result = {}
    for path in base.keys() | now.keys() | wanted.keys():
        sides = [side.get(path) for side in (base, now, wanted)]
        try:
            if only and not f"{path}/".startswith(f"{only}/"):
                value = sides[1]
            elif all(side and side[0] != "link" for side in sides):
                mode = sides[2][0] if sides[0][0] == sides[1][0] else sides[1][0]
                value = (mode, pick(*(side[1] for side in sides)))
            else:
                value = pick(*sides)
        except ValueError:
            if not prefer:
                return None
            value = sides[1 if prefer == "keep" else 2]
        if value:
            result[path] = value
    return None if any(other.startswith(path + "/") for path in result for other in result) else result


class Machine:
    def __init__(self, project, seed):
        self.project, self.random = project, random.Random(seed)
        self.model = {}
        self.states = [(project.start().id, {})]
        self.undos = self.redos = self.conflicts = 0
        self.redoable = []

    def clear(self, path):
        """Removes the path, and any file in the way of its folders."""
        for other in list(self.model):
            if other == path or other.startswith(path + "/") or path.startswith(other + "/"):
                del self.model[other]
                (self.project.root / other).unlink()
        if (self.project.root / path).is_dir():
            shutil.rmtree(self.project.root / path)

    def edit(self):
        path = "/".join(self.random.choices(NAMES, k=self.random.choice([1, 2, 2, 3])))
        location = self.project.root / path
        action = self.random.choice(["write", "write", "write", "link", "delete", "mode", "move"])
        if action == "mode":
            for path in [path for path, (mode, _) in sorted(self.model.items()) if mode != "link"][:1]:
                self.model[path] = (self.random.choice(FILE_MODES), self.model[path][1])
                (self.project.root / path).chmod(stat.S_IMODE(self.model[path][0]))
        elif action == "move":
            self.move(*self.random.sample(NAMES, 2))
        else:
            self.clear(path)
            if action != "delete":
                location.parent.mkdir(parents=True, exist_ok=True)
            if action == "link":
                self.model[path] = ("link", self.random.choice(NAMES))
                location.symlink_to(self.model[path][1])
            elif action == "write":
                self.model[path] = (self.random.choice(FILE_MODES), b"%d\r" % self.random.randrange(5))
                location.write_bytes(self.model[path][1])
                location.chmod(stat.S_IMODE(self.model[path][0]))

    def move(self, source, target):
        if os.path.lexists(self.project.root / source):
            self.clear(target)
            (self.project.root / source).rename(self.project.root / target)
            for path in [path for path in self.model if path.split("/")[0] == source]:
                self.model[target + path.removeprefix(source)] = self.model.pop(path)

    def record(self, checkpoint):
        changed = differing(self.states[-1][1], self.model)
        assert ({change.path for change in checkpoint.changes} if checkpoint else set()) == changed
        if checkpoint:
            self.states.append((checkpoint.id, dict(self.model)))

    def step(self):
        for _ in range(self.random.randint(1, 3)):
            self.edit()
        self.record(self.project.step())

    def some_path(self, *states):
        paths = sorted({path for state in states for path in state})
        return self.random.choice(paths) if paths and self.random.random() < 0.4 else None

    def undo(self):
        if len(self.states) > 1:
            index = max(self.random.randrange(1, len(self.states)), len(self.states) - self.random.randint(1, 8))
            (_, before), (name, after) = self.states[index - 1 : index + 1]
            only, prefer = self.some_path(differing(before, after)), self.random.choice([None, "keep", "undo"])
            if undone(after, self.model, before, only, prefer) is None:
                prefer = None  # the model does not resolve a file against a folder
            plan = self.project.history.plan_undo([name], paths=only and [only], prefer=prefer)
            if self.apply(plan, undone(after, self.model, before, only, prefer)):
                if plan.note.kind == "undo":
                    self.redoable.append(len(self.states) - 1)
                if not only and index in self.redoable:
                    self.redoable.remove(index)

    def restore(self):
        name, state = self.random.choice(self.states)
        only = self.some_path(state, self.model)
        plan = self.project.history.plan_restore(name, paths=only and [only])
        if self.apply(plan, undone(self.model, self.model, state, only)):
            self.redoable.append(len(self.states) - 1)

    def redo(self):
        if self.redoable:
            (_, before), (_, after) = self.states[self.redoable[-1] - 1 : self.redoable[-1] + 1]
            if self.apply(self.project.history.plan_redo(), undone(after, self.model, before)):
                self.redoable.pop()
                self.redos += 1

    def apply(self, plan, expected):
        if self.model != self.states[-1][1]:
            [pending] = self.project.history.log(1)
            assert pending.note.kind == "person"
            self.record(pending)
        assert bool(plan.conflicts) == (expected is None)
        if expected is None or expected == self.model:
            self.conflicts += expected is None
            with pytest.raises(HistoryError):
                self.project.history.apply(plan)
        else:
            self.model = expected
            self.record(self.project.history.apply(plan))
            self.undos += 1
            return True
        return False


@pytest.mark.parametrize("seed", range(int(os.environ.get("HISTORY_SEEDS", "6"))))
def test_the_tree_always_matches_the_model(project, seed):
    machine = Machine(project, seed)
    actions = [machine.step, machine.edit, machine.undo, machine.restore, machine.redo, project.reopen]
    for action in machine.random.choices(actions, weights=[8, 3, 7, 2, 4, 1], k=120):
        action()
        assert files(project) == machine.model
    assert machine.undos and machine.redos
    assert [checkpoint.id for checkpoint in project.history.log()] == [name for name, _ in machine.states]
    project.git("--git-dir", project.store, "fsck", "--strict")
