import errno
import os
import sys
from pathlib import Path

import pytest

from sentinel_tui.checkpoints import scanner, stat_cache, store, trees
from sentinel_tui.checkpoints.history import History
from sentinel_tui.checkpoints.records import CheckpointMetadata
from sentinel_tui.checkpoints.trees import Trees

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="inotify")


def paths(checkpoint):
    return [change.path for change in checkpoint.changes]


def spy(monkeypatch, owner, name):
    calls, real = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda path, *rest: calls.append(os.path.basename(path)) or real(path, *rest))
    return calls


@linux_only
def test_a_step_lists_no_folder_and_reads_only_what_changed(project, monkeypatch):
    project.start({f"d{number}/f{number}": "0" for number in range(20)})
    listed, read = spy(monkeypatch, os, "listdir"), spy(monkeypatch, scanner, "store_entry")
    assert paths(project.step({"d3/f3": "1"})) == ["d3/f3"]
    assert (listed, read) == (["pack", "steps"], ["f3"])  # both folders are the store's own


@linux_only
def test_a_change_after_the_queue_overflows_is_found(project):
    limit = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    project.start({"a": "", "b": "", "d/c": "0"})
    for number in range(limit + 10):
        os.utime(project.root / "ab"[number % 2])
    assert paths(project.step({"d/c": "1"})) == ["d/c"]


@linux_only
def test_running_out_of_watches_falls_back_to_scans(project, monkeypatch):
    def refuse(*arguments):
        raise OSError(errno.ENOSPC, "no watches left")

    monkeypatch.setattr("inotify_simple.INotify.add_watch", refuse)
    project.start({"d/a": "0"})
    assert paths(project.step({"d/a": "1"})) == ["d/a"]


def test_new_and_renamed_folders_stay_watched(project):
    project.start()
    project.step({"d/e/a": "0"})
    (project.root / "d").rename(project.root / "moved")
    assert paths(project.step({"d/b": "0"})) == ["d/b", "d/e/a", "moved/e/a"]
    assert paths(project.step({"moved/e/a": "1", "d/b": "1"})) == ["d/b", "moved/e/a"]


def test_a_replaced_root_is_noticed(project):
    project.start({"a": "0"})
    project.root.rename(project.root.with_name("old"))
    assert paths(project.step({"b": "1"})) == ["a", "b"]


def test_writes_through_hard_links_are_found(project, tmp_path):
    project.write({"a": "0", "d/b": "0"})
    os.link(project.root / "a", tmp_path / "outside")
    project.start()
    (tmp_path / "outside").write_text("1")
    assert paths(project.step()) == ["a"]
    os.link(project.root / "d/b", project.root / "c")
    assert paths(project.step({"c": "1"})) == ["c", "d/b"]


def test_a_folder_that_another_process_began_to_cover_is_watched(project):
    project.commit({"a": "0"})
    project.start({".git/info/exclude": "new/\n", "new/a": "0"})
    project.write({".git/info/exclude": ""})
    other = History(project.root, project.store)
    other.take(CheckpointMetadata("start"))
    project.history.take(CheckpointMetadata("step"))
    assert paths(project.step({"new/a": "1"})) == ["new/a"]
    other.close()


def test_a_restart_reads_only_what_changed_even_with_size_and_mtime_kept(project, monkeypatch):
    monkeypatch.setattr(stat_cache, "RACY_NANOSECONDS", 0)
    project.start({"a": "0", "b": "0"})
    project.reopen()
    path = project.root / "a"
    before = path.stat()
    while path.stat().st_ctime == before.st_ctime:
        path.write_text("1")
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    read = spy(monkeypatch, scanner, "store_entry")
    assert paths(project.start()) == ["a"]
    assert read == ["a"]


def test_a_young_file_is_read_again_and_a_damaged_cache_is_harmless(project, monkeypatch):
    monkeypatch.setattr(stat_cache, "RACY_NANOSECONDS", 10**12)
    project.start({"a": "0"})
    read = spy(monkeypatch, scanner, "store_entry")
    assert project.start() is None
    assert read == ["a"]
    project.reopen()
    (project.store / "stat-cache").write_bytes(b"\xc1 nonsense")
    assert paths(project.start({"a": "1"})) == ["a"]


def test_a_new_process_reads_no_stored_folder_whose_files_are_unchanged(project, monkeypatch):
    monkeypatch.setattr(stat_cache, "RACY_NANOSECONDS", 0)
    project.start({f"d{number}/{name}": "0" for number in range(20) for name in "ab"})
    project.reopen()
    project.write({"d3/a": "11", "d4/new": "1"})
    (project.root / "d5/b").unlink()
    (project.root / "d6/b").chmod(0o700)
    parsed, parse = [], Trees._parse
    monkeypatch.setattr(Trees, "_parse", lambda self, data: parsed.append(data) or parse(self, data))
    assert paths(project.step()) == ["d3/a", "d4/new", "d5/b", "d6/b"]
    assert len(parsed) <= 5


def test_a_long_run_keeps_little_in_memory(project, monkeypatch):
    monkeypatch.setattr(store, "MAX_CACHED_CHANGES", 10)
    monkeypatch.setattr(trees, "MAX_STALE_ENTRIES", 10)
    project.start({"a": "0", "d/b": "0"})
    for number in range(40):
        project.step({"d/b": f"{number + 1}"})
    assert len(project.history.log()) == 41
    kept = project.history._store
    assert len(kept._commits) <= 11 and len(kept.trees._cache) <= 20
