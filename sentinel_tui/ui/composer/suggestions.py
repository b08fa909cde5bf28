"""The menu over the composer, which completes a slash command or an `@` file."""

import heapq
import re
from itertools import islice

from rich.text import Text
from textual.message import Message
from textual.widgets import Static

from sentinel_tui.printable import printable
from sentinel_tui.repo.git import run_git
from sentinel_tui.ui.composer.commands import COMMANDS
from sentinel_tui.ui.composer.field import Composer, MessageDraft
from sentinel_tui.ui.palette import palette_of
from sentinel_tui.ui.text import line
from sentinel_tui.workspace.workspace import Workspace

ROWS = 6
MAX_FILES = 100_000
MAX_MATCHES = 50


def list_files(workspace: Workspace) -> list[str]:
    """Those that git does not ignore, from the working folder. Outside git, those that are not hidden."""
    cwd, root = workspace.cwd, workspace.root
    words = ("-C", str(cwd), "ls-files", "-z", "-co", "--exclude-standard")
    done = run_git(root / ".git", *words, work_tree=root, user_config=True, environment=workspace.environment)
    if done.returncode:
        found = (path.relative_to(cwd) for path in islice(cwd.rglob("*"), MAX_FILES))
        return [str(path) for path in found if not any(part.startswith(".") for part in path.parts)]
    return done.stdout.decode(errors="replace").split("\0")[:-1][:MAX_FILES]


def matching(files: list[str], query: str) -> list[str]:
    """Paths that start with `query` come first, then names that do, then the shortest."""
    query = query.lower()

    def rank(path: str) -> tuple[bool, bool, int, str]:
        lower = path.lower()
        return not lower.startswith(query), not lower.rpartition("/")[2].startswith(query), len(path), path

    return heapq.nsmallest(MAX_MATCHES, (path for path in files if query in path.lower()), key=rank)


class Suggestions(Static):
    """The completions for the word before the cursor. Files are listed in a thread."""

    DEFAULT_CSS = """
    Suggestions { display: none; height: auto; padding: 0 1; text-wrap: nowrap; text-overflow: ellipsis; }
    """

    class Loaded(Message):
        """The files are listed, so `follow` has more to show."""

    def __init__(self, composer: Composer, workspace: Workspace) -> None:
        super().__init__()
        self._composer, self._workspace = composer, workspace
        self._files: list[str] | None = None
        self._rows: list[tuple[str, str]] = []
        self._word, self._index = "", 0
        self.agent_commands: dict[str, str] = {}
        """What each of the agent's and the person's own commands does, by its name with the slash."""

    @property
    def chosen(self) -> str:
        return self._rows[self._index][0]

    def follow(self) -> None:
        """Suggests for the word before the cursor."""
        word = self._composer.typed_word
        if word != self._word:
            self._word, self._index = word, 0
        self._rows = []
        if word.startswith("@"):
            if self._files is None:
                self._files = []
                self.run_worker(self._load, thread=True, exit_on_error=False)
            self._rows = [(f"@{path}", "") for path in matching(self._files, word[1:])]
        else:
            self._files = None  # The next `@` sees files made since.
            if word.startswith("/") and word == self._composer.text:
                own = [(each.name, each.does) for each in COMMANDS]
                offered = [*own, *self.agent_commands.items()]
                self._rows = [(name, does) for name, does in offered if name.lower().startswith(word.lower())]
                self._rows.sort(key=lambda row: row[0] != word)
        self.move(0)

    def _load(self) -> None:
        self.app.call_from_thread(self._loaded, list_files(self._workspace))

    def _loaded(self, files: list[str]) -> None:
        if self._word.startswith("@"):
            self._files = files
            self.post_message(self.Loaded())

    def close(self) -> None:
        self._word, self._rows, self.display = "", [], False

    def move(self, by: int) -> None:
        self.display = bool(self._rows)
        if not self._rows:
            return
        self._index = (self._index + by) % len(self._rows)
        palette, top = palette_of(self), max(self._index - ROWS + 1, 0)
        rows = []
        for index, (name, does) in enumerate(self._rows[top : top + ROWS], top):
            if index == self._index:
                sign, style = ("▸", f"bold {palette.primary}")
            else:
                sign, style = (" ", "")
            rows.append(Text.assemble(line(f"{sign} {name:<12} ", style), line(does, palette.muted)))
        self.update(Text("\n").join(rows))

    def accept(self) -> None:
        """A chosen path counts as typed only if it is one plain word, since anyone may have named the file."""
        text = printable(self.chosen, lines=False) + " "
        is_plain = re.fullmatch(r"[\w@./:+-]+ ", text, re.ASCII)
        if is_plain:
            self._composer.complete(MessageDraft(text, text))
        else:
            self._composer.complete(MessageDraft.pasted(text))
        self.close()
