"""`sentinel worktrees`: lists the worktrees that Sentinel made, and removes them."""

import json
import os
from argparse import ArgumentParser, Namespace

from sentinel_tui.cli.common import confirmed, here, say
from sentinel_tui.errors import SessionError, UsageError
from sentinel_tui.workspace.person import require_person
from sentinel_tui.workspace.workspace import Workspace
from sentinel_tui.worktrees.leftovers import leftovers_of, size_of
from sentinel_tui.worktrees.records import Worktree, find_worktree, worktrees_of
from sentinel_tui.worktrees.removal import is_in_use, remove


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    about = "clean removes each one that holds nothing unlanded, and remove the one with that ID (default: list)"
    add("action", nargs="?", choices=("list", "clean", "remove"), default="list", help=about)
    add("id", metavar="ID", nargs="?", help="a worktree's name, or the id of a session in it")
    add("--yes", action="store_true", help="with remove: discard unlanded work and ignored data without asking")
    add("--json", action="store_true", help="list one JSON object for each worktree")


def run(arguments: Namespace) -> int:
    if bool(arguments.id) != (arguments.action == "remove"):
        raise UsageError("An ID goes with `remove`, which needs one: sentinel worktrees remove ID")
    workspace = here()
    if arguments.action != "list":
        require_person(workspace, "remove a worktree")
    if arguments.action == "remove":
        _remove_one(workspace, find_worktree(workspace, arguments.id), is_confirmed=arguments.yes)
        return 0
    trees = worktrees_of(workspace)
    if not trees and not arguments.json:
        print("No worktrees. `sentinel --worktree` makes one.")
    for tree in trees:
        if arguments.action == "clean":
            _clean(workspace, tree)
        else:
            _show(workspace, tree, as_json=arguments.json)
    return 0


def _show(workspace: Workspace, tree: Worktree, *, as_json: bool) -> None:
    left, size, in_use = leftovers_of(tree), size_of(tree), is_in_use(workspace, tree)
    if as_json:
        sessions = [record.id for record in tree.sessions(workspace)]
        where = {"name": tree.name, "root": str(tree.root), "branch": tree.branch, "sessions": sessions}
        print(json.dumps({**where, "bytes": size, "in_use": in_use, "unlanded": bool(left)}))
        return
    state = left.describe()
    if in_use:
        state = f"in use; {state}"
    say(f"{tree.name}  {size / 1e6:>8.1f} MB  {tree.root}  {state}")


def _clean(workspace: Workspace, tree: Worktree) -> None:
    try:
        remove(workspace, tree)
        say(f"Removed {tree.root}.")
    except SessionError as error:
        say(f"Kept {tree.name}: {error}")


def _remove_one(workspace: Workspace, tree: Worktree, *, is_confirmed: bool) -> None:
    if not (is_confirmed or is_in_use(workspace, tree)) and (left := leftovers_of(tree)):
        holds = f"{tree.root} holds {left.describe()}."
        if not os.isatty(0):
            raise SessionError(f"{holds} Land it with `sentinel merge {tree.name}`, or discard it with --yes.")
        say(holds)
        is_confirmed = confirmed("Discard that for good?")
        if not is_confirmed:
            raise SessionError("Nothing was removed.")
    remove(workspace, tree, is_confirmed=is_confirmed)
    say(f"Removed {tree.root}.")
