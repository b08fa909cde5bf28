"""Opens a file at a line in the person's editor. Agents go on working meanwhile, and their cards wait."""

import asyncio
import os
import shlex
import signal
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from textual.app import App, SuspendNotSupported

from sentinel_tui.errors import SessionError

WITH_GOTO = ("code", "code-insiders", "codium", "cursor", "windsurf")
WITH_COLON = ("hx", "helix", "subl", "zed")


def editor_of(environment: Mapping[str, str]) -> str:
    return environment.get("VISUAL", "").strip() or environment.get("EDITOR", "").strip() or "vi"


def editor_command(editor: str, file: Path, number: int) -> list[str]:
    """`file` is absolute, so that no name is taken for an option."""
    words = shlex.split(editor)
    program = Path(words[0]).name
    if program in WITH_GOTO:
        return [*words, "--goto", f"{file}:{number}"]
    if program in WITH_COLON:
        return [*words, f"{file}:{number}"]
    return [*words, f"+{number}", str(file)]


async def edit_at(app: App[Any], root: Path, path: str, number: int, environment: Mapping[str, str]) -> None:
    """Raises SessionError."""
    file, editor = Path(os.path.normpath(root.resolve() / path)), editor_of(environment)
    if Path(os.path.realpath(file)) != file:
        raise SessionError(f"{path} is reached through a link, so the editor would change another file.")
    if not file.is_file():
        raise SessionError(f"{path} is not there to edit.")
    try:
        with suspended(app):
            status = await _run(editor_command(editor, file, number), environment)
    except (OSError, ValueError) as error:
        raise SessionError(f"Cannot edit with {editor}: {error}. Check VISUAL and EDITOR.") from error
    if status:
        raise SessionError(f"{editor} ended with status {status}.")


@contextmanager
def suspended(app: App[Any]) -> Iterator[None]:
    """Textual's own stays suspended after an error or a cancellation."""
    with ExitStack() as stack:
        try:
            stack.enter_context(app.suspend())
        except SuspendNotSupported:
            raise SessionError("This terminal cannot be handed to an editor.") from None
        try:
            yield
        finally:
            stack.close()


@contextmanager
def ignoring_interrupts() -> Iterator[None]:
    """Ctrl+C is meant for the editor, and must not end the sessions. Start the editor first, or it inherits this."""
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)


async def _run(command: list[str], environment: Mapping[str, str]) -> int:
    process = await asyncio.create_subprocess_exec(*command, env=environment)
    try:
        with ignoring_interrupts():
            return await process.wait()
    finally:
        if process.returncode is None:
            process.terminate()
