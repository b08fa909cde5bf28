"""Finds and reads the files that hold a person's rules for other agents."""

from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from sentinel_tui.agent_setup.documents import MAX_FILE, SettingsError
from sentinel_tui.agent_setup.rules.files import repository_rule_files, user_rule_files
from sentinel_tui.agent_setup.rules.foreign import Foreign
from sentinel_tui.errors import SessionError
from sentinel_tui.repo.user_files import read_text
from sentinel_tui.workspace.workspace import Workspace


class Source(Struct, frozen=True):
    path: Path
    is_user_wide: bool
    rules: list[Foreign]
    is_trusted: bool = False
    """The person has trusted this very content, so its allow rules count whoever wrote them."""


def sources(workspace: Workspace, agent: str | None = None, *, only_user_wide: bool = False) -> Iterator[Source]:
    own = {file.path: file for file in user_rule_files(workspace.home, workspace.environment)}
    in_tree = {} if only_user_wide else {file.path: file for file in repository_rule_files(workspace.root)}
    for path, file in (in_tree | own).items():
        if agent in (None, file.agent):
            try:
                yield Source(path, path in own, file.rules_in(read_text(path, SettingsError, MAX_FILE)))
            except SettingsError as error:
                raise SessionError(f"{error} Nothing was imported.") from error
