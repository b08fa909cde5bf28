"""A loop as a process of its own: its task, its signals and its alerts."""

import asyncio
import os
import signal
import sys
from collections.abc import Callable
from contextlib import closing
from difflib import get_close_matches
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from sentinel_tui.errors import SessionError, UsageError
from sentinel_tui.journal.events import Event, LoopEnded, Parked
from sentinel_tui.journal.options import Options
from sentinel_tui.loop.event_tail import LivenessLocks, is_watched
from sentinel_tui.loop.notify import Notifier
from sentinel_tui.loop.remote import Remote
from sentinel_tui.loop.runner import Loop
from sentinel_tui.printable import printable
from sentinel_tui.repo.blank import BLANK
from sentinel_tui.repo.gates import gates_of
from sentinel_tui.repo.paths import within
from sentinel_tui.session.alerts import alert
from sentinel_tui.session.session import Session
from sentinel_tui.workspace.policy_loader import locations_of
from sentinel_tui.workspace.workspace import Workspace
from sentinel_tui.worktrees.entering import workspace_for
from sentinel_tui.worktrees.removal import leave

MAX_TASK = 500_000


def open_session(workspace: Workspace, options: Options, task: str | None, resume: str | None) -> Session:
    """The unattended session of a new loop, or of the one that `resume` names."""
    if options.until is not None and (not options.until.strip() or "\0" in options.until):
        raise UsageError("--until needs a command, such as 'pytest -q'.")
    if options.open_gates:
        options = replace(options, open_gates=tuple(_path_in_tree(text, workspace) for text in options.open_gates))
    if resume is not None:
        with closing(Remote(workspace, resume)) as remote:
            _require_same_task(remote, task)
            if options.open_gates:
                options = replace(options, open_gates=(*(remote.options.open_gates or ()), *options.open_gates))
            return Session(workspace_for(workspace, options, remote.id), options, resume=remote.id, attended=False)
    if not (task and task.strip()):
        raise UsageError("The task is empty. Give it as PROMPT, with --file, or on standard input with `-`.")
    if len(task) > MAX_TASK:
        raise UsageError(f"The task is longer than {MAX_TASK:,} characters. Name a file for the agent to read.")
    workspace = workspace_for(workspace, options, None)
    try:
        return Session(workspace, replace(options, loop=True), attended=False)
    except SessionError:
        if options.worktree:
            leave(workspace)
        raise


def _path_in_tree(text: str, workspace: Workspace) -> str:
    """The path of an `--open-gate`, relative to the tree. One that would be gated need not exist yet."""
    if not text.strip() or "\0" in text:
        raise UsageError("--open-gate needs a path, such as app/migrations.")
    path = os.path.realpath(os.path.join(workspace.cwd, os.path.expanduser(text)))
    if not within(path, str(workspace.root)):
        raise UsageError(f"--open-gate {text!r} is outside the repository, {workspace.root}.")
    if "*" in text and not os.path.lexists(path):
        raise UsageError(f"--open-gate {text!r} is a pattern. Name a file or a folder.")
    relative = os.path.relpath(path, workspace.root)
    if os.path.lexists(path):
        return relative
    gates = gates_of(locations_of(workspace))
    hint = _likely_meant(path, workspace)
    if not (gates.on(relative) or gates.on(relative, is_folder=True)):
        raise UsageError(f"--open-gate {text!r} does not exist, and is no gated path.{hint}")
    print(printable(f"sentinel: --open-gate {text!r} does not exist yet.{hint}", lines=False), file=sys.stderr)
    return relative


def _likely_meant(path: str, workspace: Workspace) -> str:
    """A question that names the path with its first missing part corrected, or ''."""
    folder = next(each for each in Path(path).parents if each.is_dir())
    missing, *rest = Path(path).relative_to(folder).parts
    close = get_close_matches(missing, [each.name for each in folder.glob("*")], n=1)
    return f" Did you mean {os.path.relpath(folder.joinpath(*close, *rest), workspace.cwd)}?" if close else ""


def _require_same_task(remote: Remote, given: str | None) -> None:
    """A task is stored redacted, and the loop must not work on what is left of it."""
    stored = remote.task()
    if given is None and BLANK in stored:
        raise UsageError(
            f"Part of this loop's task looked like a secret, so it was not stored. "
            f"Give the task again: sentinel run TASK --resume {remote.id}"
        )
    if given is not None and BLANK not in stored:
        raise UsageError("A resumed loop keeps its task. Leave out the prompt, or start a new loop.")
    if given is not None and not all(part.strip() in given for part in stored.split(BLANK)):
        raise UsageError("That is not this loop's task. `sentinel watch` shows what is stored of it.")


async def drive(
    session: Session, task: str | None, show: Callable[[Event], None], *, allows_registries: bool = False
) -> LoopEnded:
    """Runs the loop to its end, and closes the session. `show` hears every event."""

    def call_person(event: Event) -> None:
        # A screen that watches gives the alert itself.
        if isinstance(event, Parked | LoopEnded) and not is_watched(LivenessLocks(session.workspace, session.id)):
            if isinstance(event, Parked):
                text = f"A question waits: {event.card.subject}"
            else:
                text = event.summary
            alert("Sentinel's loop", session.journal.redacted(text), session.workspace.environment)

    notifier = _notifier(session)
    try:
        loop = Loop(session, task, allows_registries=allows_registries)
        session.subscribe(show)
        session.subscribe(call_person)
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, loop.stop)
        # A closed terminal is no order to stop. Children would inherit an ignored signal, but not a handled one.
        asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, lambda: None)
        return await loop.run()
    except Exception as error:
        if notifier and not notifier.has_ended:
            notifier.send(LoopEnded("failed", f"Failed. {error}", headline=f"Failed. {error}"))
        raise
    finally:
        await session.close()
        if notifier:
            await notifier.close()


def _notifier(session: Session) -> Notifier | None:
    """Has the `notify` command hear the session, if the settings name one."""
    if not session.config.notify:
        return None
    notifier = Notifier(
        session.config.notify,
        workspace=session.workspace,
        session=session.id,
        redact=session.journal.blank,
        warn=partial(session.bus.notice, "warning"),
    )

    def hear(event: Event) -> None:
        if isinstance(event, Parked | LoopEnded):
            notifier.send(event)

    session.subscribe(hear)
    return notifier
