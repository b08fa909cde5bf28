"""The environment of a contained command, with the settings that git gets through it."""

from collections.abc import Mapping

from sentinel_tui.repo.environment import COMMAND_MARK, with_bare_addresses, without_secrets
from sentinel_tui.sandbox import hidden_history
from sentinel_tui.sandbox.git_support import with_settings
from sentinel_tui.sandbox.git_writes import SEALED_SETTINGS
from sentinel_tui.sandbox.profile import SandboxProfile


class CommandVariables:
    """`kept` are the person's variables that the command may see. `added` are Sentinel's, which override them."""

    def __init__(self, environment: Mapping[str, str], profile: SandboxProfile, mark: str) -> None:
        if not profile.network:
            environment = with_bare_addresses(environment, profile.revealed)
        self.kept = without_secrets(environment, profile.revealed, network=profile.network)
        self.added = {COMMAND_MARK: mark}
        self._profile = profile

    def merged(self) -> dict[str, str]:
        return {**self.kept, **self.added}

    def add_seal(self, variables: Mapping[str, str]) -> None:
        self.added.update(variables)
        self.added.update(with_settings(self.kept, SEALED_SETTINGS))

    def add_git_settings(self, *, is_traced: bool, hides_history: bool, excludes_file: str) -> None:
        if self._profile.writes_git and not is_traced:
            # Recording an upstream would fail a checkout, so Sentinel does that later.
            self.added.update(with_settings(self.merged(), {"branch.autoSetupMerge": "false"}))
        if excludes_file:
            self.added.update(with_settings(self.merged(), {"core.excludesFile": excludes_file}))
        if hides_history:
            self.added.update(with_settings(self.merged(), hidden_history.SETTINGS))
