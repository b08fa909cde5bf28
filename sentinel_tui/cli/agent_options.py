"""The options that choose an agent and its limits."""

import re
from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from collections.abc import Callable

from sentinel_tui.agents.catalog import AGENTS
from sentinel_tui.cli.common import add_ask_option, here
from sentinel_tui.errors import UsageError
from sentinel_tui.journal.options import Options
from sentinel_tui.sandbox.backend_names import BACKENDS
from sentinel_tui.workspace.config import Config, load_config, with_default_agent
from sentinel_tui.workspace.options import read_budget, read_count, read_duration, read_price, read_url


def add_agent_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--agent", metavar="NAME", help=f"{', '.join(AGENTS)}, one from your config, or an ACP agent's command")
    add("--model", help="a model's name, or provider:name")
    add("--effort", metavar="LEVEL", type=str.lower, help="how hard the model reasons, such as low or high")
    add("--base-url", metavar="URL", type=argument(read_url), help="an OpenAI-style server for the built-in agent")
    add("--budget", metavar="USD", type=argument(read_budget), help="the session's limit in dollars (default: 10)")
    add("--token-limit", metavar="N", type=argument(read_count), help="the session's limit in tokens")
    add("--turns", "--rounds", metavar="N", type=argument(read_count), help="the limit in turns, or a loop's rounds")
    add("--time", metavar="90m", type=argument(read_duration), help="the limit in working time")
    add("--daily-budget", metavar="USD", type=argument(read_budget), help="the limit for all your sessions today")
    add(
        "--price",
        metavar="IN,OUT",
        type=argument(read_price),
        help="dollars for a million input and a million output tokens; add ,READ,WRITE for the cache",
    )
    add_ask_option(parser)
    add("--worktree", action="store_true", default=None, help="work in a new worktree that is ready to build")
    add("--team", action="store_true", default=None, help="a read-only orchestrator that delegates all work")
    add("--sandbox", action=BooleanOptionalAction, help="contain commands (default: wherever that is possible)")
    add("--sandbox-backend", choices=BACKENDS, help="what contains them (default: the best that works here)")
    add("--write", metavar="PATH", action="append", help="a path that the task may write, in place of the preflight")
    add("--exec", metavar="CMD", action="append", help="a command that the task may run, in place of the preflight")
    add(
        "--resume",
        metavar="ID",
        nargs="?",
        const="",
        type=argument(_session_id),
        help="carry on a session (default: the latest here)",
    )


def options_from(arguments: Namespace, config: Config | None = None) -> Options:
    if arguments.ask == "irreversible" and arguments.sandbox is False:
        raise UsageError("--ask irreversible needs the sandbox. Leave out --no-sandbox, or use --ask new.")
    if arguments.sandbox_backend and arguments.sandbox is False:
        raise UsageError("--sandbox-backend needs the sandbox. Leave out --no-sandbox.")
    if arguments.worktree and arguments.resume is not None:
        raise UsageError("A resumed session goes on in the tree that it had. Leave out --worktree.")
    implied = None
    if arguments.base_url and arguments.resume is None:
        implied = "builtin"
    options = Options(
        agent=arguments.agent or implied,
        model=arguments.model,
        effort=arguments.effort,
        base_url=arguments.base_url,
        budget=arguments.budget,
        token_limit=arguments.token_limit,
        price=arguments.price,
        team=arguments.team,
        worktree=arguments.worktree,
        ask=arguments.ask,
        sandbox=arguments.sandbox,
        sandbox_backend=arguments.sandbox_backend,
        write=arguments.write and tuple(arguments.write),
        exec=arguments.exec and tuple(arguments.exec),
        turn_limit=arguments.turns,
        time_limit=arguments.time,
        daily_budget=arguments.daily_budget,
    )
    if arguments.resume is not None:
        return options
    return with_default_agent(options, config or load_config(here()))


def argument(read: Callable[[str], object]) -> Callable[[str], object]:
    """Wraps a function that parses an option, so that argparse prints the message of its ValueError."""

    def checked(text: str) -> object:
        try:
            return read(text)
        except ValueError as error:
            raise ArgumentTypeError(str(error)) from error

    return checked


def _session_id(text: str) -> str:
    if not re.fullmatch(r"\S*", text):
        raise ValueError(f"{text!r} is no session id. To resume with a prompt, put the prompt first")
    return text
