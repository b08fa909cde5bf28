"""`sentinel checkpoint`: the shadow history from the shell."""

import json
import os
import sys
import time
from argparse import ArgumentParser, Namespace
from contextlib import closing, suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from sentinel_tui.checkpoints.effective_log import standing
from sentinel_tui.checkpoints.history import History
from sentinel_tui.checkpoints.leases import RETRY_SECONDS
from sentinel_tui.checkpoints.records import Checkpoint, CheckpointMetadata, HistoryError, Plan, Prefer
from sentinel_tui.cli.common import here
from sentinel_tui.errors import SessionError, UsageError
from sentinel_tui.printable import printable
from sentinel_tui.workspace.workspace import Workspace

CHOICES: dict[str, Prefer] = {"k": "keep", "u": "undo"}
OFFERS: dict[Prefer, str] = {"keep": "[k]eep those files and undo the rest", "undo": "[u]ndo them anyway"}


def configure(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    parser.set_defaults(files=None, turn=None, session="", hunks=None, base="")

    def action(name: str, about: str) -> ArgumentParser:
        made = actions.add_parser(name, help=about, description=about, allow_abbrev=False)
        made.add_argument("--json", action="store_true", help="print JSON")
        return made

    take = action("take", "store the files as they are, and print the new id")
    take.add_argument("label", metavar="LABEL", nargs="?", default="")
    listing = action("list", "list the checkpoints, oldest first")
    show = action("show", "print the diff of a checkpoint, a range or a turn")
    show.add_argument("ids", metavar="ID", nargs="*", help="one checkpoint, or the two ends of a range")
    undo = action("undo", "take back checkpoints, a turn or a session, and keep what came later")
    undo.add_argument("ids", metavar="ID", nargs="*")
    undo.add_argument("--hunk", metavar="ID", dest="hunks", action="append", help="only this hunk of `sentinel diff`")
    undo.add_argument("--base", metavar="REF", default="", help="the hunks are from `sentinel diff --base REF`")
    restore = action("restore", "return the files to their state at a checkpoint")
    restore.add_argument("id", metavar="ID")
    redo = action("redo", "take back the latest undo or restore")
    for each in (listing, show, undo):
        each.add_argument("--turn", metavar="N", type=int, help="the steps of this turn")
        each.add_argument("--session", metavar="ID", default="", help="this session's steps, or the turn's session")
    for each in (show, undo, restore):
        each.add_argument("--file", metavar="PATH", dest="files", action="append", help="only this file or folder")
    for each in (undo, restore, redo):
        each.add_argument("--prefer", choices=CHOICES.values(), help="in a conflict, keep the file or undo it anyway")
        each.add_argument("--dry-run", action="store_true", help="print the diff and change nothing")
        each.add_argument("-y", "--yes", action="store_true", help="ask nothing")
    for each in (take, undo, restore, redo):
        each.add_argument("--wait", metavar="SECONDS", type=float, default=600, help="for a running step (600)")


def run(arguments: Namespace) -> int:
    command = _Command(arguments)
    actions = {"take": command.take, "list": command.print_list, "show": command.show}
    try:
        with closing(command.history):
            actions.get(arguments.action, command.go_back)()
    except HistoryError as error:
        raise SessionError(f"{error}{command.hint}") from error
    return 0


def _tree_of(session: str) -> Workspace:
    """This tree, or the worktree that the session worked in."""
    workspace = here()
    if not (session and workspace.journal_file.exists()):
        return workspace
    from sentinel_tui.worktrees.records import workspace_to_resume

    found = workspace_to_resume(workspace, session)
    if found.root != workspace.root:
        print(printable(f"That session's checkpoints are in {found.root}."), file=sys.stderr)
    return found


class _Command:
    """One run of `sentinel checkpoint`, with a method for each action."""

    def __init__(self, arguments: Namespace) -> None:
        self._arguments = arguments
        self._workspace = workspace = _tree_of(arguments.session)
        if arguments.action not in ("list", "show"):
            workspace.prepare()
        self.history = History(workspace.root, workspace.history_folder, exclude=(workspace.state, workspace.config))
        self._paths: list[str] | None = None
        if arguments.files:
            self._paths = [self._relative(name) for name in arguments.files]
        self.hint = _parent_hint(workspace)

    def take(self) -> None:
        self._wait_for_steps()
        checkpoint = self.history.take(CheckpointMetadata("manual", self._arguments.label), scan=True)
        assert checkpoint
        if self._arguments.json:
            print(_json(checkpoint), flush=True)
        else:
            print(checkpoint.id, flush=True)
        with suppress(HistoryError):  # the checkpoint stands
            self.history.prune()

    def print_list(self) -> None:
        self.history.running_steps()  # a step that was cut off gets its checkpoint
        checkpoints = self._chosen()
        if self._arguments.json:
            print(_json(checkpoints))
        elif not checkpoints:
            _say(f"No checkpoints yet.{self.hint}")
        else:
            print("\n".join(map(_row, checkpoints)))

    def show(self) -> None:
        self.history.running_steps()
        ids = self._ids()
        if len(self._arguments.ids) > 2:
            raise UsageError("Give one id, or the two ends of a range.")
        diff = self.history.diff(ids[0], ids[-1], self._paths)
        log = self.history.log()
        ends = [index for index, each in enumerate(log) if each.id.startswith(tuple(text[:12].lower() for text in ids))]
        checkpoints = []
        if ends:
            checkpoints = log[ends[0] : ends[-1] + 1]
        for name, path in zip(self._arguments.files or (), self._paths or (), strict=True):
            if not any(Path(change.path).is_relative_to(path) for each in checkpoints for change in each.changes):
                subject = "Those checkpoints"
                if len(checkpoints) == 1:
                    subject = "That checkpoint"
                _say(f"{subject} did not change a file or folder named {name}.")
        if self._arguments.json:
            print(_json({"checkpoints": checkpoints, "diff": diff}))
        else:
            print(*map(_row, checkpoints), printable(diff), sep="\n", end="")

    def go_back(self) -> None:
        """Undo, restore or redo: shows the plan, asks about conflicts, and applies it."""
        arguments = self._arguments
        asks = os.isatty(0) and os.isatty(2) and not (arguments.yes or arguments.json or arguments.dry_run)
        prefer: Prefer | None = arguments.prefer
        plan = self._plan(prefer)
        ways = []
        if plan.conflicts:
            ways = [way for way in OFFERS if way != prefer and not self._plan(way).conflicts]
        if ways and asks and not prefer:
            question = f"{', '.join(OFFERS[way] for way in ways)}, or [C]ancel?"
            prefer = CHOICES[_ask(f"{_conflicts(plan)}\n{question}", "".join(way[0] for way in ways))]
            plan = self._plan(prefer)
        checkpoint = None
        try:
            if plan.conflicts:
                advice = "Move what is in the way."
                if ways:
                    advice = f"Try --prefer {' or --prefer '.join(ways)}."
                raise SessionError(f"{_conflicts(plan)}\nNothing was changed. {advice}")
            if not arguments.json:
                print(printable(plan.diff), end="", flush=True)
                for text in plan.summary:
                    _say(text)
                for text in plan.lasting:
                    _say(f"Not taken back: {text}")
                for text in plan.doubts:
                    _say(text)
            if plan.is_empty:
                _say("Nothing to change: the files are already as they would be.")
            elif not arguments.dry_run:
                if asks:
                    _ask(f"{printable(plan.note.label, lines=False)}? [y/N]", "y")
                self._wait_for_steps()
                checkpoint = self.history.apply(plan)
                _say(f"{plan.note.label}: done, as checkpoint {checkpoint.id}.")
        finally:
            if arguments.json:
                fields = {name: getattr(plan, name) for name in ("changes", "diff", "conflicts", "lasting", "doubts")}
                print(_json({"id": checkpoint and checkpoint.id, **fields, "summary": plan.summary}))

    def _plan(self, prefer: Prefer | None) -> Plan:
        self._wait_for_steps()
        if self._arguments.hunks or self._arguments.base:
            return self._plan_hunks()
        if self._arguments.action == "undo":
            return self.history.plan_undo(self._ids(), paths=self._paths, prefer=prefer)
        if self._arguments.action == "restore":
            return self.history.plan_restore(self._arguments.id, paths=self._paths, prefer=prefer)
        return self.history.plan_redo(prefer=prefer)

    def _plan_hunks(self) -> Plan:
        from sentinel_tui.checkpoints.hunk_revert import plan_revert_ids
        from sentinel_tui.checkpoints.hunks import Scope

        arguments = self._arguments
        if not arguments.hunks:
            raise UsageError("--base goes with --hunk.")
        if arguments.ids or arguments.files:
            raise UsageError("Give --hunk without checkpoint ids or --file.")
        scope = None
        if arguments.session or arguments.base or arguments.turn is not None:
            scope = Scope(arguments.session, arguments.turn, base=arguments.base)
        return plan_revert_ids(self.history, scope, arguments.hunks, CheckpointMetadata("undo"))

    def _ids(self) -> list[str]:
        arguments = self._arguments
        if arguments.action == "undo" and arguments.session and arguments.turn is None:
            if arguments.ids:
                raise UsageError("Give either ids or --session.")
            return self._session_steps()
        if bool(arguments.ids) == (arguments.turn is not None):
            ways = "an id or --turn"
            if arguments.action == "undo":
                ways = "an id, --turn or --session"
            raise UsageError(f"Give either {ways}. `sentinel checkpoint list` shows them.")
        return list(self._arguments.ids) or [checkpoint.id for checkpoint in self._chosen()]

    def _session_steps(self) -> list[str]:
        """The ids of the session's steps that no undo or restore has taken back."""
        name, log = self._arguments.session, self.history.log()
        sessions = {each.note.session for each in log if each.note.session.startswith(name)}
        if len(sessions) > 1:
            raise UsageError(f"Several sessions start with {name!r}. Give more of the id.")
        if not sessions:
            raise HistoryError(f"No session {name!r} has a checkpoint in this folder's history.")
        [session] = sessions
        steps = [each for each in standing(log) if each.note.kind == "step"]
        for each in steps:
            if each.note.session != session and any(step.startswith(f"{session}/") for step in each.note.beside):
                _say(f"Checkpoint {each.id} stays. It is another session's, but may hold work of this one.")
        return [each.id for each in steps if each.note.session == session]

    def _chosen(self) -> list[Checkpoint]:
        turn = self._arguments.turn
        checkpoints = [each for each in self.history.log() if each.note.session.startswith(self._arguments.session)]
        if turn is None:
            return checkpoints
        steps = [each for each in checkpoints if each.note.kind == "step"]
        chosen = [each for each in steps if (each.note.session, each.note.turn) == (steps[-1].note.session, turn)]
        if chosen:
            return chosen
        raise HistoryError(f"No step of turn {turn} has a checkpoint in that session. Try `sentinel checkpoint list`.")

    def _relative(self, name: str) -> str:
        path = Path(os.path.abspath(name))
        path = path.parent.resolve() / path.name
        if not path.is_relative_to(self._workspace.root):
            raise UsageError(f"{name} is outside {self._workspace.root}.")
        return "/".join(path.relative_to(self._workspace.root).parts)

    def _wait_for_steps(self) -> None:
        deadline = time.monotonic() + self._arguments.wait
        if self.history.running_steps():
            _say("Waiting for a step that a session is running here.")
            while self.history.running_steps():
                if time.monotonic() > deadline:
                    raise SessionError("That step is still running, so nothing was changed. Try again when it ends.")
                time.sleep(RETRY_SECONDS)


def _parent_hint(workspace: Workspace) -> str:
    if not workspace.history_folder.exists():
        for folder in workspace.root.parents:
            if replace(workspace, root=folder).history_folder.exists():
                return f" The folder {folder} has a history: run this there."
    return ""


def _say(text: str) -> None:
    print(printable(text, lines=False), file=sys.stderr, flush=True)


def _ask(question: str, letters: str) -> str:
    print(question, end=" ", file=sys.stderr, flush=True)
    letter = sys.stdin.readline().strip().lower()[:1]
    if not letter or letter not in letters:
        raise SessionError("Nothing was changed.")
    return letter


def _conflicts(plan: Plan) -> str:
    return "\n".join(printable(f"Conflict in {each.path}: {each.why}.", lines=False) for each in plan.conflicts)


def _json(value: object) -> str:
    # The standard library's, since it can escape a name that is not UTF-8.
    return json.dumps(msgspec.to_builtins(value))


def _row(checkpoint: Checkpoint) -> str:
    note, changes = checkpoint.note, checkpoint.changes
    when = time.strftime("%Y-%m-%d %H:%M", time.localtime(checkpoint.at))
    lines = f"+{sum(each.lines_added for each in changes)} -{sum(each.lines_removed for each in changes)}"
    size = f"{len(changes)} file{'' if len(changes) == 1 else 's'} {lines}"
    if note.session:
        turn = f"{note.session[:8]} turn {note.turn}"
    else:
        turn = ""
    columns = (checkpoint.id, when, f"{note.kind:<7}", f"{size:<18}", turn, note.who, note.label, *note.lasting)
    return printable("  ".join(filter(None, (*columns, *checkpoint.summary))).rstrip(), lines=False)
