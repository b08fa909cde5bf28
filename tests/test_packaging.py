"""The other tests run from the checkout, so they would not miss a file that the wheel leaves out."""

import tomllib
from pathlib import Path

CHECKOUT = Path(__file__).parents[1]
PACKAGE = CHECKOUT / "sentinel_tui"


def test_every_data_file_is_declared():
    patterns = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["tool"]["setuptools"]["package-data"]["*"]
    paths = [*PACKAGE.rglob("[!.]*"), *PACKAGE.glob("themes/*")]  # `rglob` does not follow the link.
    data = [path for path in paths if path.is_file() and path.suffix not in (".py", ".pyc")]
    assert PACKAGE / "themes/dark.toml" in data
    data = [path for path in data if "__pycache__" not in path.parts]
    assert [path for path in data if not any(map(path.match, patterns))] == []
