"""One entry, as rows of a given width."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from rich.console import Console
from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual.strip import Strip

from sentinel_tui.cards.rule_text import in_words
from sentinel_tui.checkpoints.records import Checkpoint
from sentinel_tui.journal import events
from sentinel_tui.policy.capabilities import Capability, CapabilityStore
from sentinel_tui.ui.authority.format import by_origin, write_scope
from sentinel_tui.ui.palette import Palette
from sentinel_tui.ui.text import MAX_LINE, changed, count, line, prose
from sentinel_tui.ui.transcript.entries import Content, Prompt, ReplyText, ToolUse, TranscriptEntry
from sentinel_tui.ui.widgets.scroller import strips

if TYPE_CHECKING:
    from sentinel_tui.ui.transcript.edits import StepDiff

FOLDED_LINES, FOLDED_DIFF_LINES = 3, 6
PASSAGE_LINES, PASSAGE_CHARACTERS = 40, 4_000
MAX_DEPTH_INDENT = 4
ENDINGS = {
    "interrupted": "Interrupted.",
    "failed": "The turn failed.",
    "budget": "Stopped at the budget.",
    "halted": "Stopped: it needs you.",
}
CHECKPOINT_WORDS = {"person": "your edits", "undo": "undone", "restore": "restored", "redo": "redone"}


@dataclass(frozen=True)
class Renderer:
    """Draws one entry of the transcript."""

    console: Console
    palette: Palette
    width: int
    expanded: bool

    def entry(self, entry: TranscriptEntry) -> list[Strip]:
        depth = min(entry.depth, MAX_DEPTH_INDENT)
        inner = Renderer(self.console, self.palette, self.width - 4 * depth, self.expanded)
        rows = inner.content(entry.content)
        if entry.diff:
            rows += inner._diff(entry.diff)
        if rows and not isinstance(entry.content, events.Checkpointed):
            rows = [Strip([]), *rows]
        if depth:
            return _beside(rows, "  ┆ " * depth, self.palette.accent, repeat=True)
        return rows

    def content(self, content: Content) -> list[Strip]:
        palette = self.palette
        match content:
            case ReplyText():
                return self._reply(content)
            case ToolUse():
                return self._tool_use(content)
            case Prompt():
                rows = self._hang("▌ ", palette.primary, self._passage(content.text, "bold"), repeat=True)
                if content.granted:
                    return rows + self._grants(content.granted)
                return rows
            case events.TurnEnded():
                return self._hang("■ ", palette.warning, line(ENDINGS[content.ending], palette.warning))
            case events.Spawned():
                text = Text.assemble("sub-agent ", line(content.role, "bold"), style=palette.accent)
                held = ", ".join(each.describe() for each in content.capabilities if each.kind != "write")
                text.append(line(f" · {write_scope(CapabilityStore(content.capabilities))}"))
                text.append(prose(f"\nmay {held or 'do nothing else'}", palette.muted))
                return self._hang("↳ ", palette.accent, text)
            case events.Minted():
                return self._grants(content.capabilities)
            case events.Checkpointed():
                return self._checkpoint(content.checkpoint)
            case events.Noticed():
                sign, colour = {
                    "info": ("· ", palette.muted),
                    "warning": ("! ", palette.warning),
                    "error": ("✗ ", palette.error),
                }[content.level]
                return self._hang(sign, colour, self._passage(content.text, colour))

    def _passage(self, text: str, style: str) -> Text:
        """A prompt or other long text, folded to its start unless the transcript is expanded."""
        if self.expanded:
            start = text
        else:
            start = "\n".join(text[:PASSAGE_CHARACTERS].split("\n")[:PASSAGE_LINES])
        more = ""
        if start != text:
            more = f"\n… {count(len(text) - len(start), 'more character')}"
        return Text.assemble(prose(start, style), (more, f"italic {self.palette.muted}"))

    def _grants(self, capabilities: tuple[Capability, ...]) -> list[Strip]:
        words = "; ".join(f"granted by {who}: {', '.join(what)}" for who, what in by_origin(capabilities).items())
        if self.expanded:
            return self._hang("+ ", self.palette.muted, (prose)(words, self.palette.muted))
        return self._hang("+ ", self.palette.muted, (line)(words, self.palette.muted))

    def _reply(self, reply: ReplyText) -> list[Strip]:
        if not reply.text.strip():
            return []
        if reply.thinking:
            style = f"italic {self.palette.muted}"
            folded = line(f"thinking: {' '.join(reply.text[:MAX_LINE].split())}", style)
            if self.expanded:
                return self._hang("  ", "", prose(reply.text, style))
            return self._hang("  ", "", folded)
        from sentinel_tui.ui.transcript.markdown import markdown_rows

        return markdown_rows(reply.text, self.width - 2, self.palette, "  ")

    def _tool_use(self, use: ToolUse) -> list[Strip]:
        sign, colour, outcome = self._outcome(use)
        if self.expanded:
            summary = prose(use.summary)
        else:
            summary = line(use.summary)
        head = Text.assemble(line(use.tool, "bold"), " ", summary, no_wrap=not self.expanded, overflow=summary.overflow)
        verdict = Text.assemble((outcome, colour))
        refused = use.decision is not None and not use.decision.allowed
        if use.decision and not refused and use.decision.contained is False:
            verdict.append(" · outside the sandbox", self.palette.warning)
        if use.decision and use.decision.reason:
            if refused:
                reason_colour = colour
            else:
                reason_colour = self.palette.muted
            verdict.append(line(f" · {in_words(use.decision.reason)}", reason_colour))
        if head.cell_len + verdict.cell_len + 4 <= self.width:
            rows = self._hang(sign, colour, head + "  " + verdict)
        else:
            if refused or self.expanded:
                verdict.no_wrap, verdict.overflow = (False, "fold")
            else:
                verdict.no_wrap, verdict.overflow = (True, "ellipsis")
            rows = self._hang(sign, colour, head) + self._hang("  ", "", verdict)
        if use.decision:
            for rule in use.decision.remembered:
                rows += self._hang("  ", "", prose(line(f"remembered: {in_words(rule)}").plain, self.palette.muted))
        return rows + self._output(use.output)

    def _outcome(self, use: ToolUse) -> tuple[str, str, str]:
        palette, decision = self.palette, use.decision
        if decision is None:
            if use.abandoned:
                return "○ ", palette.muted, "not run"
            if use.asking:
                return ("◆ ", palette.warning, "waiting for you")
            return ("○ ", palette.muted, "checking")
        if not decision.allowed:
            if decision.by == "person":
                return "✗ ", palette.error, "rejected"
            return "✗ ", palette.error, "refused"
        if decision.by == "person":
            allowed = "allowed by you"
        else:
            allowed = "allowed"
        if use.ok is None:
            if use.abandoned:
                return "○ ", palette.muted, f"cut short, {allowed}"
            return "● ", palette.primary, f"running, {allowed}"
        if use.ok:
            return ("✓ ", palette.success, allowed)
        return ("! ", palette.warning, f"failed, {allowed}")

    def _output(self, output: str) -> list[Strip]:
        if not output.strip():
            return []
        muted = self.palette.muted
        lines = output.replace("\r\n", "\n").strip("\n").split("\n")
        if self.expanded:
            text = prose("\n".join(lines), muted)
        else:
            folds = len(lines) > FOLDED_LINES + 1
            tail = lines
            if folds:
                tail = [each for each in lines if each.strip()][-FOLDED_LINES:]
            text = prose("\n".join(each[:MAX_LINE] for each in tail), muted)
            if folds:
                text = Text.assemble((f"… {count(len(lines) - len(tail), 'more line')}\n", f"italic {muted}"), text)
            text.no_wrap, text.overflow = True, "ellipsis"
        return self._hang("  │ ", self.palette.border, text, repeat=True)

    def _checkpoint(self, checkpoint: Checkpoint) -> list[Strip]:
        palette, note = self.palette, checkpoint.note
        named = ", ".join(each[:7] for each in note.undoes[:4] or (checkpoint.id,))
        if len(note.undoes) > 4:
            named += " …"
        text = line(f"{CHECKPOINT_WORDS.get(note.kind, 'checkpoint')} {named}  ", palette.muted)
        if checkpoint.changes:
            text.append(changed(checkpoint.changes, palette))
        else:
            text.append(line("; ".join(checkpoint.summary)))
        if note.kind == "step":
            return self._hang("  ◇ ", palette.muted, text)
        return [Strip([]), *self._hang("↶ " if note.undoes else "◇ ", palette.accent, text)]

    def _diff(self, diff: "StepDiff") -> list[Strip]:
        """Folded, it has the first changed lines and none of the unchanged ones."""
        from sentinel_tui.ui.timeline.diff import DiffPainter

        lines, hidden, palette = diff.lines, 0, self.palette
        if not self.expanded:
            changes = [each for each in lines if each.kind != "code" or each.sign != " "]
            lines, hidden = changes[:FOLDED_DIFF_LINES], len(changes) - FOLDED_DIFF_LINES
        painter, width = DiffPainter(lines), self.width - 4
        rows: list[Strip] = []
        for index, each in enumerate(lines):
            if each.kind == "code":
                wrapped = painter.draw(index, width, self.console, palette)
                rows += wrapped if self.expanded else wrapped[:2]
            else:
                colour = palette.primary if each.kind == "file" else palette.muted
                rows += strips(self.console, line(each.text, colour), width)
        if hidden > 0:
            rows += strips(self.console, line(f"… {count(hidden, 'more line')}", f"italic {palette.muted}"), width)
        elif diff.is_cut:
            rows += strips(self.console, line("… the timeline has the whole diff", f"italic {palette.muted}"), width)
        return _beside(rows, "    ", palette.muted)

    def _hang(self, sign: str, colour: str, text: Text, *, repeat: bool = False) -> list[Strip]:
        return _beside(strips(self.console, text, self.width - len(sign)), sign, colour, repeat=repeat)


def _beside(rows: list[Strip], sign: str, colour: str, *, repeat: bool = False) -> list[Strip]:
    first = Segment(sign, Style.parse(colour))
    if repeat:
        rest = first
    else:
        rest = Segment(" " * len(sign), Style())
    return [Strip([rest if index else first, *row]) for index, row in enumerate(rows)]
