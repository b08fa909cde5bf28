"""macOS's request to empty a drive's cache is simulated, since no other system has it."""

import errno
import fcntl

import pytest

from sentinel_tui.repo.files import write_atomically

F_FULLFSYNC = 51


@pytest.mark.parametrize("is_supported", [True, False])
def test_the_drive_is_flushed_before_the_rename(tmp_path, monkeypatch, is_supported):
    path, requests = tmp_path / "file", []

    def control(descriptor, request):
        requests.append((request, path.exists()))
        if not is_supported:
            raise OSError(errno.ENOTSUP, "not supported")

    monkeypatch.setattr(fcntl, "F_FULLFSYNC", F_FULLFSYNC, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", control)
    write_atomically(path, b"data")
    assert (requests, path.read_bytes()) == ([(F_FULLFSYNC, False)], b"data")
