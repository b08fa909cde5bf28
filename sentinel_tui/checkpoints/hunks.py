"""What a review holds: its scope, its files, and their hunks with the step that made each."""

from typing import Literal, NamedTuple

from msgspec import Struct

Mark = Literal[" ", "+", "-"]
HunkKind = Literal["lines", "file", "mode", "rename"]
"""`file` is a whole file that has no lines to show: binary, secret, empty, a link, or too large."""


class Scope(Struct, frozen=True):
    """Which changes to review. With no field set, all of the latest session's."""

    session: str = ""
    """An id, or its start."""
    turn: int | None = None
    """Only this turn. `LAST_TURN` is the latest that changed a file."""
    since: str = ""
    """Only what came after this checkpoint."""
    base: str = ""
    """Instead, everybody's changes since the branch left this git ref."""
    with_person: bool = False
    """Also the person's edits and what was merged, which `base` always includes."""


LAST_TURN = -1


class Author(Struct, frozen=True):
    """The step that made a change, or the person."""

    is_person: bool = False
    session: str = ""
    turn: int = 0
    step: str = ""
    """The session's id, a slash, and the call's."""
    principal: str = ""
    label: str = ""
    """The command, or what the file tool did."""
    checkpoint: str = ""
    """Empty for a change that is older than the history."""
    is_merged: bool = False
    """It came from an existing commit, which `label` names."""

    @property
    def call(self) -> str:
        return self.step.partition("/")[2]


class ChangedFile(Struct, frozen=True):
    """One file of a review."""

    path: str
    status: Literal["added", "changed", "deleted", "renamed"]
    old_path: str = ""
    """Set only if it was renamed."""
    lines_added: int = 0
    lines_removed: int = 0
    binary: bool = False
    private: bool = False
    """Ignored or secret, so its contents are never shown."""
    mode: str = ""
    """As git writes it, such as `100755`. Empty where there is no file."""
    worktree: str = ""
    """The agent's worktree that holds it, from the root. Empty for a file of the tree itself."""

    def in_its_tree(self, path: str) -> str:
        """Its path or its old path, as the rules about names see it."""
        return path.removeprefix(f"{self.worktree}/")


class Line(NamedTuple):
    """One line of a hunk."""

    mark: Mark
    text: str
    """With its line ending, if it has one. Bytes that are not UTF-8 are surrogate escapes."""
    number: int
    """In the file as it stands. For a removed line, that of the line which now follows it."""
    old_number: int
    """In the file without the review's changes. For an added line, that of the line which followed."""

    @property
    def data(self) -> bytes:
        return self.text.encode(errors="surrogateescape")


class Hunk(Struct, frozen=True):
    """Neighbouring changes by one author, which can be reverted apart from all others."""

    id: str
    """Lasts until the hunk's own content changes."""
    path: str
    author: Author
    lines: tuple[Line, ...] = ()
    """The context is the file as it stands, so it may show lines that a neighbouring hunk added."""
    kind: HunkKind = "lines"
    summary: str = ""
    """What happened, in words, where there are no lines."""
    header: str = ""
    """The file headers of `patch`."""

    @property
    def new_start(self) -> int:
        return self.lines[0].number if self.lines else 0

    @property
    def old_start(self) -> int:
        return self.lines[0].old_number if self.lines else 0

    @property
    def new_count(self) -> int:
        return sum(line.mark != "-" for line in self.lines)

    @property
    def old_count(self) -> int:
        return sum(line.mark != "+" for line in self.lines)

    @property
    def patch(self) -> str:
        """A unified diff of this hunk alone, which `git apply -R` takes back from the files as they stand."""
        if not self.lines:
            return self.header
        old, new = (f"{self.new_start if count else 0},{count}" for count in (self.old_count, self.new_count))
        body = [mark + text if text[-1] == "\n" else f"{mark}{text}\n{NO_NEWLINE}\n" for mark, text, _, _ in self.lines]
        return f"{self.header}@@ -{old} +{new} @@\n{''.join(body)}"


NO_NEWLINE = "\\ No newline at end of file"


class Choice(NamedTuple):
    """A hunk to revert, or a part of one."""

    hunk: Hunk
    lines: range | None = None
    """Indexes into the hunk's `lines`. None is all of them."""
