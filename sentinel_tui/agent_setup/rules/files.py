"""Where each agent keeps rules, and which reader understands each file."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path, PurePath

from msgspec import Struct

from sentinel_tui.agent_setup.rules import claude, codex, gemini, opencode
from sentinel_tui.agent_setup.rules.foreign import Foreign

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
    folders = {
        "claude": Path(environment.get("CLAUDE_CONFIG_DIR") or home / ".claude"),
        "codex": Path(environment.get("CODEX_HOME") or home / ".codex"),
        "gemini": Path(environment.get("GEMINI_CLI_HOME") or home) / ".gemini",
        "opencode": Path(environment.get("XDG_CONFIG_HOME") or home / ".config") / "opencode",
    }
    for agent, folder in folders.items():
        found = _files_in(folder.absolute(), agent, f"{folder.absolute()}/")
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
