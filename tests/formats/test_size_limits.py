"""Input one byte past each limit that docs/reference/data.md states."""

import pytest

from sentinel_tui.errors import SessionError, UsageError
from sentinel_tui.journal.options import Options
from sentinel_tui.loop.launch import open_session
from sentinel_tui.policy.ledger import Ledger
from sentinel_tui.policy.roles import RoleError, load_roles
from sentinel_tui.shell.programs import ProgramCatalog, ProgramDataError
from sentinel_tui.ui.palette import read_palettes
from sentinel_tui.workspace.config import UserConfig, read_settings
from sentinel_tui.workspace.importing.sources import sources


@pytest.mark.parametrize(
    ("read", "error"),
    [
        (lambda file: read_settings(file, UserConfig), SessionError),
        (lambda file: read_palettes(file.parent), SessionError),
        (load_roles, RoleError),
        (lambda file: ProgramCatalog(file.parent), ProgramDataError),
    ],
    ids=["config", "theme", "roles", "programs"],
)
def test_a_settings_file_past_1_mb_is_refused(tmp_path, read, error):
    (file := tmp_path / "large.toml").write_text("#" * 1_000_001)
    with pytest.raises(error, match="larger than 1 MB"):
        read(file)


def test_a_ledger_past_10_mb_is_refused(tmp_path):
    (file := tmp_path / "ledger.toml").write_text("#" * 10_000_001)
    assert "larger than 10 MB" in Ledger(file).contents().problem


def test_rules_to_import_past_5_mb_are_refused(workspace):
    (workspace.root / ".claude").mkdir()
    (workspace.root / ".claude/settings.json").write_text(" " * 5_000_001)
    with pytest.raises(SessionError, match="larger than 5 MB"):
        list(sources(workspace))


def test_a_task_past_500_000_characters_is_refused(workspace):
    with pytest.raises(UsageError, match="longer than 500,000"):
        open_session(workspace, Options(), "x" * 500_001, None)
