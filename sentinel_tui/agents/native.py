"""The interface for an adapter that runs an agent in the agent's own screen (`sentinel --native`).

It adds to `protocol.py`, whose `Host` serves calls and spend here just as it does in Sentinel's screen. An agent names
its class under `native` in `catalog.toml`, and starts its program with `terminal_program.TerminalProgram`.

One turn that the person starts:

    the person submits a prompt, and the adapter holds it
    adapter: release = await host.submit(text)    the session begins a turn, and may show cards first
    session: await agent.follow_turn()            `submit` returns once this is waiting
    adapter: lets the prompt go on, with release.notes
    adapter: host.authorize, finished, reserve, used, said, save_conversation ...
    the agent ends its turn, so `follow_turn` returns
"""

from collections.abc import Mapping, Sequence
from typing import ClassVar, Protocol

from msgspec import Struct

from sentinel_tui.agents.protocol import Agent, Host, Setup

MARGIN = "│ "
"""It starts each line of a plain card that an agent may have written, so that none can pass for Sentinel's own."""
ARMING_SECONDS = 0.5
"""An answer that comes sooner was typed for something else, so the card is shown again."""


class Release(Struct, frozen=True):
    """What becomes of a prompt that the adapter holds."""

    notes: tuple[str, ...] = ()
    """Sentinel's own words, such as what was undone. The model must get them with the prompt."""
    refusal: str = ""
    """If set, the prompt must not reach the model, and the person is told this."""


class Option(Struct, frozen=True):
    """One answer to a card. No two of a card have the same label."""

    value: str
    label: str
    takes_text: bool = False
    """The person must write something too. Leave the option out if the agent's prompt cannot take text."""


class PlainCard(Struct, frozen=True):
    """A card as plain text, with no control characters but newlines and tabs. `cards/plain.py` makes it."""

    id: str
    """For a card about a call, this is usually the call's id."""
    kind: str
    """As `journal.cards.Card.kind`."""
    title: str
    """One line."""
    text: str
    """The subject, Sentinel's reason, the blast radius, and what "always" remembers. Show it all, never as markup."""
    options: tuple[Option, ...]
    """From one to about ten, the plain yes first. Where fewer fit, put the rest behind a "more" option."""
    dismissal: str
    """The value to reply with when the person closes the prompt without choosing. It grants nothing."""


class Reply(Struct, frozen=True):
    """The person's answer to a card."""

    value: str
    """An option's value, or the card's `dismissal`."""
    text: str = ""


class NativeHost(Host, Protocol):
    """What the session offers a native adapter besides."""

    async def submit(self, text: str, typed: str | None = None, *, during_turn: bool = False) -> Release:
        """Reports a prompt that the person submitted, and waits until it may go on or is refused.

        That can take as long as a card does. Only `typed` can mint: give the part that was not pasted, or '' for
        text that the person did not write. None means all of it. Cancelling withdraws the prompt.

        With `during_turn`, the agent adds the message to a turn that it is running: it is journalled and can mint,
        but it starts no turn, and `follow_turn` is not called for it. Do not report a prompt from `NativeAgent.prompt`.
        """

    def interrupted(self) -> None:
        """The person stopped the turn in the agent's screen. Its cards are withdrawn, and its task is cancelled.

        Call it before `follow_turn` or `prompt` returns, and before the next `submit`.
        """

    def note_model(self, name: str) -> None:
        """The main agent now uses this model: it has become known, or the person chose another."""

    def note_planning(self, *, is_on: bool) -> None:
        """The person has the agent's own plan mode on, or off. The monitor holds the next call to it."""


class NativeAgent(Agent, Protocol):
    """An agent on the person's terminal. Nothing in Sentinel's process may read or write that terminal meanwhile.

    It is built once and never restarted. An AgentError from any method, or one given to `Host.unprompted_turn_ended`,
    ends the program and Sentinel. So raise one only where supervision is lost, and not for a fault that the agent
    shows itself, such as a failed request. The methods in `controls.py` are never called.

    `Setup.command` is the program's path alone. `Setup.arguments` and `Setup.first_prompt` are for this mode.
    """

    program_name: ClassVar[str]
    """What the person's own copy is called on PATH."""
    refused_arguments: ClassVar[Mapping[str, str]]
    """Each option or subcommand that would end supervision, and why, as in {"--bare": "it skips hooks"}.

    List every spelling. `--name=value`, `-nVALUE` and `-abc` are matched too, and a subcommand in any position.
    """

    def __init__(self, setup: Setup, host: NativeHost) -> None:
        """Runs in a thread, so it must not need the event loop."""

    @staticmethod
    def bundled_program() -> str | None:
        """The path of the copy that was installed with Sentinel, if there is one. It is used without a check."""

    @staticmethod
    def check_program(program: str, environment: Mapping[str, str]) -> str:
        """Why the person's own copy cannot be supervised, as in "it is older than 2.1.0", or ''.

        It may block, and must not use the terminal. A pass is remembered until the file or Sentinel changes.
        """

    async def start(self) -> str:
        """Launches the program, and returns the model's name (or '') only after the check-in of our hook or plugin.

        With no check-in it ends the program and raises AgentError. The sandbox opens meanwhile, so wait for
        `Host.has_sandbox` before the launch only if the launch depends on it.
        """

    async def exited(self) -> int:
        """Waits for the program to end, and gives its return code. Called after `start`, and may be cancelled."""

    async def follow_turn(self) -> None:
        """Returns at the end of the turn whose prompt `NativeHost.submit` is about to release.

        Cancelling stops the agent's turn, unless the person already has. The program stays usable.
        """

    async def prompt(self, text: str, notes: Sequence[str] = (), images: Sequence[object] = ()) -> None:
        """Submits a prompt that was not typed in the agent's screen, such as review comments, and follows its turn.

        It is never given images. Cancelling is as for `follow_turn`.
        """

    async def show_card(self, card: PlainCard) -> Reply | None:
        """Asks in the agent's own prompt, for however long it takes. Cancelling closes that prompt.

        Cards come one at a time, at any moment after `start`: while a call or a prompt is held, while a command runs,
        or between turns. None means that this one cannot be shown, so it waits for `sentinel watch`.
        """

    def show_status(self, text: str) -> None:
        """Keeps one short line in sight, in place of the last: spend against the budget. Called after `start`."""

    def show_notice(self, text: str) -> None:
        """Tells the person something once, such as a warning. The model must not get it. Called after `start`."""
