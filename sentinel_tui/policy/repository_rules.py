"""The rules in a repository's own agent settings, as one more ledger for the monitor."""

import re
import threading
from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec import structs

from sentinel_tui.agent_setup.documents import MAX_FILE, SettingsError
from sentinel_tui.agent_setup.rules.files import RuleFile, repository_rule_files
from sentinel_tui.agent_setup.rules.foreign import Foreign
from sentinel_tui.policy.deny_rules import command_pattern
from sentinel_tui.policy.host_names import read_host
from sentinel_tui.policy.ledger import Contents, Ledger
from sentinel_tui.policy.rules import Rule
from sentinel_tui.repo.paths import Stamp, stamp_of
from sentinel_tui.repo.user_files import read_text

_MAY_RESTRICT = r"deny|ask|forbidden|prompt|exclude|confirmationRequired"


class RepositoryRules(Ledger):
    """Deny and ask rules need no trust. Once seen they stay, so that removing their file loosens nothing."""

    def __init__(self, root: Path, cwd: Path, origin: Path, agent: str = "") -> None:
        """`origin` is the main working tree, which may hold settings that git does not track."""
        super().__init__(None)
        below = [folder for folder in (cwd, *cwd.parents) if root in folder.parents]
        self._prefixes = {origin: "", root: ""} | {folder: f"{folder.relative_to(root)}/" for folder in below}
        self._agent = agent
        self._lock = threading.Lock()
        self._stamps: dict[Path, Stamp] = {}
        self._restrictions: dict[tuple[str, ...], Rule] = {}
        self._allowed: Sequence[Rule] = ()
        self._unreadable: set[str] = set()

    def contents(self) -> Contents:
        with self._lock:
            files = [(top, file) for top in self._prefixes for file in repository_rule_files(top)]
            stamps = {file.path: stamp_of(str(file.path)) for _, file in files}
            if stamps != self._stamps:
                problems = [problem for top, file in files if (problem := self._read(top, file))]
                self._stamps = stamps
                self._index(" ".join(problems))
            return self._contents

    def allow(self, rules: Sequence[Rule]) -> None:
        """Replaces the allow rules with those of the set-up that is trusted now."""
        with self._lock:
            self._allowed = rules
            self._index(self._contents.problem)

    def unreadable(self) -> list[str]:
        """The rules that may forbid something but that Sentinel cannot follow, each with its file."""
        self.contents()
        return sorted(self._unreadable)

    def _index(self, problem: str) -> None:
        self._contents = Contents.of([*self._restrictions.values(), *self._allowed], problem)

    def _read(self, top: Path, file: RuleFile) -> str:
        """Returns what is wrong with a file in which a deny or ask rule may be lost."""
        text = None
        try:
            text = read_text(file.path, SettingsError, MAX_FILE)
            found = file.rules_in(text)
        except SettingsError as error:
            if text is not None and not re.search(_MAY_RESTRICT, text):
                return ""
            return f"{error} It may hold a deny rule, so everything is asked until that is fixed."
        prefix = self._prefixes[top]
        shown = f"{prefix}{file.path.relative_to(top)}"
        for foreign in found:
            # "Ask about every command" says how to work with one agent, and nothing about the repository.
            is_for_another = foreign.decision == "ask" and foreign.covers_whole_tool and file.agent != self._agent
            if foreign.decision == "allow" or is_for_another:
                continue
            rules = [*restrictions_of(foreign), *_host_denials(foreign)]
            if not rules:
                self._unreadable.add(f"{foreign.written} in {shown}")
            for rule in rules:
                is_relative = rule.kind in ("read", "write") and not rule.target.startswith(("/", "~"))
                placed = structs.replace(rule, target=prefix + rule.target if is_relative else rule.target, file=shown)
                self._restrictions.setdefault(placed.key, placed)
        return ""


def restrictions_of(foreign: Foreign) -> tuple[Rule, ...]:
    """What another agent's deny or ask rule becomes. Nothing, where it cannot be read."""
    if foreign.kind == "unreadable" or not foreign.target.strip("'\" \t\n"):
        return ()
    if foreign.kind == "read" or foreign.kind == "write":
        return (Rule(foreign.kind, foreign.target, foreign.decision),)
    return (Rule("command", command_pattern(foreign.target), foreign.decision),)


def _host_denials(foreign: Foreign) -> Iterable[Rule]:
    """A host that may not be fetched may not be reached by a command either."""
    tool, _, host = foreign.target.partition(" ")
    if (foreign.decision, foreign.kind, tool) != ("deny", "tool", "WebFetch"):
        return ()
    try:
        return (Rule("host", read_host(host), "deny"),)
    except ValueError:
        return ()
