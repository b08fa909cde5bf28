"""Shows a session's cards, notices and spend: on the plain terminal first, then in the agent's screen."""

import asyncio

from sentinel_tui.agents.native import NativeAgent, Reply
from sentinel_tui.cards.plain import plain_card
from sentinel_tui.journal.cards import Card
from sentinel_tui.journal.events import Answered, Asked, Event, Metered, Noticed, Started
from sentinel_tui.native.terminal import Terminal
from sentinel_tui.native.wording import status_line
from sentinel_tui.printable import printable
from sentinel_tui.session.session import Session


class NativeView:
    """Shows one card at a time, oldest first. Between `hand_over` and `attach` all that it hears waits."""

    def __init__(self, session: Session, terminal: Terminal) -> None:
        self._session = session
        self._terminal = terminal
        self._agent: NativeAgent | None = None
        self._cards: dict[str, Card] = {}
        """Those that wait to be shown, or are being shown."""
        self._shown_id = ""
        self._showing: asyncio.Task[None] | None = None
        self._status = ""
        self._has_warned_of_no_sandbox = False
        self.has_terminal = True
        self.has_input_ended = asyncio.Event()
        self.unshown: list[Noticed] = []
        session.subscribe(self._hear)

    def hand_over(self) -> None:
        self.has_terminal = False
        self._close_prompt()

    def attach(self, agent: NativeAgent) -> None:
        self._agent = agent
        notices, self.unshown = self.unshown, []
        for notice in notices:
            self._show_notice(notice)
        self._show_status(self._session.meter())
        self._show_next()

    def detach(self) -> None:
        self._agent = None
        self.hand_over()

    def _hear(self, event: Event) -> None:
        match event:
            case Asked(card=card):
                self._cards[card.id] = card
                self._show_next()
            case Answered(card=card_id):
                self._cards.pop(card_id, None)
                if card_id == self._shown_id:
                    self._close_prompt()
            case Noticed():
                self._show_notice(event)
            case Started() if event.no_sandbox and not self._has_warned_of_no_sandbox:
                self._has_warned_of_no_sandbox = True
                self._show_notice(Noticed("warning", f"Commands run with no sandbox. {event.no_sandbox}"))
            case Metered():
                self._show_status(event)

    def _show_notice(self, notice: Noticed) -> None:
        if self._agent and self._agent is self._session.lifecycle.agent:
            self._agent.show_notice(printable(notice.text))
        else:
            self.unshown.append(notice)

    def _show_status(self, meter: Metered) -> None:
        status = status_line(meter)
        if self._agent and status != self._status:
            self._status = status
            self._agent.show_status(status)

    def _show_next(self) -> None:
        if self._showing is None and self._cards and (self._agent or self.has_terminal):
            card = next(iter(self._cards.values()))
            self._shown_id = card.id
            self._showing = asyncio.create_task(self._show(card))
            self._showing.add_done_callback(self._on_prompt_closed)

    def _close_prompt(self) -> None:
        if self._showing and not self._showing.cancelling():
            self._showing.cancel()

    def _on_prompt_closed(self, _: asyncio.Task[None]) -> None:
        self._showing, self._shown_id = None, ""
        self._show_next()

    async def _show(self, card: Card) -> None:
        reply = await self._reply_to(card)
        if self._cards.get(card.id) is not card:  # It was answered elsewhere, and a later one may have its id.
            return
        del self._cards[card.id]
        if reply and any(choice.value == reply.value for choice in card.choices):
            self._session.answer(card.id, reply.value, reply.text)
        elif self._agent:
            words = f"A card waits: {card.title.rstrip('.?')}. Answer it with `sentinel watch {self._session.id}`."
            self._show_notice(Noticed("warning", words))

    async def _reply_to(self, card: Card) -> Reply | None:
        if self._agent is None:
            try:
                return await self._terminal.ask(plain_card(card, has_watch=False))
            except EOFError:
                self.has_input_ended.set()
                return None
        try:
            return await self._agent.show_card(plain_card(card))
        except Exception as error:
            self._session.fail(error)
            return None
