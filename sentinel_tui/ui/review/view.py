"""The file list and the diff of a review, and moving about in them."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Container
from textual.content import Content

from sentinel_tui.checkpoints.hunk_review import Review
from sentinel_tui.checkpoints.hunks import ChangedFile, Hunk
from sentinel_tui.checkpoints.records import HistoryError
from sentinel_tui.errors import SessionError
from sentinel_tui.review.comments import Comment
from sentinel_tui.ui.keys import key_for
from sentinel_tui.ui.palette import palette_of
from sentinel_tui.ui.review import wording
from sentinel_tui.ui.review.document import FileDocument
from sentinel_tui.ui.review.host import Place
from sentinel_tui.ui.review.pane import DiffPane
from sentinel_tui.ui.review.state import ReviewState
from sentinel_tui.ui.text import line, prose
from sentinel_tui.ui.timeline.diff import DiffPainter, Line
from sentinel_tui.ui.widgets.cursor_list import CursorList

MAX_FILES_WAITED_FOR = 100
"""With more, finding what deserves care outlasts the wait, so the first file is drawn before it starts."""
CARE_WAIT_SECONDS = 0.03
"""Past this, the files are shown first and put in order later."""
TITLE_MARGIN = 4


class ReviewView(Container):
    """Shows one file at a time. The pane has either `document`, or a sentence in its place."""

    SCOPED_CSS = False  # The class `wide` is the screen's.
    DEFAULT_CSS = """
    ReviewView { height: 1fr; }
    ReviewView CursorList { height: auto; max-height: 4; overflow-x: hidden; background: $surface; }
    ReviewView DiffPane {
        width: 1fr;
        height: 1fr;
        border-top: solid $border-blurred;
        border-bottom: solid $border-blurred;
        border-title-color: $foreground;
        border-title-style: bold;
        border-subtitle-color: $text-muted;
        border-subtitle-align: left;
    }
    .wide ReviewView { layout: horizontal; }
    .wide ReviewView CursorList { width: 36; height: 1fr; max-height: 100%; }
    """

    def __init__(self, state: ReviewState, on_change: Callable[[], None], on_error: Callable[[str], None]) -> None:
        super().__init__()
        self.state, self._on_change, self._on_error = state, on_change, on_error
        self.list = CursorList(self._file_row, self._on_file_clicked)
        self.list.can_focus = False
        self.pane = DiffPane(self._words, self._show_titles)
        self.document = FileDocument()
        self.file: ChangedFile | None = None
        self._keeps_place = False
        self._sentence = ""
        self._comments: dict[int, list[Comment]] = {}
        self._requests = 0
        self._titles = "", ""

    @property
    def hunk(self) -> Hunk | None:
        """None while another file is being read, so that no key acts on the one before."""
        if self.document.hunks and self.file and self.file.path == self.document.path:
            return self.document.hunk_at(self.pane.line)
        return None

    @property
    def _has_moved(self) -> bool:
        """If so, a late change of order leaves the person's place alone."""
        return self._keeps_place or bool(self.file and (self.list.cursor or self.pane.line))

    @property
    def comments_here(self) -> list[Comment]:
        return [comment for index in self.pane.chosen_lines for comment in self._comments.get(index, ())]

    def compose(self) -> ComposeResult:
        yield self.list
        yield self.pane

    @contextmanager
    def showing_errors(self) -> Iterator[None]:
        try:
            yield
        except (HistoryError, SessionError) as error:
            self._on_error(str(error))

    def load(self, *, stays: bool = False, place: Place | None = None) -> None:
        """Reads the review afresh. With `stays`, the cursor keeps its place."""
        self._keeps_place = stays
        self.state.forget()
        if not stays:
            self.file = None
            self._say("Reading the changes…")
        self.run_worker(self._load(place), group="load", exclusive=True)

    async def _load(self, place: Place | None) -> None:
        try:
            review = await self.state.open()
        except (HistoryError, SessionError) as error:
            self.file = None
            self.list.set_length(0)
            self._say(str(error))
            return
        is_large = len(review.files) > MAX_FILES_WAITED_FOR
        if is_large:
            await self._show_files()
        care = asyncio.create_task(self._find_care(review))
        try:
            is_in_order = False
            if not is_large:
                await asyncio.wait([care], timeout=CARE_WAIT_SECONDS)
                is_in_order = care.done()
                await self._show_files()
            if place:
                await self._go_to(place)
            await care
        finally:
            care.cancel()
        if not is_in_order:
            if self._has_moved and self.document.hunks:
                self.state.unfolded.add(self.document.path)
            await self._show_files()
        if self.state.reviewed:
            with self.showing_errors():
                for file in review.files:
                    await self.state.hunks(review, file.path)
            self.redraw()

    async def _go_to(self, place: Place) -> None:
        paths = [each.path for each in self.state.files]
        if place.path in paths:
            self._keeps_place = True
            self.state.unfolded.add(place.path)
            await self.show_file(paths.index(place.path))
            for hunk, heading in zip(self.document.hunks, self.document.headings, strict=True):
                if hunk.id == place.hunk:
                    self.pane.go_to(heading)

    async def _find_care(self, review: Review) -> None:
        with self.showing_errors():
            await self.state.find_care(review)

    async def _show_files(self) -> None:
        paths = [each.path for each in self.state.files]
        self.list.set_length(len(paths))
        if not paths:
            self.file = None
            self._say(wording.NOTHING[self.state.scope])
        elif not self._has_moved:
            # Where that file is on show already, a key may move the cursor while it is read again.
            await self.show_file(0, stays=self.document.path == paths[0])
        elif self.file and self.file.path in paths:
            await self.show_file(paths.index(self.file.path), stays=True)
        else:
            await self.show_file(min(self.list.cursor, len(paths) - 1))

    async def show_file(self, index: int, *, stays: bool = False) -> None:
        review = self.state.review
        if review is None or not 0 <= index < len(self.state.files):
            return
        self._requests += 1
        request, file = self._requests, self.state.files[index]
        self.file = file
        self.list.action_move(index - self.list.cursor)
        if why := self.state.why_folded(file.path):
            self._say(f"Folded: {why}. {key_for(self, 'unfold')} shows it.")
            return
        try:
            document = await self.state.document(review, file.path)
        except (HistoryError, SessionError) as error:
            self._say(str(error))
            return
        if request == self._requests:
            self._show_document(document, stays=stays)

    def _show_document(self, document: FileDocument, *, stays: bool) -> None:
        if not document.hunks:
            self._say("There are no lines to show.")
            return
        place = 0
        if stays:
            place = document.same_line(self.document, self.pane.line)
        if not stays or document.hunks != self.document.hunks:
            self.document = document
            self.pane.show(document.painter, place, stays=stays)
        self.redraw()

    async def step_hunk(self, by: int) -> None:
        """Goes on into the next file, or the one before."""
        index = by
        if self.hunk:
            index += self.document.hunk_index(self.pane.line)
        if 0 <= index < len(self.document.hunks):
            self.pane.go_to(self.document.headings[index])
        elif 0 <= self.list.cursor + by < len(self.state.files):
            await self.show_file(self.list.cursor + by)
            if by < 0 and self.document.hunks:
                self.pane.go_to(self.document.headings[-1])

    def redraw(self) -> None:
        self._comments = defaultdict(list)
        for comment in self.state.comments:
            if self.file and comment.path == self.file.path:
                self._comments[self.document.line_of(comment)].append(comment)
        self.pane.redraw()
        self.list.refresh()
        self._show_titles()
        self._on_change()

    def _say(self, sentence: str) -> None:
        self._requests += 1
        self.document, self._sentence = FileDocument(), sentence
        self.pane.show(DiffPainter([Line("note", "")]))
        self.redraw()

    def _on_file_clicked(self) -> None:
        files = self.state.files
        if self.list.cursor < len(files) and files[self.list.cursor] is not self.file:
            self.run_worker(self.show_file(self.list.cursor))

    def _file_row(self, index: int, width: int) -> Text:
        if index >= len(self.state.files):
            return Text()
        return wording.file_row(self.state, self.state.files[index], width, palette_of(self))

    def _words(self, index: int) -> list[Text]:
        palette, document = palette_of(self), self.document
        words: list[Text] = []
        if index == 0 and self.file:
            words += [wording.concern_text(each, palette) for each in self.state.concerns(self.file.path)]
        if not document.hunks:
            words.append(prose(self._sentence))
        elif document.is_heading(index):
            if index:
                words.append(Text(" "))
            words += self._heading(index)
        elif note := document.ending_note(index):
            words.append(line(note, palette.muted))
        return words + [wording.comment_text(each, palette) for each in self._comments.get(index, ())]

    def _heading(self, index: int) -> list[Text]:
        place = f"{self.document.hunk_index(index) + 1}/{len(self.document.hunks)}"
        return wording.hunk_heading(self.state, self.document.hunk_at(index), place, palette_of(self))

    def _show_titles(self) -> None:
        """The lower one repeats the hunk's heading, which a long hunk scrolls out of sight."""
        title = heading = ""
        if self.file:
            place = f"  file {self.list.cursor + 1:,} of {len(self.state.files):,}"
            width = (self.pane.size.width or self.app.size.width) - len(place) - TITLE_MARGIN
            title = wording.file_title(self.file, width) + place
        if self.hunk:
            heading = self._heading(self.pane.line)[0].plain
        if (title, heading) != self._titles:
            self._titles = title, heading
            self.pane.border_title, self.pane.border_subtitle = Content(title), Content(heading)
