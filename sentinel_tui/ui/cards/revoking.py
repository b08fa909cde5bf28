"""Offers to take back the rules that the last "always" stored."""

import asyncio

from textual.widgets import Static

from sentinel_tui.cards.rule_text import in_words
from sentinel_tui.journal import events
from sentinel_tui.policy.ledger import Ledger, LedgerError
from sentinel_tui.session.ledger_watch import LedgerWatch
from sentinel_tui.ui.keys import action_hints
from sentinel_tui.ui.palette import palette_of
from sentinel_tui.ui.text import line


class Revoker(Static):
    """A line above the composer that names the rules just stored, and the key that revokes them."""

    DEFAULT_CSS = "Revoker { height: 1; padding: 0 1; text-wrap: nowrap; text-overflow: ellipsis; }"

    def __init__(self, watch: LedgerWatch) -> None:
        super().__init__()
        self._ledger_watch = watch
        self._rules: tuple[str, ...] = ()
        self._fingerprints: tuple[str, ...] = ()
        self.display = False

    @property
    def _named(self) -> str:
        return "; ".join(map(in_words, self._rules))

    def hear(self, event: events.Event) -> None:
        """The offer stands until the next prompt or the next rule."""
        if isinstance(event, events.Prompted):
            self._rules, self.display = (), False
        elif isinstance(event, events.Decided) and event.fingerprints:
            self._fingerprints = event.fingerprints
            self._rules, self.display = event.remembered, True
            palette = palette_of(self)
            self.update(action_hints(self, ("revoke", "revokes")) + line(f" {self._named}", palette.muted))

    async def revoke(self) -> None:
        if not self._rules:
            return
        named, palette = self._named, palette_of(self)
        fingerprints = self._fingerprints
        try:
            # Another process may hold the ledger's lock.
            await asyncio.to_thread(_remove, self._ledger_watch.ledgers[0], fingerprints)
        except LedgerError as error:
            self.update(line(f"Not revoked. {error}", palette.error))
            return
        if self._fingerprints is fingerprints:  # Otherwise a newer rule is on offer by now.
            self.update(line(f"Revoked: {named}", palette.muted))
            self._rules = ()
        self._ledger_watch.check()


def _remove(ledger: Ledger, fingerprints: tuple[str, ...]) -> None:
    contents = ledger.contents()
    if contents.problem:
        raise LedgerError(contents.problem)
    ledger.remove([rule for rule in contents.rules if rule.fingerprint in fingerprints])
