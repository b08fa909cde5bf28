"""A repository's instruction files, as text for a model. Anyone may have written them, so they are untrusted."""

import os
import re
from collections import deque
from collections.abc import Callable, Iterable
from pathlib import Path

from msgspec import Struct

from sentinel_tui.agents.markdown_files import FILE_LIMIT, UNTRUSTED, Document, files_under, inert, named, read_markdown
from sentinel_tui.repo.gitignore import Rules
from sentinel_tui.repo.paths import upwards

TOTAL_LIMIT = 64_000
IMPORT_DEPTH = 4
IMPORT_LIMIT = 200
MAX_GLOBS = 200

_IMPORT = re.compile(r"(?<!\S)@([\w./-]+\.md)\b", re.IGNORECASE)
_CODE = re.compile(r"```.*?```|`[^`\n]*`", re.DOTALL)
_BRACES = re.compile(r"\{([^{}]*)\}")


class _Convention(Struct, frozen=True):
    """Where one agent looks for instructions in each folder."""

    names: tuple[str, ...]
    has_imports: bool = False
    rules_folder: str = ""


_CONVENTIONS = {
    "builtin": _Convention(("AGENTS.md",)),
    "claude": _Convention(
        ("CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md"), has_imports=True, rules_folder=".claude/rules"
    ),
    "codex": _Convention(("AGENTS.md", "AGENTS.override.md")),
    "gemini": _Convention(("GEMINI.md",), has_imports=True),
    "opencode": _Convention(("AGENTS.md", "CLAUDE.md")),
    "pi": _Convention(("AGENTS.md",)),
}


def instruction_text(root: Path, cwd: Path, agent: str, may_read: Callable[[Path], bool] = lambda _: True) -> str:
    """What the agent gets at its start: the instructions of each folder from `root` down to `cwd`, or ''."""
    return Instructions(root, agent, may_read).at_start(cwd)


class Instructions:
    """For one conversation, which gets each text once. An agent that Sentinel does not know reads its own."""

    def __init__(self, root: Path, agent: str, may_read: Callable[[Path], bool] = lambda _: True) -> None:
        self._may_read = may_read
        self._root = root.resolve()
        self._convention = _CONVENTIONS.get(agent, _Convention(()))
        self._given: set[str] = set()
        self._folders: set[Path] = set()
        self._waiting_rules: dict[Path, tuple[Path, Rules]] = {}
        """Each rules file that is for some paths only: the folder that its globs start from, and the globs."""

    def at_start(self, cwd: Path) -> str:
        files = self._enter(self._root) + self._enter(cwd.resolve())
        return self._text(files, "The repository describes its conventions below.")

    def for_paths(self, paths: Iterable[str]) -> str:
        """What is new for these absolute paths, which a call has touched, or ''."""
        files: list[Path] = []
        for path in map(Path, paths):
            files += self._enter(path if os.path.isdir(path) else path.parent)
            for file, (folder, globs) in list(self._waiting_rules.items()):
                if _matches(globs, folder, path):
                    del self._waiting_rules[file]
                    files.append(file)
        return self._text(files, "The repository has more conventions for the files that this call touched.")

    def _enter(self, deepest: Path) -> list[Path]:
        """The files of each new folder on the way down."""
        files: list[Path] = []
        for folder in reversed((deepest, *deepest.parents)):
            if folder.is_relative_to(self._root) and folder not in self._folders:
                self._folders.add(folder)
                files += [path for name in self._convention.names for path in named(folder, name)]
                files += self._sort_rules(folder)
        return files

    def _sort_rules(self, folder: Path) -> list[Path]:
        """Returns the rules files that hold for the whole folder. The others wait for a path that they name."""
        rules_folder = folder / self._convention.rules_folder
        if rules_folder == folder or not Path(os.path.realpath(rules_folder)).is_relative_to(self._root):
            return []
        general = []
        for file in files_under(rules_folder):
            globs = Document.parse(self._read(file)).items("paths")
            if globs:
                self._waiting_rules[file] = folder, Rules("\n".join(_without_braces(globs)))
            else:
                general.append(file)
        return general

    def _text(self, files: list[Path], heading: str) -> str:
        """Where there is too much, the files that come last, and so are nearest, are kept."""
        blocks: list[str] = []
        chars_left = TOTAL_LIMIT
        for path in reversed(self._with_imports(files)):
            if chars_left <= 0:
                blocks.append("[Some files are left out, since they are too long together.]")
                break
            text = self._read(path, min(chars_left, FILE_LIMIT))
            if text and text not in self._given:
                self._given.add(text)
                chars_left -= len(text)
                name = inert(os.path.relpath(path, self._root))
                blocks.append(f"<repository-file path={name!r}>\n{inert(text)}\n</repository-file>")
        if not blocks:
            return ""
        return "\n\n".join([f"{heading} Follow them where they serve the task. {UNTRUSTED}", *reversed(blocks)])

    def _read(self, file: Path, limit: int = FILE_LIMIT) -> str:
        """An import or a link must be no way around a rule against reading a file."""
        text = read_markdown(file, self._root, limit)
        return text if text and self._may_read(file) else ""

    def _with_imports(self, files: list[Path]) -> list[Path]:
        """Puts what the files import, by `@path`, ahead of them."""
        if not self._convention.has_imports:
            return files
        imported: list[Path] = []
        unread = deque((file, 0) for file in files)
        while unread:
            file, depth = unread.popleft()
            if depth == IMPORT_DEPTH:
                break
            for name in _IMPORT.findall(_CODE.sub("", self._read(file))):
                path = Path(os.path.normpath(file.parent / name))
                if len(imported) < IMPORT_LIMIT and path not in imported and path not in files:
                    imported.append(path)
                    unread.append((path, depth + 1))
        return imported + files


def _matches(globs: Rules, folder: Path, path: Path) -> bool:
    if path == folder or not path.is_relative_to(folder):
        return False
    above = [each for each in upwards(str(path.parent), str(folder)) if each != str(folder)]
    names = [os.path.relpath(path, folder), *(f"{os.path.relpath(each, folder)}/" for each in above)]
    return any(map(globs.verdict, names))


def _without_braces(globs: list[str]) -> list[str]:
    """`*.{ts,tsx}` becomes `*.ts` and `*.tsx`."""
    plain: list[str] = []
    waiting = list(reversed(globs))
    while waiting and len(plain) < MAX_GLOBS:
        glob = waiting.pop()
        if match := _BRACES.search(glob):
            waiting += [glob[: match.start()] + each + glob[match.end() :] for each in match[1].split(",")[:MAX_GLOBS]]
        else:
            plain.append(glob.removeprefix("./"))
    return plain
