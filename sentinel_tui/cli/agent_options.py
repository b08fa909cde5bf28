"""The options that choose an agent and its limits."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from decimal import Decimal, InvalidOperation
from urllib.parse import urlsplit

from sentinel_tui.agents.catalog import AGENTS
from sentinel_tui.session.options import Options

LARGEST_AMOUNT = 1_000_000


def add_agent_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--agent", choices=list(AGENTS), help="the agent to supervise")
    add("--model", help="a model's name, or provider:name")
    add("--base-url", metavar="URL", type=_url, help="an OpenAI-style server for the built-in agent")
    add("--budget", metavar="USD", type=_budget, help="the session's limit in dollars (default: 10)")
    add("--token-limit", metavar="N", type=_count, help="the session's limit in tokens")
    add("--price", metavar="IN,OUT", type=_price, help="dollars for a million input and a million output tokens")
    add("--resume", metavar="ID", nargs="?", const="", help="carry on a session (default: the latest here)")


def options_from(arguments: Namespace) -> Options:
    implied = "builtin" if arguments.base_url and arguments.resume is None else None
    return Options(
        arguments.agent or implied,
        arguments.model,
        arguments.base_url,
        arguments.budget,
        arguments.token_limit,
        arguments.price,
    )


def _amount(text: str) -> Decimal:
    try:
        amount = Decimal(text.strip().removeprefix("$"))
        if 0 <= amount <= LARGEST_AMOUNT:
            return amount
    except InvalidOperation:
        pass
    raise ArgumentTypeError(f"{text!r} is not an amount in dollars, such as 2.50, up to {LARGEST_AMOUNT:,}")


def _budget(text: str) -> Decimal:
    if amount := _amount(text):
        return amount
    raise ArgumentTypeError("a budget must be more than 0")


def _price(text: str) -> tuple[Decimal, Decimal]:
    if text.count(",") != 1:
        raise ArgumentTypeError(f"{text!r} is not two prices, such as 3,15")
    for_input, for_output = text.split(",")
    return _amount(for_input), _amount(for_output)


def _count(text: str) -> int:
    if text.isascii() and text.isdigit() and 0 < int(text) < 10**15:
        return int(text)
    raise ArgumentTypeError(f"{text!r} is not a whole number above 0")


def _url(text: str) -> str:
    parts = urlsplit(text)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ArgumentTypeError(f"{text!r} is not a URL, such as http://localhost:8080/v1")
    if parts.username:
        raise ArgumentTypeError("the URL is stored with the session, so put the key in SENTINEL_API_KEY instead")
    return text
