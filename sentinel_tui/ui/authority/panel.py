"""The authority panel."""

from collections.abc import Iterator
from datetime import datetime
from typing import ClassVar

from rich.console import Console
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import ModalScreen
from textual.widgets import Static

from sentinel_tui.journal.events import Decided, Event
from sentinel_tui.policy.capabilities import CapabilityStore
from sentinel_tui.ui.authority.format import by_origin, write_scope
from sentinel_tui.ui.authority.lineage import Lineage, Principal, changes_lineage
from sentinel_tui.ui.keys import action_hints
from sentinel_tui.ui.palette import Palette, palette_of
from sentinel_tui.ui.text import line, prose
from sentinel_tui.ui.widgets.scroller import Pager

MAX_REFUSALS = 100
MAX_DEPTH_INDENT = 6
ORIGIN_COLUMNS = 23
MAX_TASK = 200


class AuthorityScreen(ModalScreen[None]):
    """Shows the ceiling, each agent's capabilities and the refusals."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape,q", "dismiss", id="authority_close"),
        Binding("ctrl+t", "dismiss", id="authority"),
        Binding("up", "move(-1)", id="authority_up"),
        Binding("down", "move(1)", id="authority_down"),
        Binding("pageup", "page(-1)", id="authority_page_up"),
        Binding("pagedown", "page(1)", id="authority_page_down"),
    ]

    def __init__(self, lineage: Lineage) -> None:
        super().__init__()
        self.lineage = lineage
        self.pager = Pager()

    def compose(self) -> ComposeResult:
        yield Static("Authority: who holds what, and where it came from.", classes="bar")
        yield self.pager
        yield Static(
            action_hints(self, ("move(-1) move(1) page(-1) page(1)", "scroll"), ("dismiss", "back")), classes="hints"
        )

    def on_resize(self) -> None:
        self.fill()

    def hear(self, event: Event) -> None:
        if self.is_attached and changes_lineage(event):
            self.fill()

    def fill(self) -> None:
        page, top = _Page(self.lineage, palette_of(self), self.app.console, self.size.width - 4), self.pager.top
        self.pager.show(Text("\n").join(page.rows()))
        self.pager.top = top
        self.pager.move(0)

    def action_move(self, rows: int) -> None:
        self.pager.move(rows)

    def action_page(self, direction: int) -> None:
        self.pager.page(direction)


class _Page:
    """Lays the authority panel out as rows of a given width."""

    def __init__(self, lineage: Lineage, palette: Palette, console: Console, width: int) -> None:
        self.lineage, self.palette, self.console, self.width = lineage, palette, console, width

    def rows(self) -> Iterator[Text]:
        refusals = self.lineage.refusals
        yield self._heading("CEILING", "the most that any agent may hold in this task")
        yield from self._held(self.lineage.ceiling, "  ")
        yield Text()
        yield self._heading("AGENTS", "a sub-agent gets a part of what its delegator may pass on")
        for depth, principal in self.lineage.walk():
            if depth:
                branch = "└ "
            else:
                branch = "  "
            yield from self._principal(principal, "  " * min(depth, MAX_DEPTH_INDENT) + branch)
        yield Text()
        order = "newest first"
        if refusals[MAX_REFUSALS:]:
            order = f"the newest {MAX_REFUSALS}; `sentinel log` has all"
        if refusals:
            yield self._heading("REFUSALS", order)
        else:
            yield self._heading("REFUSALS", "none")
        for refusal in reversed(refusals[-MAX_REFUSALS:]):
            yield from self._refusal(refusal)

    def _heading(self, name: str, about: str) -> Text:
        return Text.assemble((name, "bold"), "  ", (about, self.palette.muted))

    def _held(self, store: CapabilityStore, indent: str) -> Iterator[Text]:
        for origin, held in by_origin(store.capabilities).items():
            yield from self._hang(indent + f"from {origin}".ljust(ORIGIN_COLUMNS), Text("\n").join(map(line, held)))
        if store.withheld and store.targets("write"):
            withheld = line(", ".join(sorted(store.withheld)))
            yield from self._hang(indent + "refused before".ljust(ORIGIN_COLUMNS), withheld)

    def _principal(self, principal: Principal, branch: str) -> Iterator[Text]:
        palette, indent = self.palette, " " * (len(branch) + 2)
        head = line(self.lineage.name(principal.id), palette.accent)
        head.append(line(f" · {write_scope(principal.store)}", palette.foreground))
        if principal.retired:
            head.append(" · finished", palette.muted)
        if principal.refused:
            head.append(f" · {principal.refused} refused", palette.error)
        yield from self._hang(branch, head)
        if principal.task:
            task = line(" ".join(principal.task[: 2 * MAX_TASK].split()))
            task.truncate(MAX_TASK, overflow="ellipsis")
            yield from self._hang(indent + "task".ljust(ORIGIN_COLUMNS), task)
        if principal is self.lineage.main and not self.lineage.team:
            yield Text(f"{indent}holds the whole ceiling", palette.muted)
        else:
            yield from self._held(principal.store, indent)

    def _refusal(self, refusal: Decided) -> Iterator[Text]:
        palette = self.palette
        outcome = "refused"
        if refusal.by == "person":
            outcome = "rejected by you"
        call = line(f"{refusal.tool} {refusal.summary}", "bold")
        yield from self._hang("  ✗ ", call, palette.error)
        who = f"{datetime.fromtimestamp(refusal.at):%H:%M:%S} · {self.lineage.name(refusal.principal)}"
        yield from self._hang("    ", line(f"{who} · {outcome} · {refusal.reason}", palette.error))
        if read := refusal.last_read:
            yield from self._hang("    had last read: ", line(read.source))
            for row in prose(read.text.replace("\r\n", "\n").strip("\n"), palette.muted).split():
                yield from self._hang("    │ ", row, repeat=True)
        yield Text()

    def _hang(self, sign: str, text: Text, colour: str = "", *, repeat: bool = False) -> Iterator[Text]:
        rows = text.wrap(self.console, max(self.width - len(sign), 1), overflow="fold", no_wrap=False)
        for index, row in enumerate(rows):
            if repeat or not index:
                lead = sign
            else:
                lead = " " * len(sign)
            yield Text.assemble((lead, colour or self.palette.muted), row)
