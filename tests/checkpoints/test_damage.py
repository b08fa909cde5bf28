"""Random damage to a history. SENTINEL_TEST_SEEDS=2000 runs the long form."""

import os
import random
import re
import shutil

import pytest

from sentinel_tui.checkpoints import stat_cache
from sentinel_tui.checkpoints.leases import ANYWHERE, StepLease
from sentinel_tui.checkpoints.records import CheckpointMetadata, HistoryError


def damage(chance, path):
    data = bytearray(path.read_bytes())
    path.unlink()
    how = chance.choice(["delete", "cut", "noise", "bit", "bit"])
    if how == "cut":
        del data[chance.randint(0, len(data)) :]
    elif how == "noise":
        data = chance.randbytes(len(data))
    elif data:
        data[chance.randrange(len(data))] ^= 1 << chance.randrange(8)
    if how != "delete":
        path.write_bytes(data)


@pytest.mark.parametrize("seed", range(int(os.environ.get("SENTINEL_TEST_SEEDS", "12"))))
def test_damage_harms_no_file_and_the_error_says_what_to_do(project, monkeypatch, seed):
    monkeypatch.setattr(stat_cache, "RACY_NANOSECONDS", 0)
    chance = random.Random(seed)
    start = project.start({"a": "0\n" * 9, "d/b": "0", "d/c": "0", ".env": "0"})
    before = project.state()
    steps = [project.step(files) for files in ({"a": "1\n" + "0\n" * 8}, {"d/b": "1", "new": "1"}, {".env": "1"})]
    project.history.begin_step(StepLease(CheckpointMetadata("step", step="s/1"), ANYWHERE))
    project.reopen()
    after = project.state()
    for path in chance.sample(sorted(filter(os.path.isfile, project.store.rglob("*"))), chance.randint(1, 2)):
        damage(chance, path)
    history = project.history
    actions = [
        (history.log, None),
        (lambda: history.diff(steps[0].id, steps[-1].id), None),
        (lambda: history.take(CheckpointMetadata("manual"), scan=True), None),
        (history.prune, None),
        (lambda: project.undo(*steps), before),
        (lambda: history.apply(history.plan_restore(start.id)), before),
    ]
    for action, outcome in chance.sample(actions, len(actions)):
        if outcome and after == outcome:
            continue
        try:
            action()
            after = outcome or after
        except HistoryError as error:
            assert re.search("Move that folder away|Upgrade Sentinel", str(error)) and str(project.store) in str(error)
        assert project.state() == after
    project.store.rename(project.store.with_name("aside"))
    project.reopen()
    project.start()
    project.undo(project.step({"a": "2"}))
    assert project.state() == after


@pytest.mark.parametrize("lost", ["objects/*", "objects/pack", "objects"])
def test_a_missing_folder_of_objects_gives_the_next_step(project, lost):
    project.start({"a": "0"})
    project.reopen()
    for folder in list(project.store.glob(lost)):
        shutil.rmtree(folder)
    with pytest.raises(HistoryError, match=r"damaged.*Move that folder away"):
        project.history.diff(project.step({"a": "1"}).id)
