"""List, search and revoke the rules of both ledgers."""

import asyncio
from collections.abc import Sequence
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import ModalScreen
from textual.widgets import Static

from sentinel_tui.cards.rule_text import in_words
from sentinel_tui.policy.ledger import Ledger, LedgerError
from sentinel_tui.session.ledger_watch import LedgerWatch
from sentinel_tui.ui.keys import action_hints
from sentinel_tui.ui.palette import Palette, palette_of
from sentinel_tui.ui.text import count, line, prose
from sentinel_tui.ui.widgets.cursor_list import CursorList
from sentinel_tui.ui.widgets.field import Field
from sentinel_tui.ui.widgets.scroller import Pager
from sentinel_tui.workspace.rules.listing import Entry, entries


class LedgerScreen(ModalScreen[None]):
    """Letters always go to the search, so no typed word can revoke a rule."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape,ctrl+l", "back", id="ledger_close"),
        Binding("up", "move(-1)", priority=True, id="ledger_up"),
        Binding("down", "move(1)", priority=True, id="ledger_down"),
        Binding("pageup", "page(-1)", priority=True, id="ledger_page_up"),
        Binding("pagedown", "page(1)", priority=True, id="ledger_page_down"),
        Binding("ctrl+x", "revoke", priority=True, id="ledger_revoke"),
        Binding("enter", "confirm", priority=True, id="ledger_confirm"),
    ]

    def __init__(self, watch: LedgerWatch) -> None:
        super().__init__()
        self._ledger_watch = watch
        self._reading = asyncio.Lock()
        self._all: list[Entry] = []
        self.rows: list[Entry] = []
        self._revoking: Entry | None = None
        self.search = Field("Type to search")
        self.broken = Static(id="broken")
        self.list = CursorList(lambda index, _: _row(self.rows[index], palette_of(self)), self._show)
        self.list.can_focus = False
        self.detail = Pager("rule")
        self.hints = Static(classes="hints")

    def compose(self) -> ComposeResult:
        yield Static("The ledger: the rules that answer for you.", classes="bar")
        yield from (self.search, self.broken, self.list, self.detail, self.hints)

    def on_mount(self) -> None:
        self._ledger_watch.listeners.append(self._load)
        self._load()

    def on_unmount(self) -> None:
        self._ledger_watch.listeners.remove(self._load)

    def on_input_changed(self) -> None:
        self._filter()

    def action_move(self, rows: int) -> None:
        self.list.action_move(rows)

    def action_page(self, direction: int) -> None:
        self.detail.page(direction)

    def action_back(self) -> None:
        if self._revoking:
            self._show()
        else:
            self.dismiss()

    def action_revoke(self) -> None:
        self._show(self._chosen)

    def action_confirm(self) -> None:
        if self._revoking and self._revoking is self._chosen:
            self.run_worker(self._remove(self._revoking))
            self._show()

    async def _remove(self, entry: Entry) -> None:
        try:
            # Another process may hold the ledger's lock.
            await asyncio.to_thread(entry.ledger.remove, [entry.rule])
        except LedgerError as error:
            self.detail.show(prose(f"Not revoked. {error}", palette_of(self).error))
        else:
            self._ledger_watch.check()

    @property
    def _chosen(self) -> Entry | None:
        if not self.rows:
            return None
        return self.rows[self.list.cursor]

    def _load(self) -> None:
        self.run_worker(self._refill())

    async def _refill(self) -> None:
        async with self._reading:
            problems, self._all = await asyncio.to_thread(_read, self._ledger_watch.ledgers)
        self.broken.update(prose("\n".join(problems)))
        self.broken.display = bool(problems)
        self._filter()

    def _filter(self) -> None:
        before, total = self._chosen, count(len(self._all), "rule")
        self.rows = [entry for entry in self._all if entry.matches(self.search.value)]
        same = (row for row, entry in enumerate(self.rows) if before and entry.rule == before.rule)
        self.list.cursor = next(same, 0)
        self.list.set_length(len(self.rows))
        if len(self.rows) == len(self._all):
            self.list.border_title = total
        else:
            self.list.border_title = f"{len(self.rows):,} of {total}"
        self._show()

    def _show(self, revoking: Entry | None = None) -> None:
        self._revoking, palette = revoking, palette_of(self)
        empty = 'No rules yet. Answering "always" on a card adds one.'
        if self.search.value:
            empty = "No rule matches."
        if self._chosen:
            self.detail.show(_detail(self._chosen, palette))
        else:
            self.detail.show(Text(empty))
        if revoking:
            question = Text(f"Revoke this {revoking.rule.action} rule?   ", f"bold {palette.warning}")
            self.hints.update(Text.assemble(question, action_hints(self, ("confirm", "revoke"), ("back", "keep"))))
        else:
            self.hints.update(
                action_hints(self, ("move(-1) move(1)", "choose"), ("revoke", "revoke"), ("back", "back"))
            )


def _read(ledgers: Sequence[Ledger]) -> tuple[list[str], list[Entry]]:
    """What is wrong with the ledgers' files, and their rules, newest first."""
    problems = [problem for ledger in ledgers if (problem := ledger.contents().problem)]
    return problems, sorted(entries(ledgers), key=lambda entry: (entry.scope, -entry.number))


def _row(entry: Entry, palette: Palette) -> Text:
    rule = entry.rule
    if rule.action == "deny":
        colour = palette.error
    elif rule.action == "ask":
        colour = palette.warning
    else:
        colour = palette.success
    action = (f"{rule.action:<7}", colour)
    return Text.assemble(action, (f"{entry.scope:<12}", palette.muted), line(in_words(rule.describe())))


def _detail(entry: Entry, palette: Palette) -> Text:
    rule = entry.rule
    if rule.added and rule.added.year > 1970:
        added = f"{rule.added.astimezone():%Y-%m-%d %H:%M}"
    else:
        added = ""
    facts = {
        rule.action: in_words(rule.describe()),
        "script": rule.script and "pinned: asked about again once it changes",
        "added": added,
        "from": rule.source,
        "file": str(entry.ledger.path),
    }
    rows = (Text.assemble((f"{name:<8}", palette.muted), prose(fact)) for name, fact in facts.items() if fact)
    return Text("\n").join(rows)
