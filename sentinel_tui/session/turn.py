"""The state of one turn. A session makes a new one for each prompt, so none of it needs resetting."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field

from sentinel_tui.agents.controls import Image
from sentinel_tui.agents.native import Release
from sentinel_tui.policy.refusals import RefusalCounts
from sentinel_tui.policy.rules import Rule


@dataclass(frozen=True)
class Prompt:
    """What starts a turn, or is added to one."""

    text: str
    typed: str
    """The part of the text that was not pasted. Only this can mint."""
    continues: bool = False
    """It goes on with a turn that was cut short, and does not count against the limit in turns again."""
    images: tuple[Image, ...] = ()
    compaction: str | None = None
    """Set for a turn that only compacts the conversation: what the summary should keep, or ''."""
    awaits_turn: bool = False
    """It is a message that found no turn to join. It joins the next one, or else starts it."""
    held: asyncio.Future[Release] | None = None
    """Set for a prompt that was typed in the agent's own screen. The adapter holds it until this has a result."""

    def refuse(self, why: str) -> None:
        """Tells an adapter that still holds this prompt to drop it."""
        if self.held and not self.held.done():
            self.held.set_result(Release(refusal=f"Sentinel did not send this prompt: {why}."))

    @classmethod
    def joined(cls, prompts: Sequence["Prompt"]) -> "Prompt":
        return cls(
            text="\n\n".join(each.text for each in prompts),
            typed="\n\n".join(each.typed for each in prompts),
            images=tuple(image for each in prompts for image in each.images),
        )


@dataclass
class Turn:
    """It stays the session's current turn until the next prompt, so work that nobody prompted belongs to it too."""

    number: int
    """0 before the first prompt."""
    prompt: Prompt | None = None
    is_counted: bool = False
    """It has been counted against the limit in turns."""
    task: asyncio.Task[None] | None = None
    """Set while the agent works on the prompt."""
    takes_messages: bool = False
    """A message that is typed now can still be added to it."""
    unheard: list[Prompt] = field(default_factory=list)
    """The messages that were added to it, and that the agent does not have yet. No call runs while there is one."""
    is_stopping: bool = False
    """No card about a step that has already run may hold it up any more."""
    why_halted: str = ""
    """Set if an after-check or a hook stopped it."""
    agent_fault: Exception | None = None
    """What the agent failed with."""
    supervisor_fault: str = ""
    """Why Sentinel itself could not clear a call."""
    refusals: RefusalCounts = field(default_factory=RefusalCounts)
    left_blocked: set[tuple[Rule, ...]] = field(default_factory=set)
    """The ways past the sandbox that the person has declined, which are not offered again."""

    @property
    def is_halted(self) -> bool:
        return bool(self.why_halted)
