"""What the person has said about a loop's work, folded from its events: comments, and what they took back."""

from collections import deque

from sentinel_tui.checkpoints.records import UNDO_KINDS
from sentinel_tui.journal.events import Checkpointed, Commented, CommentsHandled, Event
from sentinel_tui.session.notes import undo_note

MAX_UNDO_NOTES = 10
MAX_NEW = 300_000
MAX_EARLIER = 50_000
"""Both are characters of comments in one prompt."""
EARLIER = "An earlier round was given these comments. Keep to them, but do not repeat what is done."


class Feedback:
    """Each round starts with a fresh context, so it is told again what the person said before."""

    def __init__(self) -> None:
        self.undo_notes: deque[str] = deque(maxlen=MAX_UNDO_NOTES)
        self._comments: list[Commented] = []
        self._handled = 0
        self._given = 0
        """How many the agent has had in a prompt since this process started, or has handled."""

    @property
    def has_new_comments(self) -> bool:
        return self._handled < len(self._comments)

    def hear(self, event: Event) -> None:
        match event:
            case Commented():
                self._comments.append(event)
            case CommentsHandled():
                self._handled = self._given = event.count
            case Checkpointed(checkpoint) if checkpoint.note.kind in UNDO_KINDS and not checkpoint.note.is_automatic:
                self.undo_notes.append(undo_note(checkpoint))

    def earlier_comments(self) -> list[str]:
        """The latest of those that a round has handled, as parts of a prompt."""
        texts = [each.text for each in self._comments[: self._handled]]
        while sum(map(len, texts)) > MAX_EARLIER:
            del texts[0]
        if not texts:
            return []
        return [EARLIER, *texts]

    def take_comments(self, *, is_fresh_context: bool) -> list[Commented]:
        """Those for the next prompt. Any that do not fit wait for another round."""
        start = self._handled if is_fresh_context else self._given
        taken = self._comments[start:]
        while len(taken) > 1 and sum(len(each.text) for each in taken) > MAX_NEW:
            taken.pop()
        self._given = start + len(taken)
        return taken

    def handled(self) -> CommentsHandled | None:
        """The event to record once the agent has finished its part of a round, if it was given comments."""
        if self._given == self._handled:
            return None
        return CommentsHandled(self._given)
