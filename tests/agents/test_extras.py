import shlex
import sys
import tomllib
from pathlib import Path

import pytest
from msgspec.structs import replace

from sentinel_tui.agents import extras
from sentinel_tui.agents.catalog import AGENTS

PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]


@pytest.mark.parametrize("name", [name for name, kind in AGENTS.items() if kind.package])
@pytest.mark.parametrize(
    ("has_pip", "installer"),
    [(True, [sys.executable, "-m", "pip", "install"]), (False, ["uv", "pip", "install", "--python", sys.executable])],
)
def test_a_missing_extra_names_a_command_for_this_environment(monkeypatch, name, has_pip, installer):
    monkeypatch.setattr(extras, "find_spec", lambda _: has_pip)
    kind = replace(AGENTS[name], package="not_installed", command=())
    _, command, _ = kind.missing({}).split("`")
    assert shlex.split(command) == [*installer, *PROJECT["optional-dependencies"][kind.extra or name]]
