"""Files outside the tree that need no question: an agent's plans, task output and skills, and installed packages."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from sentinel_tui.policy.path_rules import CHANGES
from sentinel_tui.policy.verdicts import Requirement
from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.repo.paths import Locations, within_any
from sentinel_tui.shell.types import Segment

OWN_PLAN = "It is the agent's own plan."

_SKILLS = lazy(
    r"~/(\.(claude|codex|agents|cursor|gemini|pi/agent)|\.config/opencode)"
    r"(/(plugins|extensions|superpowers[\w-]*)(/[^/]+)*)?/skills?(/|$)"
)
_SKILL_NAME = lazy(r"[\w-]+")
_PLAN = lazy(r"~/\.claude/plans/[^/]+\.md$")
_PACKAGES = lazy(
    r"(~/(go/pkg/mod|\.cargo/(registry|git/checkouts)|\.rustup/toolchains|\.nuget/packages|\.m2/repository)"
    r"|/usr/(local/)?(bin|lib|share|include)|/opt/homebrew/(Cellar|bin|lib|opt|share)|/nix/store)(/|$)"
)


class AgentFiles:
    """One for each session. Paths have their links resolved, so a link among these files leads nowhere unasked."""

    def __init__(self, locations: Locations) -> None:
        self._locations = locations
        # Claude Code names a project's folders after its path.
        projects = "|".join({re.sub(r"[^A-Za-z0-9]", "-", path) for path in (locations.root, locations.cwd)})
        self._task_output = lazy(
            rf"~/\.claude/projects/({projects})/(memory|[^/]+/tool-results)(/|$)"
            rf"|.*/(tmp|Temp|T)/claude(-\d+)?/({projects})/([^/]+/)?(tasks|scratchpad)(/|$)"
        )
        self._scratchpad = lazy(rf".*/(tmp|Temp|T)/claude(-\d+)?/({projects})/[^/]+/scratchpad(?=/|$)")
        self._own_plans: set[str] = set()

    def why_unasked(self, requirement: Requirement, *, may_write: bool) -> str:
        """'' where the requirement stands. A secret among these files is still asked about."""
        if requirement.kind != "outside":
            return ""
        shown = self._locations.shown(requirement.path)
        if requirement.access in CHANGES:
            # One that the agent has not made is asked about, or any place could be given that name.
            if may_write and os.path.isdir(self.scratchpad_of(requirement)):
                return "It is in the agent's own scratch folder."
            return ""
        if _SKILLS.match(shown) or _PLAN.match(shown) or self._task_output.match(shown):
            return "It reads the agent's own skills, plans or task output."
        if _PACKAGES.match(shown):
            return "It reads installed packages."
        return ""

    def is_plan(self, path: str) -> bool:
        return bool(_PLAN.match(self._locations.shown(path)))

    def is_own_plan(self, path: str) -> bool:
        """No checkpoint holds a plan, so one that another session wrote may not be replaced unasked."""
        if self.is_plan(path) and not os.path.lexists(path):
            self._own_plans.add(path)
        return path in self._own_plans

    def recall_own_plan(self, path: str) -> None:
        """For a plan that the session wrote before it was resumed."""
        if self.is_plan(path):
            self._own_plans.add(path)

    def task_output_in(self, segments: Sequence[Segment]) -> set[str]:
        """What a command names of it in the temp folder. That needs no grant, but the agent keeps it private."""
        named = (touch.path for segment in segments for touch in segment.touches if touch.access not in CHANGES)
        in_temp = (path for path in named if within_any(path, self._locations.temp))
        return {path for path in in_temp if self._task_output.match(path) and os.path.isfile(path)}

    def why_skill_unasked(self, name: str) -> str:
        """For Claude Code's Skill tool. A skill's hooks would run outside the sandbox, so one with any still asks."""
        file = os.path.realpath(f"{self._locations.home}/.claude/skills/{name}/SKILL.md")
        if not _SKILL_NAME.fullmatch(name) or self._locations.is_inside(file) or not os.path.isfile(file):
            return ""
        try:
            text = Path(file).read_text(errors="replace")
        except OSError:
            return ""
        if "hooks" in text.partition("\n---")[0]:
            return ""
        return "It is one of your own skills."

    def scratchpad_of(self, requirement: Requirement) -> str:
        """The agent's scratch folder for this repository, where the requirement is for a change in it. Otherwise ''."""
        if requirement.kind != "outside" or requirement.access not in CHANGES:
            return ""
        found = self._scratchpad.match(requirement.path)
        return found[0] if found else ""
