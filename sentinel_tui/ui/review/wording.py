"""The review's lines of words: its bar, a row of the file list, a hunk's heading, and a comment."""

from rich.cells import cell_len
from rich.text import Text

from sentinel_tui.checkpoints.hunks import Author, ChangedFile, Hunk
from sentinel_tui.policy.calls import MAIN
from sentinel_tui.review.care_types import Concern
from sentinel_tui.review.comments import Comment
from sentinel_tui.review.scopes import ScopeName
from sentinel_tui.ui.palette import Palette
from sentinel_tui.ui.review.state import ReviewState
from sentinel_tui.ui.text import count, line, prose

SCOPES: dict[ScopeName, str] = {"turn": "last turn", "session": "session", "new": "new", "branch": "branch"}
NOTHING: dict[ScopeName, str] = {
    "turn": "No change of this turn still stands.",
    "session": "No change of this session still stands.",
    "new": "Nothing is new since your last review.",
    "branch": "This branch does not differ from its base.",
}
STATUS_LETTERS = {"added": "A", "changed": "M", "deleted": "D", "renamed": "R"}
SHORT_ID = 8


def scope_bar(state: ReviewState, keys: dict[ScopeName, str], palette: Palette, width: int) -> Text:
    """Where that is too wide, the other scopes show only their keys."""
    bar = _scope_bar(state, keys, SCOPES, palette)
    if bar.cell_len > width:
        return _scope_bar(state, keys, {}, palette)
    return bar


def _scope_bar(state: ReviewState, keys: dict[ScopeName, str], titles: dict[ScopeName, str], palette: Palette) -> Text:
    bar = line("")
    bar.append("Review ", "bold")
    for name in SCOPES:
        if name == state.scope:
            bar.append_text(line(f" {keys[name]} {_scope_title(state)} ", f"bold reverse {palette.primary}"))
        else:
            bar.append(f" {keys[name]} {titles.get(name, '')}".rstrip() + " ", palette.muted)
    if state.review:
        bar.append(f" {count(len(state.files), 'file')}")
        added, removed = sum(each.lines_added for each in state.files), sum(each.lines_removed for each in state.files)
        bar.append_text(_counts(added, removed, palette))
    if state.with_person and state.scope != "branch":
        bar.append("  with yours", palette.accent)
    return bar


def _scope_title(state: ReviewState) -> str:
    scope = state.review and state.review.scope
    if scope and state.scope == "branch" and scope.base:
        return f"against {scope.base}"
    if scope and state.scope == "turn" and (scope.turn or 0) > 0:
        return f"turn {scope.turn}"
    return SCOPES[state.scope]


def _counts(added: int, removed: int, palette: Palette) -> Text:
    text = Text()
    if added:
        text.append(f" +{added:,}", palette.success)
    if removed:
        text.append(f" -{removed:,}", palette.error)
    return text


def file_row(state: ReviewState, file: ChangedFile, width: int, palette: Palette) -> Text:
    """A path that does not fit loses its start."""
    flag = Text(" ")
    if state.is_reviewed(file.path):
        flag = Text("✓", palette.success)
    elif state.concerns(file.path):
        flag = Text("!", f"bold {palette.warning}")
    tail, style = _counts(file.lines_added, file.lines_removed, palette), ""
    if state.why_folded(file.path):
        tail, style = Text(" folded", palette.muted), palette.muted
    if any(each.path == file.path for each in state.comments):
        tail.append(" ✎", palette.accent)
    if any(each.path == file.path for each in state.to_commit.values()):
        tail.append(" ●", palette.primary)
    head = Text.assemble(flag, (f" {STATUS_LETTERS[file.status]} ", palette.muted))
    name = _end_of(line(file.path).plain, width - head.cell_len - tail.cell_len)
    return Text.assemble(head, (name, style), tail)


def _end_of(text: str, width: int) -> str:
    if cell_len(text) <= width:
        return text
    text = text[-max(width, 1) :]
    while text and cell_len(text) >= width:
        text = text[1:]
    return f"…{text}"


def file_title(file: ChangedFile, width: int) -> str:
    title = file.path
    if file.old_path:
        title = f"{file.old_path} → {file.path}"
    return _end_of(line(title).plain, width)


def hunk_heading(state: ReviewState, hunk: Hunk, place: str, palette: Palette) -> list[Text]:
    """`place` is such as `2/5`."""
    heading = line("")
    heading.append(f"{place} ", palette.muted)
    if hunk.id in state.reviewed:
        heading.append("✓ reviewed ", palette.success)
    if hunk.id in state.to_commit:
        heading.append("● to commit ", palette.primary)
    heading.append_text(_author(state, hunk.author, palette))
    if hunk.summary:
        return [heading, prose(hunk.summary)]
    return [heading]


def _author(state: ReviewState, author: Author, palette: Palette) -> Text:
    if author.is_person:
        return line("your own edit", f"bold {palette.accent}")
    if not author.session:
        return line(author.label or "from before Sentinel's history", palette.muted)
    parts = [f"turn {author.turn}", state.agents.get(author.session, "")]
    if author.principal != MAIN:
        parts.append(author.principal)
    if author.session != state.session:
        parts.insert(0, f"session {author.session[:SHORT_ID]}")
    who = line(" · ".join(part for part in parts if part), f"bold {palette.primary}")
    return Text.assemble(who, (" · ", palette.muted), line(" ".join(author.label.split())))


def concern_text(concern: Concern, palette: Palette) -> Text:
    text = prose(f"! {concern.reason}", f"bold {palette.warning}")
    if concern.line:
        text.append(f" (line {concern.line:,})", f"not bold {palette.muted}")
    return Text("\n").join(
        [text, *(prose(f"  {each}", palette.warning) for each in concern.details if each not in concern.reason)]
    )


def comment_text(comment: Comment, palette: Palette) -> Text:
    where = "the file"
    if comment.first:
        where = comment.place.rpartition(", ")[2]
    return Text.assemble((f"✎ {where}: ", f"bold {palette.accent}"), prose(comment.text, palette.accent))
