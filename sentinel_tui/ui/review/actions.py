"""What a review's keys do beyond moving about: mark, revert, comment, send, edit and commit."""

import os
from collections.abc import Callable, Sequence
from functools import partial

from msgspec.structs import replace
from rich.text import Text

from sentinel_tui.checkpoints.hunk_review import Review
from sentinel_tui.checkpoints.hunks import Choice, Hunk
from sentinel_tui.errors import SessionError
from sentinel_tui.review.comments import Comment, as_prompt
from sentinel_tui.ui.composer.field import MessageDraft
from sentinel_tui.ui.keys import key_for
from sentinel_tui.ui.palette import palette_of
from sentinel_tui.ui.review.dialogs import CommentDialog, ConfirmDialog, draft_of
from sentinel_tui.ui.review.host import ReviewHost
from sentinel_tui.ui.review.view import ReviewView
from sentinel_tui.ui.text import changed, count, prose
from sentinel_tui.ui.timeline.diff import parse


class ReviewActions:
    """Each acts on what is under the cursor, and raises SessionError or HistoryError."""

    def __init__(self, view: ReviewView, host: ReviewHost, say: Callable[[str], None]) -> None:
        self._view, self._state, self._host, self._say = view, view.state, host, say

    @property
    def _review(self) -> Review:
        if self._state.review is None:
            raise SessionError("The changes have not been read yet.")
        return self._state.review

    @property
    def hunk(self) -> Hunk:
        if self._view.hunk is None:
            raise SessionError("There is no hunk under the cursor.")
        return self._view.hunk

    @property
    def _path(self) -> str:
        if self._view.file is None:
            raise SessionError("There is no file under the cursor.")
        return self._view.file.path

    async def _hunks(self, *, of_file: bool) -> Sequence[Hunk]:
        """A folded file is taken whole."""
        view = self._view
        if of_file or view.hunk is None:
            return await self._state.hunks(self._review, self._path)
        indexes = dict.fromkeys(view.document.hunk_index(line) for line in view.pane.chosen_lines)
        return [view.document.hunks[index] for index in indexes]

    async def mark(self, *, of_file: bool) -> None:
        view = self._view
        is_marked = await self._state.toggle_marks(await self._hunks(of_file=of_file))
        view.pane.set_range(is_on=False)
        if is_marked and of_file:
            await view.show_file(view.list.cursor + 1)
        elif is_marked:
            await view.step_hunk(1)

    async def choose_to_commit(self, *, of_file: bool) -> None:
        self._state.toggle_to_commit(await self._hunks(of_file=of_file))
        self._view.pane.set_range(is_on=False)

    async def revert(self, *, of_file: bool) -> None:
        view, state, review = self._view, self._state, self._review
        if view.hunk and view.pane.has_range and not of_file:
            choices = view.document.choices(view.pane.chosen_lines)
        else:
            choices = [Choice(each) for each in await self._hunks(of_file=of_file)]
        if not choices:
            raise SessionError("None of the chosen lines was changed.")
        plan = await state.work(lambda: state.changes.plan_revert(review, choices))
        palette = palette_of(view)
        if plan.conflicts:
            raise SessionError("; ".join(f"{each.path}: {each.why}" for each in plan.conflicts))
        words = [changed(plan.changes, palette), *(prose(each, palette.warning) for each in plan.doubts)]
        if any(each.hunk.author.is_person for each in choices):
            words.append(Text("This takes back edits of your own.", f"bold {palette.warning}"))
        words += [Text("The agent is told, and you can undo it.", palette.muted), Text()]
        lines = await state.work(partial(parse, plan.diff))

        async def apply(is_agreed: bool | None) -> None:
            if is_agreed:
                self._say("Reverting…")
                view.run_worker(self._revert(review, choices))

        view.app.push_screen(ConfirmDialog("What the revert would change", "revert this", words, lines), apply)

    async def _revert(self, review: Review, choices: Sequence[Choice]) -> None:
        with self._view.showing_errors():
            await self._state.revert(review, choices)
            self._say("Reverted. The timeline, or sentinel checkpoint redo, brings it back.")
        self._view.load(stays=True)

    async def comment(self) -> None:
        """Edits the comment under the cursor, or begins one."""
        view = self._view
        if view.comments_here and not view.pane.has_range:
            comment = view.comments_here[0]
        elif view.hunk:
            comment = view.document.blank_comment(view.pane.chosen_lines)
        else:
            comment = Comment(self._path, text="", typed="")
        await self._write(comment, draft_of(comment))

    async def _write(self, comment: Comment, draft: MessageDraft) -> None:
        async def save(written: MessageDraft | None) -> None:
            if written is None:
                return
            try:
                await self._state.save_comment(replace(comment, text=written.text, typed=written.typed))
            except SessionError as error:
                self._view.notify(prose(str(error)).plain, severity="error", markup=False)
                self._view.run_worker(self._write(comment, written))
                return
            self._view.pane.set_range(is_on=False)
            self._view.redraw()

        # Waited for, so that words typed at once reach the dialog.
        await self._view.app.push_screen(CommentDialog(f"Comment on {comment.place}", draft), save)

    async def drop_comment(self) -> None:
        if not self._view.comments_here:
            raise SessionError("There is no comment on this line.")
        await self._state.remove_comments(self._view.comments_here)

    def drop_all_comments(self) -> None:
        """Also those on files that are no longer shown."""
        comments = self._state.comments
        if not comments:
            raise SessionError("There is no comment.")

        async def drop(is_agreed: bool | None) -> None:
            if is_agreed:
                with self._view.showing_errors():
                    await self._state.remove_comments(comments)
                self._view.redraw()

        words = [prose(f"{each.place}: {each.text}") for each in comments]
        self._view.app.push_screen(ConfirmDialog(f"Delete {count(len(comments), 'comment')}?", "delete", words), drop)

    def send(self, then: Callable[[str], object]) -> None:
        """`then` gets the host's sentence, once the comments are sent."""
        comments = self._state.comments
        if not comments:
            raise SessionError(f"There is no comment to send. {key_for(self._view, 'comment')} writes one.")
        prompt = as_prompt(comments)

        async def send(is_agreed: bool | None) -> None:
            if is_agreed:
                with self._view.showing_errors():
                    sentence = await self._host.send(*prompt)
                    await self._state.remove_comments(comments)
                    then(sentence)

        title = f"{count(len(comments), 'comment')}, as one prompt"
        words = [prose(each) for each in prompt.text.split("\n")]
        self._view.app.push_screen(ConfirmDialog(title, "send", words), send)

    async def edit(self) -> None:
        from sentinel_tui.ui.file_editor import edit_at

        view, number = self._view, 1
        if view.hunk:
            number = view.document.number_at(view.pane.line)
        with view.showing_errors():
            await edit_at(view.app, self._state.workspace.root, self._path, number, os.environ)
        view.load(stays=True)

    async def commit(self) -> None:
        """With nothing chosen, all that the review shows."""
        from sentinel_tui.ui.review.commit_dialog import CommitDialog

        state, review = self._state, self._review
        hunks = list(state.to_commit.values())
        if not hunks:
            hunks = await state.work(lambda: [hunk for file in review.files for hunk in review.hunks(file.path)])
        if not hunks:
            raise SessionError("There is nothing to commit.")

        def show_outcome(is_committed: bool | None) -> None:
            if is_committed:
                state.to_commit = {}
                self._say(f"Committed {count(len(hunks), 'hunk')}.")
            self._view.load(stays=True)

        self._view.app.push_screen(CommitDialog(state.workspace, review, hunks), show_outcome)
