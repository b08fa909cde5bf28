"""Plan mode: agents may read, and may neither change anything nor run code that could."""

from msgspec import structs

from sentinel_tui.policy.agent_files import AgentFiles
from sentinel_tui.policy.calls import Use
from sentinel_tui.policy.network_commands import is_fetch
from sentinel_tui.policy.path_rules import CHANGES
from sentinel_tui.policy.reading import Reading
from sentinel_tui.policy.verdicts import Requirement, Verdict
from sentinel_tui.shell.types import Segment

CHANGES_NOTHING = "Plan mode is on, so nothing may be changed."
RUNS_NO_CODE = "Plan mode is on, so only commands that just read may run."
MAY_NOT_ONLY_READ = "Plan mode is on, and Sentinel cannot tell whether this only reads."
_ADVICE = "Do not try it another way. Read what you need, then give the user your plan. They can approve it."
_READING_TOOLS = frozenset(
    {
        *("WebFetch", "webfetch", "web_fetch", "fetch"),
        *("WebSearch", "websearch", "web_search", "google_web_search"),
        *("Skill", "skill", "activate_skill"),
        "SendMessage",
    }
)
"""They bring in text. Each call that follows from that text is judged in its turn."""


def while_planning(reading: Reading, verdict: Verdict, agent_files: AgentFiles) -> Verdict:
    """What becomes of a verdict in plan mode. It is never less strict."""
    if verdict.outcome == "refuse":
        return verdict
    changed = (touch.path for segment in reading.segments for touch in segment.touches if touch.access in CHANGES)
    if not all(map(agent_files.is_plan, changed)):
        return _refused(verdict, CHANGES_NOTHING)
    leaves_sandbox = any(isinstance(effect, Use) and effect.leaves_sandbox for effect in reading.call.effects)
    doubtful = [segment for segment in reading.segments if not _only_reads(segment)]
    if leaves_sandbox or not all(map(_may_only_read, doubtful)):
        return _refused(verdict, RUNS_NO_CODE)
    if not doubtful:
        return verdict
    # As under an ask rule, no stored rule answers this and none is offered.
    asked = [Requirement("reach", MAY_NOT_ONLY_READ, segment.span, kind="asked") for segment in doubtful]
    requirements = tuple(dict.fromkeys([*asked, *verdict.requirements]))
    return structs.replace(verdict, outcome="ask", reason=MAY_NOT_ONLY_READ, requirements=requirements)


def changed_while_planning(path: str, shown: str) -> Requirement:
    """For a change that was made unasked, by an agent that does not ask about every call."""
    return Requirement("edit", f"Plan mode is on, and it changed {shown}.", path=path)


def _only_reads(segment: Segment) -> bool:
    """Apart from the paths that it plainly writes."""
    if segment.lasting:
        return False
    if _is_tool(segment):
        return segment.words[0] in _READING_TOOLS
    if segment.grade == "reach" and segment.words[:1] == ("gh",):
        return is_fetch(segment.shape, segment.words)
    return segment.grade == "look" or (segment.grade == "edit" and _names_a_change(segment))


def _may_only_read(segment: Segment) -> bool:
    """Whether it is a request to a server, of which only a person can tell."""
    return _is_tool(segment) or (segment.grade == "reach" and segment.words[:1] == ("curl",))


def _is_tool(segment: Segment) -> bool:
    return segment.grade == "reach" and segment.shape.startswith("tool:")


def _names_a_change(segment: Segment) -> bool:
    return any(touch.access in CHANGES for touch in segment.touches)


def _refused(verdict: Verdict, reason: str) -> Verdict:
    """It names no writes, or their paths and text would still be withheld once the plan is approved."""
    return Verdict("refuse", verdict.grade, reason, verdict.shapes, told=f"{reason} {_ADVICE}")
