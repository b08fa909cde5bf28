"""The interface between an adapter (`Agent`) and the session that supervises it (`Host`)."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from msgspec import Struct

from sentinel_tui.agent_setup.trusted import AgentSetup
from sentinel_tui.agents.controls import Image
from sentinel_tui.policy.calls import MAIN, Grant, Todo, ToolCall
from sentinel_tui.spend.plan import PlanWindow, plausible_reset, reset_time
from sentinel_tui.spend.usage import NO_EXTRAS, NO_USAGE, Extras, Usage

if TYPE_CHECKING:
    from sentinel_tui.agents.script import Script

PREFLIGHT = "preflight"
MAX_ANSWER = 4000
"""Tokens for the answer to `Agent.complete`, with room to think."""


class AgentError(Exception):
    """A fault that a person can act on. As text it is the cause, then the advice."""

    def __init__(
        self, cause: str, advice: str = "", *, transient: bool = False, retry_after: float | None = None
    ) -> None:
        """Both texts are whole sentences. A transient fault may pass by itself, as a rate limit or an outage does."""
        super().__init__(f"{cause} {advice}".rstrip())
        self.cause = cause
        self.advice = advice
        self.transient = transient
        self.retry_after = retry_after


class ConfigError(AgentError):
    """The session's options cannot work, so starting the agent again will not help."""


class ConversationError(AgentError):
    """The conversation has gone wrong, and a fresh one may do better."""


class EndpointUnreachable(AgentError):
    """No reply came from the model's address. If none ever has, the address is more likely wrong than down."""


class PlanLimitReached(AgentError):
    """A subscription's window is used up. A loop waits for `resets_at`, in seconds since 1970, if that is known."""

    def __init__(self, cause: str, resets_at: float | None = None) -> None:
        resets_at = plausible_reset(resets_at)
        advice = "Send a prompt to carry on when it has reset."
        if resets_at:
            advice = f"It resets at {reset_time(resets_at)}. Send a prompt then to carry on."
        super().__init__(cause, advice, transient=True)
        self.resets_at = resets_at


class BudgetReached(Exception):
    """The limit is spent and nobody raised it. The agent lets this end its turn."""


class McpLink(Struct, frozen=True):
    """How an agent reaches one of the repository's MCP servers: by a program that speaks for it, or at an address."""

    command: tuple[str, ...] = ()
    url: str = ""
    headers: Mapping[str, str] = {}
    is_sse: bool = False


class Setup(Struct, frozen=True):
    """All that an adapter needs to start its agent."""

    root: Path
    """The top of the working tree."""
    cwd: Path
    environment: Mapping[str, str]
    """The only environment that an adapter reads or passes on. It marks children so that they end with Sentinel."""
    model: str | None = None
    base_url: str | None = None
    conversation: bytes | None = None
    """What the agent last gave to `Host.save_conversation`, when a session is resumed."""
    script: "Script | None" = None
    """Stands in for the built-in agent's model, in process."""
    team: bool = False
    """The main agent only reads and delegates, and is not given the repository's instruction files."""
    roles: Mapping[str, str] = {}
    """Each sub-agent role's name, and what it is for."""
    command: tuple[str, ...] = ()
    """The agent's program, as an absolute path, and its arguments, where the user installs it."""
    effort: str | None = None
    """How hard the model reasons, in the agent's own words. None leaves the agent's default."""
    agent_setup: AgentSetup = AgentSetup()
    """What the agent may load of the repository's own set-up."""
    may_read: Callable[[Path], bool] = lambda _: True
    """Whether a file of the tree may be put before the model with no call. It blocks, so call it from a thread."""
    mcp_servers: Mapping[str, McpLink] = {}
    """Those of that set-up, by name. The session runs them, and its hooks too, so no adapter does."""
    arguments: tuple[str, ...] = ()
    """For the agent's own screen: what the person gave after `--`. None of it is among `refused_arguments`."""
    first_prompt: str = ""
    """For the agent's own screen: the adapter has it submitted as if typed there, so it reaches `NativeHost.submit`."""

    @property
    def home(self) -> Path:
        return Path(self.environment.get("HOME") or self.root)


class Decision(Struct, frozen=True):
    """The host's answer to a tool call."""

    allowed: bool
    reason: str
    """For a refusal, the words that the model must get as the tool's result."""
    stop: bool = False
    """End the turn too."""
    gives_up: bool = False
    """This principal's attempt is over: every further call of its own is refused."""
    command: str | None = None
    """For an agent that runs commands itself: the text to run in place of its own, which puts it in the sandbox."""


class CommandResult(Struct, frozen=True):
    """How a command that the host ran ended."""

    output: str
    """Standard output and error together, cut in the middle when long."""
    exit_code: int | None
    """None when it timed out."""


class Question(Struct, frozen=True):
    """An agent's question for the person, with any suggested answers."""

    text: str
    options: tuple[str, ...] = ()
    allows_many: bool = False
    """Several options may be chosen. The answer then joins them with ", "."""


class PlanAnswer(Struct, frozen=True):
    """What the person made of a plan."""

    approved: bool
    feedback: str = ""
    """For a plan that was not approved: the words that the model must get."""
    stops: bool = False
    """The person wrote none of the feedback, so a turn that has ended need not start again."""


class Host(Protocol):
    """The supervisor, as an adapter sees it. Call it from the event loop's thread."""

    async def authorize(self, call: ToolCall) -> Decision:
        """Waits for the monitor, and for the person if need be. Any error inside is a refusal.

        Cancelling closes the card. An allowed call must be followed by `finished`, whatever happens to it.
        """

    async def refuse(self, call: ToolCall, reason: str) -> Decision:
        """Reports a call that the adapter cannot supervise. It is refused for `reason`, and that is journalled."""

    def failed_call(self, call: ToolCall, error: str) -> None:
        """Reports a call that the agent failed by itself, before asking. It needs no effects, and gets a row."""

    async def run_command(
        self, call_id: str, timeout: float, on_output: Callable[[str], None] | None = None
    ) -> CommandResult:
        """Runs the command of an allowed call, without provider keys. Cancelling ends its process group.

        `on_output` gets the output as it comes, with secrets blanked, even after the call has been `finished`.
        """

    async def wait_for_start(self, call_id: str) -> None:
        """Call it before `finished` for a command that went to the background, which may not have started yet."""

    async def keep_time_limit(self, call_id: str, seconds: float) -> None:
        """Ends a contained command that the agent runs, after so long without a card. Returns once the call is over."""

    async def finished(self, call_id: str, output: str, *, ok: bool) -> str:
        """Takes the step's checkpoint. Returns a note for the model to get with the result, or ''."""

    def redact(self, output: str) -> str:
        """A tool's output as the model may see it: without the values of secrets that nobody granted."""

    async def has_sandbox(self) -> bool:
        """Whether Sentinel contains this session's commands. Waits until that is known."""

    def stream(self, principal: str, text: str, *, thinking: bool = False) -> None:
        """Shows a piece of the reply now being written."""

    def said(self, principal: str, text: str, *, thinking: bool = False) -> None:
        """Records a whole block of a reply. It replaces the pieces streamed since the last one."""

    def notify(self, text: str) -> None:
        """Tells the person of something that is no fault, such as a retry or a compaction."""

    async def reserve(
        self,
        request_id: str,
        model: str,
        prompt_tokens: int,
        output_tokens: int,
        *,
        principal: str = MAIN,
        can_cap: bool = True,
    ) -> int:
        """Holds a request's worst case against the budget, and returns the output cap that it may use.

        Every try needs a new id. `prompt_tokens` is an upper bound: see `PromptBound`. `output_tokens` is the most
        that the agent asks for. Without `can_cap` it is returned unchanged, and must be all that the model can write.

        This waits for other requests where they may use what is left. At the limit it waits for the person, or raises
        BudgetReached. Cancelling leaves nothing held. Otherwise `used` or `dropped` must follow as soon as the reply
        ends, and not after its tool calls: a sub-agent may be waiting for what its parent holds.
        """

    def dropped(self, request_id: str, known: Usage = NO_USAGE, written_bytes: int = 0) -> None:
        """Charges a reserved request that ended with no final count. The limits count the most that it may have cost.

        `known` is what the provider had reported, and `written_bytes` is how much of the reply had arrived.
        It does nothing for a request that is already charged.
        """

    def used(
        self,
        request_id: str,
        principal: str,
        model: str,
        usage: Usage,
        *,
        estimated: bool = False,
        extras: Extras = NO_EXTRAS,
    ) -> None:
        """Records a request's usage, or `Usage()` if nothing was billed, and releases what it holds.

        So it is not for a reply that is still being written. A later call with the same id replaces the earlier one.
        """

    def note_subscription(self, *, pays: bool = True) -> None:
        """Says who pays for the requests that are reserved or reported from now on. Call it again when that changes.

        While a plan pays, a cost is only what the API would have charged. `pays=False` means real charges, such as
        extra usage, which is also how a session starts.
        """

    def note_plan_windows(self, windows: Sequence[PlanWindow]) -> None:
        """Shows how much of the plan is used. Each window replaces the earlier one of its name."""

    def note_pricing(self, *, tier: str = "", region: str = "") -> None:
        """Sets the tier and region (see `Extras`) of reservations, and of each `used` that names none."""

    def note_server(self, model: str, url: str) -> None:
        """Says where requests for the model go, which bears on its price."""

    def note_context(self, used: int, window: int | None) -> None:
        """Says how many tokens the main conversation now takes, and how many the model can hold if that is known."""

    def note_todos(self, items: Sequence[Todo]) -> None:
        """Shows the main agent's whole to-do list, in place of the last one."""

    def note_background(self, call_id: str, log_file: Path | None = None, *, ended: bool = False) -> None:
        """Says that a call's command goes on as one of the agent's own background tasks, or that it has ended."""

    async def propose_plan(self, markdown: str) -> PlanAnswer:
        """Puts the agent's plan to the person. An approval ends plan mode. Cancelling closes the card."""

    async def why_uncountable(self, model: str) -> str:
        """Why the budget could not count this model, or ''. One request to such a model stops all the session's."""

    async def within_budget(self) -> bool:
        """For agents whose requests cannot be held. At the limit this waits for the person; False means stop now."""

    def spawn(self, principal: str, parent: str, role: str, task: str, grant: Grant | None = None) -> str:
        """Gives a new sub-agent its own store. Returns what it holds, in words for a model."""

    def retire(self, principal: str) -> None:
        """A sub-agent has ended."""

    def forwardable(self, text: str) -> str:
        """A task or a report that passes between principals, without the content of any refused write."""

    async def ask(self, principal: str, question: Question) -> str:
        """Puts the agent's own question to the person, and returns the answer."""

    def save_conversation(self, conversation: bytes) -> None:
        """Stores whatever the agent needs to carry on after a restart, as UTF-8 JSON."""

    def unprompted_turn_started(self) -> None:
        """The agent began a turn that nobody prompted, as when background work reports back."""

    def note_prompt_taken(self) -> None:
        """From an agent that works unprompted: its model has the latest prompt, and no earlier call can follow."""

    def unprompted_turn_ended(self, problem: AgentError | None = None) -> None:
        """An unprompted turn has ended, or the agent failed while it was idle."""


class Agent(Protocol):
    """Built from a Setup and a Host. After an AgentError the supervisor closes it and builds a new one.

    `controls.py` has the methods that an adapter may add.
    """

    async def start(self) -> str:
        """Gets ready for a prompt, and returns the model's name ('' while only the agent knows it)."""

    async def prompt(self, text: str, notes: Sequence[str] = (), images: Sequence[Image] = ()) -> None:
        """Runs one turn to its end. `notes` are Sentinel's own words for the model, such as what was undone.

        Only an adapter with the control `images` is given any.

        Cancelling interrupts the turn: its foreground command ends, what runs in the background goes on, and the agent
        stays usable with its conversation whole.
        """

    async def complete(self, system: str, text: str) -> str:
        """Puts one question to the agent's model, with no tools and nothing of the repository or the conversation.

        It runs beside `prompt`, and is metered under the principal PREFLIGHT.
        """

    async def close(self) -> None:
        """Ends the agent and all that it started. Safe to call twice, and after a failed start."""
