"""One entry, as rows of a given width."""

from collections.abc import Sequence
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
from sentinel_tui.policy.capabilities import Capability
from sentinel_tui.ui.palette import Palette
from sentinel_tui.ui.text import MAX_LINE, changed, count, line, prose
from sentinel_tui.ui.transcript.entries import Prompt, ReplyText, ToolUse, TranscriptEntry
from sentinel_tui.ui.transcript.folding import kind_of_read, run_in_words
from sentinel_tui.ui.transcript.wording import grants, permissions
from sentinel_tui.ui.widgets.scroller import strips

if TYPE_CHECKING:
    from sentinel_tui.ui.transcript.edits import StepDiff

FOLDED_LINES, FOLDED_FAILURE_LINES, FOLDED_DIFF_LINES = 3, 8, 12
PERSONS_OUTPUT_LINES = 40
PASSAGE_LINES, PASSAGE_CHARACTERS = 40, 4_000
MAX_DEPTH_INDENT = 4
ENDINGS = {
    "interrupted": "Interrupted.",
    "failed": "The turn failed.",
    "budget": "Stopped at the budget.",
    "halted": "Stopped: it needs you.",
}


@dataclass(frozen=True)
class Renderer:
    """Draws one entry of the transcript."""

    console: Console
    palette: Palette
    width: int
    expanded: bool

    def entry(self, entry: TranscriptEntry, run: Sequence[ToolUse] = ()) -> list[Strip]:
        """`run` has the reads that begin with this entry, which one line stands for if there are several."""
        depth = min(entry.depth, MAX_DEPTH_INDENT)
        inner = Renderer(self.console, self.palette, self.width - 4 * depth, self.expanded)
        if len(run) > 1:
            rows = inner._run(run)
        else:
            rows = inner._content(entry)
        if entry.diff:
            rows += inner._diff(entry.diff)
        if rows and not isinstance(entry.content, events.Checkpointed):
            rows = [Strip([]), *rows]
        if depth:
            return _beside(rows, "  ┆ " * depth, self.palette.accent, repeat=True)
        return rows

    def _content(self, entry: TranscriptEntry) -> list[Strip]:
        palette, content = self.palette, entry.content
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
                editable = [each for each in content.capabilities if each.kind == "write"]
                others = [each for each in content.capabilities if each.kind != "write"]
                text.append(line(f" · {permissions(editable) or 'may edit nothing'}"))
                text.append(prose(f"\n{permissions(others) or 'may do nothing else'}", palette.muted))
                return self._hang("↳ ", palette.accent, text)
            case events.Minted():
                return self._grants(content.capabilities)
            case events.Checkpointed():
                return self._checkpoint(content.checkpoint, entry.title)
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
        words = grants(capabilities)
        if self.expanded:
            return self._hang("+ ", self.palette.muted, prose(words, self.palette.muted))
        return self._hang("+ ", self.palette.muted, line(words, self.palette.muted))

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

    def _run(self, uses: Sequence[ToolUse]) -> list[Strip]:
        tally, subjects = run_in_words(uses)
        text = line(tally).append(line(f"  {subjects}", self.palette.muted))
        return self._hang("✓ ", self.palette.success, text)

    def _tool_use(self, use: ToolUse) -> list[Strip]:
        sign, colour, state = self._state(use)
        if self.expanded:
            summary = prose(use.summary)
        else:
            summary = line(use.summary)
        head = Text.assemble(line(use.tool, "bold"), " ", summary, no_wrap=not self.expanded, overflow=summary.overflow)
        remarks = Text(" · ", self.palette.muted).join(each for each in self._remarks(use, state, colour) if each)
        if not remarks:
            rows = self._hang(sign, colour, head)
        elif head.cell_len + remarks.cell_len + 4 <= self.width:
            rows = self._hang(sign, colour, head + "  " + remarks)
        else:
            if self.expanded or (use.decision and not use.decision.allowed):
                remarks.no_wrap, remarks.overflow = (False, "fold")
            else:
                remarks.no_wrap, remarks.overflow = (True, "ellipsis")
            rows = self._hang(sign, colour, head) + self._hang("  ", "", remarks)
        if use.decision:
            for rule in use.decision.remembered:
                rows += self._hang("  ", "", prose(line(f"remembered: {in_words(rule)}").plain, self.palette.muted))
        return rows + self._output(use)

    def _state(self, use: ToolUse) -> tuple[str, str, str]:
        """A sign, its colour, and words for it. A call that went well needs none."""
        palette, decision = self.palette, use.decision
        if decision and not decision.allowed:
            if decision.by == "person":
                return "✗ ", palette.error, "rejected"
            return "✗ ", palette.error, "refused"
        if use.is_in_background:
            return "● ", palette.primary, "running in the background"
        if use.ok:
            return "✓ ", palette.success, ""
        if use.ok is False:
            return "! ", palette.warning, "failed"
        if use.abandoned:
            return "○ ", palette.muted, "cut short" if decision else "not run"
        if use.asking:
            return "◆ ", palette.warning, "waiting for you"
        if decision or use.is_persons:
            return "● ", palette.primary, "running"
        return "○ ", palette.muted, "checking"

    def _remarks(self, use: ToolUse, state: str, colour: str) -> list[Text]:
        """Who decided and why is left out of a routine call's row, until it is expanded."""
        palette, decision = self.palette, use.decision
        remarks = [Text(state, colour)]
        if decision is None or (use.is_routine and not self.expanded):
            return remarks
        if not decision.allowed:
            return [*remarks, line(in_words(decision.reason), colour)]
        remarks.append(Text("allowed by you" if decision.by == "person" else "allowed", palette.success))
        if use.is_outside_sandbox:
            remarks.append(Text("outside the sandbox", palette.warning))
        return [*remarks, line(in_words(decision.reason), palette.muted)]

    def _output(self, use: ToolUse) -> list[Strip]:
        """Folded, a read shows none, and nor does an edit, whose diff follows."""
        is_edit = use.ok and use.decision and use.decision.grade == "edit" and use.decision.contained is None
        if not use.output.strip() or (not self.expanded and (is_edit or kind_of_read(use))):
            return []
        muted = self.palette.muted
        lines = use.output.replace("\r\n", "\n").strip("\n").split("\n")
        if self.expanded:
            text = prose("\n".join(lines), muted)
        else:
            most = FOLDED_FAILURE_LINES if use.ok is False else FOLDED_LINES
            if use.is_persons:
                most = PERSONS_OUTPUT_LINES
            folds = len(lines) > most + 1
            tail = lines
            if folds:
                tail = [each for each in lines if each.strip()][-most:]
            text = prose("\n".join(each[:MAX_LINE] for each in tail), muted)
            if folds:
                text = Text.assemble((f"… {count(len(lines) - len(tail), 'more line')}\n", f"italic {muted}"), text)
            # An error is often one long sentence, whose end says what is wrong.
            if use.ok is not False or len(text) > most * self.width:
                text.no_wrap, text.overflow = True, "ellipsis"
        return self._hang("  │ ", self.palette.border, text, repeat=True)

    def _checkpoint(self, checkpoint: Checkpoint, title: str) -> list[Strip]:
        palette, note = self.palette, checkpoint.note
        text = line(f"{title}  " if title else "")
        if checkpoint.changes:
            text.append(changed(checkpoint.changes, palette))
        else:
            text.append(line("; ".join(checkpoint.summary)))
        if self.expanded:
            text.append(f"  checkpoint {checkpoint.id[:7]}", palette.muted)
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
                draw = painter.draw if self.expanded else painter.draw_folded
                rows += draw(index, width, self.console, palette)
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
