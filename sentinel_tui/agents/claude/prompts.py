"""The text that reaches the model without a tool call: the repository's instructions, and the person's prompt."""

import os
import re
from collections.abc import Collection
from pathlib import Path

from sentinel_tui.agents.instructions import instruction_text

INSTRUCTION_FILES = ("CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md")
IMPORT_DEPTH = 4
IMPORT_LIMIT = 200
_MENTION = re.compile(r"(?<![A-Za-z0-9])@\S")
_IMPORT = re.compile(r"(?<!\S)@([\w./-]+\.md)\b", re.IGNORECASE)


def repository_instructions(root: Path, cwd: Path) -> str:
    """CLAUDE.md, and the Markdown files inside the tree that it imports."""
    names = dict.fromkeys(INSTRUCTION_FILES)
    text = instruction_text(root, cwd, list(names))
    for _ in range(IMPORT_DEPTH):
        # An import is relative to the file that holds it.
        folders = sorted({os.path.dirname(name) for name in names})
        imports = _IMPORT.findall(text)[:IMPORT_LIMIT]
        found = dict.fromkeys(os.path.normpath(os.path.join(folder, name)) for folder in folders for name in imports)
        if found.keys() <= names.keys():
            break
        names |= found
        text = instruction_text(root, cwd, list(names)[:IMPORT_LIMIT])
    return text


def must_stay_text(prompt: str, commands: Collection[str]) -> bool:
    """Whether Claude Code would act on the prompt itself: read an `@path`, or run a command outside `commands`.

    Marking every prompt would be simpler, but a marked prompt goes without the list of the user's skills.
    """
    first = "".join(prompt.replace("\ufeff", " ").split(maxsplit=1)[:1])
    return bool(_MENTION.search(prompt)) or (first.startswith("/") and first[1:] not in commands)
