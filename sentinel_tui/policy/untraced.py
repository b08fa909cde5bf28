"""What is still asked about at the level `irreversible` where writes are not traced.

There, mounts decide what a command can change, and they hold for all of its programs alike. So code that runs beside
git or an install could change what they may, and no undo would bring that back.
"""

from collections.abc import Sequence
from pathlib import Path

from msgspec import structs

from sentinel_tui.policy.connections import INSTALLS
from sentinel_tui.policy.context import Context
from sentinel_tui.policy.git_call import git_call
from sentinel_tui.policy.git_hooks import is_redirected, runs_hooks
from sentinel_tui.policy.network_commands import NetworkPlan
from sentinel_tui.policy.requirements import Wanted
from sentinel_tui.policy.rules import Rule
from sentinel_tui.policy.sandbox_access import runs_code
from sentinel_tui.policy.verdicts import Requirement
from sentinel_tui.repo.git import top_of
from sentinel_tui.repo.paths import Locations
from sentinel_tui.sandbox.profile import Program, SandboxProfile
from sentinel_tui.shell.types import Segment

_HERE = "Writes are not traced here, so"
_OUTLIVES = f"It is still running. {_HERE} what it writes from now on is not checked."
_BESIDE_GIT = f"{_HERE} its code could change git's folder beyond undo."
_OTHER_GIT = f"{_HERE} undo may not take back what it does in git."
_BESIDE_INSTALL = f"{_HERE} its code could change the dependency folders, or pass for the program beside it."
_WITH_HOOKS = "with its hooks"
_HOOKS = f"{_HERE} the code that git's hooks run could change git's folder beyond undo."
_INSTALLS = f"{_HERE} what it runs can change the dependency folders, of which no checkpoint keeps a copy."
_CHANGE_ONLY_STORED_STATE = frozenset(
    "commit checkout switch merge rebase cherry-pick revert am pull push"
    " add stage rm mv restore reset branch tag stash clean apply update-ref fetch".split()
)


class Untraced:
    """For one command of a principal that the level frees."""

    def __init__(
        self, segments: Sequence[Segment], profile: SandboxProfile, network: NetworkPlan, locations: Locations
    ) -> None:
        self._segments = segments
        self._profile = profile
        self._network = network
        self._locations = locations
        self._installers = [each for each in segments if Program(each.shape, each.words) in network.installers]

    def is_git_undoable(self) -> bool:
        """Only the state of the tree's own repository is copied before a command."""
        return all(self._changes_only_stored_state(each) for each in self._git_writers())

    def add_to(self, wanted: Wanted, context: Context) -> Wanted:
        """`wanted`, with the code that the seal does not cover marked so, and with what else must be asked."""
        found: Wanted = {}
        for requirement, segment in wanted.items():
            why = self._why_asked(segment, context) if requirement.kind == "code" else ""
            if why:
                found[structs.replace(requirement, why=why, needs_approval=True)] = segment
            else:
                found[requirement] = segment
        return found | self._of_openings()

    def _of_openings(self) -> Wanted:
        """One answer covers all that a package manager runs. An install is asked about with its registries."""
        wanted = {}
        for segment in self._installers:
            if not self._network.covers(segment):
                rule = Rule("opening", INSTALLS, by=" ".join(segment.words[:2]))
                wanted[Requirement("run", _INSTALLS, segment.span, rule, "opening")] = segment
        for segment in self._git_writers():
            if segment.grade == "edit" and not self._changes_only_stored_state(segment):
                rule = Rule("shape", segment.shape)
                wanted[Requirement("run", _OTHER_GIT, segment.span, rule, "code", needs_approval=True)] = segment
        for segment in self._segments:
            if runs_hooks(segment, self._locations):
                rule = Rule("opening", _WITH_HOOKS, by="git")
                wanted[Requirement("run", _HOOKS, segment.span, rule, "opening")] = segment
        return wanted

    def _why_asked(self, segment: Segment, context: Context) -> str:
        if context.has_outlived_call:
            return _OUTLIVES
        if segment.words[:1] == ("git",) and segment.grade != "opaque":
            return "" if self._changes_only_stored_state(segment) else _OTHER_GIT
        if self._profile.may_write_git:
            return _BESIDE_GIT
        opened_for = {each.span for each in (*self._installers, *self._network.by_host)}
        if runs_code(segment) and opened_for - {segment.span} and not self._runs_under_same_manager(segment):
            return _BESIDE_INSTALL
        return ""

    def _runs_under_same_manager(self, segment: Segment) -> bool:
        """As in `uv run ruff check && uv run pytest`."""
        return not self._network.by_host and any(each.span == segment.span for each in self._installers)

    def _git_writers(self) -> list[Segment]:
        return [each for each in self._segments if each.words[:1] == ("git",) and each.grade != "look"]

    def _changes_only_stored_state(self, git: Segment) -> bool:
        call = git_call(git.arguments, git.folder)
        is_own = bool(call.folder) and top_of(Path(call.folder)) == Path(self._locations.root)
        return is_own and call.subcommand in _CHANGE_ONLY_STORED_STATE and not is_redirected(git)
