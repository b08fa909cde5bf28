"""Hands the person's messages to a session, and gives back those that the agent never got."""

import asyncio
from collections.abc import Callable, Sequence
from pathlib import Path

from sentinel_tui.agents.controls import Image
from sentinel_tui.errors import SessionError
from sentinel_tui.session.controls import why_lacking
from sentinel_tui.session.images import named_images, read_images
from sentinel_tui.session.session import MAX_PROMPT, Session
from sentinel_tui.session.turn import Prompt
from sentinel_tui.ui.composer.field import Composer, MessageDraft
from sentinel_tui.ui.text import count


class Outbox:
    """Keeps the draft of each message that waits, so that its pasted words are still pasted if it comes back."""

    def __init__(
        self, session: Session, composer: Composer, *, warn: Callable[[str], None], inform: Callable[[str], None]
    ) -> None:
        self._session = session
        self._composer = composer
        self._warn = warn
        self._inform = inform
        self._drafts: dict[str, MessageDraft] = {}
        self._without_images = ""
        """The message that came back because of its images. Sent again, it goes without them."""

    async def send_with_images(self, draft: MessageDraft, *, steers: bool) -> None:
        text, was_warned = draft.text.strip(), self._without_images
        self._without_images = ""
        images: Sequence[Image] = ()
        if text != was_warned and len(text) <= MAX_PROMPT:
            try:
                images = await self._images_in(draft)
            except SessionError as error:
                self._warn(f"{error}. Press Enter again to send this without images.")
                self._without_images = text
                self._composer.add(draft)
                return
        if images:
            self._inform(f"Attached: {', '.join(image.name for image in images)}")
        self.send(draft, steers=steers, images=images)

    def send(
        self, draft: MessageDraft, *, typed: str | None = None, steers: bool = False, images: Sequence[Image] = ()
    ) -> None:
        """`typed` stands in for the draft's own typed words."""
        text = draft.text.strip()
        waiting = {prompt.text for prompt in self.waiting()}
        self._drafts = {each: kept for each, kept in self._drafts.items() if each in waiting}
        if len(text) > MAX_PROMPT:
            self._composer.add(draft)  # The session refuses it, and says why.
        else:
            self._drafts[text] = draft
        self._session.send(text, draft.typed if typed is None else typed, steers=steers, images=images)

    def give_back(self) -> None:
        """Call it just before an interruption, which drops them."""
        for prompt in self.waiting():
            if draft := self._drafts.get(prompt.text):
                self._composer.add(draft)
        self._drafts.clear()

    def summary(self) -> str:
        """What waits, in a few words."""
        parts = []
        if unheard := self._session.current_turn.unheard:
            parts.append(f"{count(len(unheard), 'message')} for the agent's next step")
        if queued := self._session.queued:
            parts.append(f"{count(len(queued), 'message')} queued")
        return " · ".join(parts)

    def waiting(self) -> list[Prompt]:
        """In the order in which the agent will get them."""
        return [*self._session.current_turn.unheard, *self._session.queued]

    async def _images_in(self, draft: MessageDraft) -> Sequence[Image]:
        named = named_images(draft.typed, draft.pastes)
        if not named:
            return ()
        locations = self._session.monitor.locations
        images = await asyncio.to_thread(read_images, named, self._session.workspace.cwd, Path(locations.home))
        if images and (why := why_lacking(self._session.kind, "images")):
            raise SessionError(why.removesuffix("."))
        return images
