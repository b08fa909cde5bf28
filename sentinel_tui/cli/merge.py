"""`sentinel merge`: lands a session's worktree in the tree that it came from."""

import asyncio
import os
import sys
from argparse import ArgumentParser, Namespace

from msgspec.structs import replace

from sentinel_tui.cli.common import here, say
from sentinel_tui.errors import SessionError, UsageError
from sentinel_tui.loop.comments import send_to_loop
from sentinel_tui.workspace.contained_git import NeedsConsent
from sentinel_tui.worktrees import merge_wording, merging
from sentinel_tui.worktrees.merge_plan import MergePlan, MergeSource, plan_merge
from sentinel_tui.worktrees.merge_steps import MergeConflict
from sentinel_tui.worktrees.pull_request import destination_of
from sentinel_tui.worktrees.records import find_worktree


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "id", metavar="ID", nargs="?", default="", help="a session or a worktree; by default the latest"
    )
    methods = parser.add_mutually_exclusive_group()
    for flag, method, about in (
        ("--rebase", "rebase", "replay its commits on the branch"),
        ("--squash", "squash", "land it as one commit"),
        ("--pr", "pull request", "push its branch, and open a pull request through gh"),
    ):
        methods.add_argument(flag, dest="method", action="store_const", const=method, help=about)
    parser.set_defaults(method="merge")
    parser.add_argument("-m", "--message", metavar="TEXT", help="for uncommitted work, a squash or a pull request")
    parser.add_argument("--into", metavar="BRANCH", help="land on this branch, not the one that it came from")
    parser.add_argument("--to-agent", action="store_true", help="hand a conflict to the loop's agent")
    parser.add_argument("--no-sandbox", action="store_true", help="let git's hooks run where there is no sandbox")
    parser.add_argument("--dry-run", action="store_true", help="show what would land, and change nothing")
    parser.add_argument("-y", "--yes", action="store_true", help="ask nothing")


def run(arguments: Namespace) -> int:
    workspace = here()
    source = merging.source_of(workspace, find_worktree(workspace, arguments.id))
    if arguments.into:
        source = replace(source, into=arguments.into)
    merging.require_rest(source, ())
    plan = plan_merge(source, arguments.method)
    if plan.is_empty:
        say(merge_wording.nothing_to_land(plan))
        return 0
    _show(plan)
    try:
        merging.require_clear_way(plan)
        if not arguments.dry_run:
            _confirm_and_carry_out(plan, arguments)
    except MergeConflict as conflict:
        advice = _hand_over(source, conflict, sends=arguments.to_agent and not arguments.dry_run)
        raise SessionError(f"{conflict}\n{advice}") from conflict
    return 0


def _show(plan: MergePlan) -> None:
    say(f"{merge_wording.heading(plan)}, in {plan.source.origin.root}")
    for file in plan.files:
        say(f"  {file.path}  {merge_wording.file_size(file)}  {file.care}".rstrip())
    for text in merge_wording.contents(plan):
        say(text)
    if plan.method == "pull request":
        say(destination_of(plan).warning)


def _confirm_and_carry_out(plan: MergePlan, arguments: Namespace) -> None:
    message = arguments.message
    if message is None:
        message = plan.suggested_message
    if plan.needs_message:
        say(f"Message: {message}")
    if not arguments.yes:
        _ask("Go ahead?", "--yes")
    request = merging.Request(plan, message, may_run_uncontained=arguments.no_sandbox)
    try:
        _carry_out(request)
    except NeedsConsent as error:
        say(str(error))
        _ask("Run them uncontained?", "--no-sandbox")
        _carry_out(replace(request, may_run_uncontained=True))


def _carry_out(request: merging.Request) -> None:
    source = request.plan.source
    if request.plan.method == "pull request":
        say(asyncio.run(merging.publish(request)))
        return
    landed = asyncio.run(merging.land(request))
    for text in (merge_wording.success(source, landed.commit, landed.checkpoint), *landed.warnings):
        say(text)
    say(merging.tidy(source))


def _hand_over(source: MergeSource, conflict: MergeConflict, *, sends: bool) -> str:
    """Returns what the person can do next."""
    session = source.session
    if session is None:
        return f"Resolve it in {source.worktree.root}."
    if not session.options.loop:
        return f"To hand it to the agent, run `sentinel --resume {session.id}`, and there /merge."
    if not sends:
        return "To hand it to the agent, run this again with --to-agent."
    send_to_loop(source.worktree, session.id, conflict.prompt, "")
    return f"The agent gets the conflict when the loop goes on: sentinel run --resume {session.id}"


def _ask(question: str, flag: str) -> None:
    if not (os.isatty(0) and os.isatty(2)):
        raise UsageError(f"There is no terminal to ask on, so nothing was changed. Give {flag} to agree.")
    print(f"{question} [y/N]", end=" ", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise SessionError("Nothing was changed.")
