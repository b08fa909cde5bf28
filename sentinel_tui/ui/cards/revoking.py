"""Offers to take back the rules that the last "always" stored."""

from textual.widgets import Static

from sentinel_tui.cards.rule_text import in_words
from sentinel_tui.journal import events
from sentinel_tui.policy.ledger import LedgerError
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
        self.display = False

    @property
    def _named(self) -> str:
        return "; ".join(map(in_words, self._rules))

    def hear(self, event: events.Event) -> None:
        """The offer stands until the next prompt or the next rule."""
        if isinstance(event, events.Prompted):
            self._rules, self.display = (), False
        elif isinstance(event, events.Decided) and event.remembered:
            self._rules, self.display = event.remembered, True
            palette = palette_of(self)
            self.update(action_hints(self, ("revoke", "revokes")) + line(f" {self._named}", palette.muted))

    def revoke(self) -> None:
        if not self._rules:
            return
        ledger, palette = self._ledger_watch.ledgers[0], palette_of(self)
        contents = ledger.contents()
        try:
            if contents.problem:
                raise LedgerError(contents.problem)
            ledger.remove(
                [rule for rule in contents.rules if rule.action == "allow" and rule.describe() in self._rules]
            )
        except LedgerError as error:
            self.update(line(f"Not revoked. {error}", palette.error))
            return
        self.update(line(f"Revoked: {self._named}", palette.muted))
        self._rules = ()
        self._ledger_watch.check()
