"""How the tracer learns that a command has finished writing a file."""

import os
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the tracer is for Linux")


def test_a_writer_that_outlasts_the_report_of_its_close_is_seen_to_go(tmp_path):
    from sentinel_tui.sandbox.tracer.open_files import OpenFiles  # It loads only on Linux.

    path, files, closed = str(tmp_path / "file"), OpenFiles(), []

    class Waiter:
        def on_closed(self, path):
            closed.append(path)
            files.forget(number, path, self)

    # The outer close is never read, so it stands for the moment when the kernel stops counting the writer.
    with open(path, "w"):
        with open(path, "w"):
            number = files.watch(path, path, Waiter(), is_just_opened=False)
        files.read()
        files.look_again()
        assert not closed
    files.look_again()
    os.close(files.descriptor)
    assert closed == [path] and not files.doubtful


def test_a_close_that_is_counted_while_another_file_is_asked_about_is_still_reported(tmp_path):
    from sentinel_tui.sandbox.tracer.open_files import OpenFiles

    held, other, files, shared = str(tmp_path / "held"), str(tmp_path / "other"), OpenFiles(), []

    class Waiter:
        on_shared = shared.append

    with open(held, "w"), open(other, "w"):
        files.watch(held, held, Waiter(), is_just_opened=True)
        number = files.watch(other, other, Waiter(), is_just_opened=True)
        open(held, "a").close()
        assert not files.was_closed_by_another(number)
        files.look_again()
    os.close(files.descriptor)
    assert shared == [held]
