"""`sentinel [PROMPT]`: the terminal app."""

import gc
from argparse import ArgumentParser, Namespace
from difflib import get_close_matches
from typing import Any

from sentinel_tui.cli.agent_options import add_agent_options, options_from
from sentinel_tui.cli.common import here, require_terminal
from sentinel_tui.cli.main import SUBCOMMANDS
from sentinel_tui.errors import UsageError
from sentinel_tui.journal.options import Options
from sentinel_tui.repo.garbage import collect_around_imports
from sentinel_tui.workspace.config import Config, chosen_agent, load_config
from sentinel_tui.workspace.workspace import Workspace


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("prompt", metavar="PROMPT", nargs="?", help="the first task")
    parser.add_argument(
        "--native", action="store_true", help="use the agent's own screen; arguments after -- go to the agent"
    )
    add_agent_options(parser)


def run(arguments: Namespace) -> int:
    if near := get_close_matches(arguments.prompt or "", SUBCOMMANDS, 1, 0.8):
        raise UsageError(f"There is no subcommand {arguments.prompt!r}. Did you mean `sentinel {near[0]}`?")
    workspace = here()
    config = load_config(workspace)
    if arguments.agent:
        chosen_agent(arguments.agent, config, arguments.base_url)
    options = options_from(arguments, config)
    require_terminal()
    if arguments.native:
        return _run_native(workspace, options, config, arguments)
    return open_app(workspace, options, config, prompt=arguments.prompt, resume=arguments.resume)


def _run_native(workspace: Workspace, options: Options, config: Config, arguments: Namespace) -> int:
    gc.disable()  # Imports make many objects and no garbage.
    import asyncio

    from sentinel_tui.agents.native_launch import native_agents
    from sentinel_tui.native.run import NativeRun

    collect_around_imports()
    if not options.agent and arguments.resume is None:
        raise UsageError(f"--native needs --agent. Choose {native_agents()}.")
    running = NativeRun(workspace, config).run(options, arguments.resume, arguments.prompt or "", arguments.for_agent)
    return asyncio.run(running)


def open_app(workspace: Workspace, options: Options, config: Config | None = None, **first: Any) -> int:
    """`first` goes to SentinelApp."""
    gc.disable()  # Starting makes many objects and little garbage. The app turns it on again.
    from sentinel_tui.ui.app import SentinelApp
    from sentinel_tui.ui.run import run_app

    return run_app(SentinelApp(workspace, options, config, **first))
