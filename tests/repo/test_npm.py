import os

import pytest

from sentinel_tui.repo.npm import npm_install
from tests.support.repo import write_files


@pytest.mark.parametrize(("is_own", "options"), [(True, "-g"), (False, "-g --prefix ~/.local")])
def test_a_package_goes_in_the_home_folder_where_nodes_own_is_roots(tmp_path, monkeypatch, is_own, options):
    write_files(tmp_path, {"bin/node": ""})
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    # The tests may run as root, who can write anywhere.
    monkeypatch.setattr(os, "access", lambda path, _mode: is_own or path != tmp_path.resolve())
    assert npm_install("tool@1") == f"npm install {options} tool@1"
