"""Where each agent keeps rules, and which reader understands each file."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path, PurePath

from msgspec import Struct

from sentinel_tui.agent_setup.rules import claude, codex, gemini, opencode
from sentinel_tui.agent_setup.rules.foreign import Foreign
from sentinel_tui.agent_setup.user_folders import user_folder

Reader = Callable[[str, Path, str], Iterable[Foreign]]
"""Takes a file's text, its path for errors, and the folder that a rule's leading `/` stands for."""

_READERS: dict[str, dict[str, Reader]] = {
    "claude": {"settings.json": claude.rules_in, "settings.local.json": claude.rules_in},
    "codex": {"rules/*.rules": codex.rules_in},
    "gemini": {"settings.json": gemini.rules_in_settings, "policies/*.toml": gemini.rules_in_policies},
    "opencode": {"opencode.json": opencode.rules_in, "opencode.jsonc": opencode.rules_in},
}
_IN_REPOSITORY = {"claude": [".claude"], "codex": [".codex"], "gemini": [".gemini"], "opencode": [".", ".opencode"]}


class RuleFile(Struct, frozen=True):
    agent: str
    path: Path
    reader: Reader
    base: str = ""

    def rules_in(self, text: str) -> list[Foreign]:
        """Raises SettingsError."""
        return list(self.reader(text, self.path, self.base))


def repository_rule_files(top: Path) -> Iterator[RuleFile]:
    for agent, folders in _IN_REPOSITORY.items():
        for folder in folders:
            yield from _files_in(top / folder, agent, "")


def user_rule_files(home: Path, environment: Mapping[str, str]) -> Iterator[RuleFile]:
    for agent in _READERS:
        folder = user_folder(agent, environment, home)
        found = _files_in(folder, agent, f"{folder}/")
        yield from (each for each in found if each.path.name != "settings.local.json")


def rule_file_at(relative: str) -> RuleFile | None:
    """The rule file that a path in the tree would be."""
    for agent, folders in _IN_REPOSITORY.items():
        for pattern, reader in _READERS[agent].items():
            if any(PurePath("/", relative).match(str(PurePath("/", folder, pattern))) for folder in folders):
                return RuleFile(agent, Path(relative), reader)
    return None


def _files_in(folder: Path, agent: str, base: str) -> Iterator[RuleFile]:
    if os.path.isdir(folder):
        for pattern, reader in _READERS[agent].items():
            paths = filter(os.path.isfile, sorted(folder.glob(pattern)))
            yield from (RuleFile(agent, path, reader, base) for path in paths)
