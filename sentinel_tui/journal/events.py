"""Everything that happens in a session. Views and the journal see nothing else."""

from decimal import Decimal
from time import time
from typing import Literal

from msgspec import Struct, field

from sentinel_tui.checkpoints.records import Checkpoint
from sentinel_tui.journal.cards import Card
from sentinel_tui.policy.calls import Todo
from sentinel_tui.policy.capabilities import Capability
from sentinel_tui.policy.refusals import LastRead
from sentinel_tui.policy.verdicts import Requirement
from sentinel_tui.spend.limits import EVERY_LIMIT, Amounts
from sentinel_tui.spend.plan import PlanWindow
from sentinel_tui.spend.usage import Usage

Activity = Literal["starting", "idle", "working", "waiting", "stopped"]
Ending = Literal["done", "interrupted", "failed", "budget", "halted"]
LoopOutcome = Literal["done", "failed", "budget", "stuck", "stopped"]
Order = Literal["pause", "resume", "stop", "raise"]


class Base(Struct, frozen=True, kw_only=True, tag=True, tag_field="type"):
    at: float = field(default_factory=time)


class Started(Base, frozen=True):
    agent: str
    model: str
    scripted: bool = False
    no_sandbox: str = ""
    """Why commands run uncontained, and how to get a sandbox."""
    ask: str = "new"
    """The level in force."""
    effort: str = ""
    failed_walls: tuple[str, ...] = ()
    """Those of the sandbox's walls that did not hold in its self-test."""


class Prompted(Base, frozen=True):
    turn: int
    text: str


class TurnEnded(Base, frozen=True):
    turn: int
    ending: Ending


class Said(Base, frozen=True):
    """A whole block of a reply. It replaces the Streamed pieces of that principal."""

    principal: str
    text: str
    thinking: bool = False


class Called(Base, frozen=True):
    call: str
    principal: str
    tool: str
    summary: str


class Asked(Base, frozen=True):
    """An approval card has the id of its call."""

    card: Card


class Answered(Base, frozen=True):
    """The card is gone. `value` is 'withdrawn' when nobody answered it."""

    card: str
    value: str
    text: str = ""


class Replied(Base, frozen=True):
    """The person's answer from another process. It counts only for the card that was asked at `asked_at`."""

    card: str
    asked_at: float
    value: str
    text: str = ""


class Minted(Base, frozen=True):
    """The ceiling rose. `principal` is the one that a person's answer also went to, if any."""

    principal: str
    capabilities: tuple[Capability, ...]


class Decided(Base, frozen=True):
    """Journalled before the action runs."""

    call: str
    principal: str
    tool: str
    summary: str
    allowed: bool
    by: Literal["monitor", "person"]
    grade: str
    reason: str
    remembered: tuple[str, ...] = ()
    contained: bool | None = None
    """None for a call that is no command."""
    last_read: LastRead | None = None
    """For a refusal: what the principal had read just before."""
    parked: str = ""
    """The inbox's question that this call raised, or whose answer it used."""
    fingerprints: tuple[str, ...] = ()
    """They identify the `remembered` rules in the ledger. Older journals lack them."""


class Finished(Base, frozen=True):
    call: str
    ok: bool
    output: str


class Spawned(Base, frozen=True):
    principal: str
    parent: str
    role: str
    task: str
    holds: str
    capabilities: tuple[Capability, ...] = ()
    withheld: tuple[str, ...] = ()


class Retired(Base, frozen=True):
    principal: str


class Checkpointed(Base, frozen=True):
    """An undo is one too, with the checkpoints that it took back in `note.undoes`."""

    checkpoint: Checkpoint


class Noticed(Base, frozen=True):
    level: Literal["info", "warning", "error"]
    text: str


class ContextMeasured(Base, frozen=True):
    """How many tokens the main conversation takes, of those that the model can hold."""

    used: int
    window: int | None = None


class TodosListed(Base, frozen=True):
    """The main agent's whole to-do list. It replaces the last one."""

    items: tuple[Todo, ...]


class PlanModeSet(Base, frozen=True):
    is_on: bool


class PlanProposed(Base, frozen=True):
    markdown: str


class Backgrounded(Base, frozen=True):
    """A call's command goes on as one of the agent's own background tasks, or has `ended` there."""

    call: str
    log_file: str = ""
    ended: bool = False


class Interjected(Base, frozen=True):
    """The person sent a message into the turn that runs."""

    text: str


class LoopStarted(Base, frozen=True):
    """Again each time that the loop is resumed."""

    task: str
    until: str | None
    limits: str
    pid: int


class Checked(Base, frozen=True):
    """Sentinel ran the check. `round` is the last one that ended, so 0 before the first."""

    round: int
    passed: bool
    output: str


class RoundEnded(Base, frozen=True):
    round: int
    cost: Decimal | None
    seconds: float
    checkpoint: str
    """The round's last, or '' if the tree did not change."""
    files: int
    passed: bool | None
    check_output: str
    refusals: int


class ParkedGrant(Struct, frozen=True):
    """What an answer to a parked question grants. The digests tell when it is asked again."""

    requirements: tuple[Requirement, ...] = field(default=(), name="needs")
    question: str = ""
    call: str = ""
    is_recurring: bool = False
    """Each run of the command needs it again, so a plain yes lasts for the loop."""


class Parked(Base, frozen=True):
    id: str
    card: Card
    claim: ParkedGrant = ParkedGrant()


class Unparked(Base, frozen=True):
    id: str
    value: str
    text: str = ""


class Steered(Base, frozen=True):
    """A person's order to a running loop."""

    order: Order


class Commented(Base, frozen=True):
    """A review's comments from another process, as one prompt. Only `typed` can grant anything."""

    text: str
    typed: str


class CommentsHandled(Base, frozen=True):
    """The agent has had the first `count` Commented events: in a loop, for a whole round."""

    count: int


class LoopPaused(Base, frozen=True):
    why: str
    until: float | None = None


class LoopResumed(Base, frozen=True):
    pass


class SummaryRow(Struct, frozen=True):
    """One line of a loop's summary. "inbox" is the command that answers the waiting questions."""

    label: str
    text: str
    kind: Literal["fact", "command", "inbox"] = "fact"


class LoopEnded(Base, frozen=True):
    outcome: LoopOutcome
    summary: str
    """The whole text, as it is printed."""
    headline: str = ""
    rows: tuple[SummaryRow, ...] = ()
    """With `headline`, the parts of `summary`. Older journals lack them."""
    needs_answers: bool = False
    """It ended only because questions wait in the inbox."""
    higher_limits: dict[str, Decimal] = {}
    """After a stop at limits, what they would have to be for it to go on, by their names in a [budget] table."""

    @property
    def limits_to_go_on(self) -> Amounts:
        return {limit: self.higher_limits[limit.key] for limit in EVERY_LIMIT if limit.key in self.higher_limits}


class Streamed(Base, frozen=True):
    principal: str
    text: str
    thinking: bool = False


class Printed(Base, frozen=True):
    """A piece of a running command's output."""

    call: str
    text: str


class Metered(Base, frozen=True):
    """The session's totals. `cost` is None while any request in them has no known price."""

    usage: Usage
    cost: Decimal | None
    dollar_limit: Decimal | None
    token_limit: int | None
    turns: int = 0
    turn_limit: int | None = None
    seconds: float = 0
    """Working time so far."""
    time_limit: int | None = None
    day_cost: Decimal | None = None
    """Of all the user's sessions today. None without a daily limit."""
    day_limit: Decimal | None = None
    is_equivalent: bool = False
    """A subscription paid for every request, and all of `cost` is what the API would have charged."""
    equivalent_cost: Decimal = Decimal(0)
    """The part of `cost` that a subscription paid for. The rest is real charges."""
    limit_counts_equivalent: bool = True
    """False where `dollar_limit` is the default one, which counts only real charges."""
    plan_windows: tuple[PlanWindow, ...] = ()


class Became(Base, frozen=True):
    activity: Activity


Stored = (
    Started
    | Prompted
    | TurnEnded
    | Said
    | Called
    | Asked
    | Answered
    | Replied
    | Minted
    | Decided
    | Finished
    | Spawned
    | Retired
    | Checkpointed
    | Noticed
    | ContextMeasured
    | TodosListed
    | PlanModeSet
    | PlanProposed
    | Backgrounded
    | Interjected
    | LoopStarted
    | Checked
    | RoundEnded
    | Parked
    | Unparked
    | Steered
    | Commented
    | CommentsHandled
    | LoopPaused
    | LoopResumed
    | LoopEnded
)
Passing = Streamed | Printed | Metered | Became
"""Shown live and not journalled: each is a piece of a stored event, or can be worked out again."""
Event = Stored | Passing
