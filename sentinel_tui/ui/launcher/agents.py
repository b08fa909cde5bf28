"""The agents on this machine, each with what it still needs."""

from collections.abc import Callable, Mapping, Sequence

from rich.text import Text
from textual.widgets import OptionList

from sentinel_tui.agents.catalog import AgentKind
from sentinel_tui.ui.palette import palette_of
from sentinel_tui.ui.text import line

TITLE_COLUMNS = 15
NONE_READY = "No agent is ready. Choose one to see what it needs, or try `sentinel demo`."


class AgentList(OptionList):
    """The agents to choose from, each marked ready or not."""

    def __init__(self, kinds: Sequence[AgentKind], environment: Mapping[str, str], server: Callable[[], str]) -> None:
        super().__init__(id="agents", markup=False)
        self.kinds, self._environment, self._server = kinds, environment, server
        self.border_title = "Start an agent"

    @property
    def chosen(self) -> AgentKind | None:
        if self.highlighted is None:
            return None
        return self.kinds[self.highlighted]

    def missing(self, kind: AgentKind) -> str:
        return kind.missing(self._environment, self._server().strip() or None)

    def on_mount(self) -> None:
        self.add_options(map(self._label, self.kinds))
        self.highlighted = None
        self.choose_a_ready_one()

    def action_select(self) -> None:
        """With none chosen too, so that the launcher can say why nothing starts."""
        self.screen.call_next(self.screen.run_action, "start")

    def choose_a_ready_one(self) -> None:
        """One with no login in sight may yet work, so it can be chosen, but only by the person."""
        if self.chosen is None or self.missing(self.chosen):
            ready = (not (self.missing(kind) or kind.doubt(self._environment)) for kind in self.kinds)
            self.highlighted = next((index for index, is_ready in enumerate(ready) if is_ready), self.highlighted)
        self.on_option_list_option_highlighted()

    def on_option_list_option_highlighted(self) -> None:
        if self.chosen:
            self.border_subtitle = None
        else:
            self.border_subtitle = "None is ready: choose one to see what it needs"
        for index, kind in enumerate(self.kinds):
            self.replace_option_prompt_at_index(index, self._label(kind))

    def _label(self, kind: AgentKind) -> Text:
        palette, missing, doubt = palette_of(self), self.missing(kind), kind.doubt(self._environment)
        title = line(kind.title, "bold")
        title.truncate(max(TITLE_COLUMNS, min(title.cell_len, 3 * TITLE_COLUMNS)), overflow="ellipsis", pad=True)
        if missing:
            state = "not ready"
        elif doubt:
            state = "no login seen"
        else:
            state = "ready"
        if missing or doubt:
            colour = palette.warning
        else:
            colour = palette.success
        label = Text.assemble("● " if kind is self.chosen else "○ ", title, " ", (state, colour))
        if kind is self.chosen:
            advice = missing
            if doubt and not missing:
                advice = kind.how_to_log_in
            label.append("\n").append(line(f"  {advice[:1].upper()}{advice[1:] or _promise(kind)}", palette.muted))
        return label


def _promise(kind: AgentKind) -> str:
    enforces = kind.enforces
    if enforces.every_call and enforces.sandbox:
        return "Every step is checked. Commands run in a sandbox."
    if enforces.every_call:
        return "Every step is checked. Commands run without a sandbox."
    if enforces.usage == "none":
        return "Only the steps that it asks about are checked. Spend is not counted."
    return "Only the steps that it asks about are checked."
