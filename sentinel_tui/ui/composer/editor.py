"""Edits a message in the person's own editor."""

import shlex
import subprocess
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from sentinel_tui.errors import SessionError
from sentinel_tui.ui.composer.field import UNTYPED, MessageDraft
from sentinel_tui.ui.file_editor import editor_of, ignoring_interrupts


def edited(draft: MessageDraft, environment: Mapping[str, str], folder: Path) -> MessageDraft:
    """Blocks until the editor ends. The file lies in `folder`, which must be out of the agent's reach."""
    editor = editor_of(environment)
    try:
        with TemporaryDirectory(dir=folder) as own:
            file = Path(own, "message.md")
            file.write_text(draft.text, encoding="utf-8")
            with subprocess.Popen([*shlex.split(editor), file], env=environment) as process, ignoring_interrupts():
                status = process.wait()
            if status:
                raise SessionError(f"{editor} ended with status {status}. Your message is unchanged.")
            after = MessageDraft.pasted(file.read_text(encoding="utf-8-sig", errors="replace").rstrip("\n"))
    except (OSError, ValueError) as error:
        raise SessionError(f"Cannot edit with {editor}: {error}. Check VISUAL and EDITOR.") from error
    # An editor does not say what was pasted into it, so only an unchanged line keeps its typed words.
    known: dict[str, str] = {}
    for line, shadow in zip(draft.text.split("\n"), draft.shadow.split("\n"), strict=True):
        if UNTYPED not in known.get(line, ""):
            known[line] = shadow
    lines = zip(after.text.split("\n"), after.shadow.split("\n"), strict=True)
    return MessageDraft(after.text, "\n".join(known.get(line, shadow) for line, shadow in lines))
