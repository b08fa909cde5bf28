"""`sentinel [PROMPT]`: the terminal app."""

import gc
import os
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any

from sentinel_tui.cli.agent_options import add_agent_options, options_from
from sentinel_tui.cli.common import here, require_terminal
from sentinel_tui.cli.main import SUBCOMMANDS
from sentinel_tui.errors import UsageError
from sentinel_tui.journal.options import Options
from sentinel_tui.repo.garbage import collect_around_imports
from sentinel_tui.workspace.config import Config, chosen_agent, load_config
from sentinel_tui.workspace.workspace import Workspace

if TYPE_CHECKING:
    from sentinel_tui.ui.app import SentinelApp


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("prompt", metavar="PROMPT", nargs="?", help="the first task")
    add("--native", action="store_true", help="use the agent's own screen; arguments after -- go to the agent")
    add(
        "--pane",
        action=BooleanOptionalAction,
        help="with --native, open `sentinel watch` in a tmux pane (default: ask)",
    )
    add_agent_options(parser)


def run(arguments: Namespace) -> int:
    if near := get_close_matches(arguments.prompt or "", SUBCOMMANDS, 1, 0.8):
        raise UsageError(f"There is no subcommand {arguments.prompt!r}. Did you mean `sentinel {near[0]}`?")
    if arguments.pane and not (arguments.native and "TMUX_PANE" in os.environ):
        raise UsageError("--pane needs --native, and a terminal inside tmux.")
    workspace = here()
    config = load_config(workspace)
    if arguments.agent:
        chosen_agent(arguments.agent, config, arguments.base_url)
    require_terminal()
    options, resume = options_from(arguments, config), arguments.resume
    if not (arguments.native and (options.agent or resume is not None)):
        app = _build_app(workspace, options, config, prompt=arguments.prompt, resume=resume, native=arguments.native)
        status = _run_app(app)
        if app.native_choice is None:
            return status
        options, resume = app.native_choice
    return _run_native(workspace, options, resume, config, arguments)


def open_app(workspace: Workspace, options: Options, config: Config | None = None, **first: Any) -> int:
    """`first` goes to SentinelApp."""
    return _run_app(_build_app(workspace, options, config, **first))


def _build_app(workspace: Workspace, options: Options, config: Config | None, **first: Any) -> "SentinelApp":
    gc.disable()  # Starting makes many objects and little garbage. The app turns it on again.
    from sentinel_tui.ui.app import SentinelApp

    return SentinelApp(workspace, options, config, **first)


def _run_app(app: "SentinelApp") -> int:
    from sentinel_tui.ui.run import run_app

    return run_app(app)


def _run_native(workspace: Workspace, options: Options, resume: str | None, config: Config, given: Namespace) -> int:
    gc.disable()  # Imports make many objects and no garbage.
    import asyncio

    from sentinel_tui.native.run import NativeRun

    collect_around_imports()
    native = NativeRun(workspace, config, wants_pane=given.pane)
    return asyncio.run(native.run(options, resume, given.prompt or "", given.for_agent))
