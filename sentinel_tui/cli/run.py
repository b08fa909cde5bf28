"""`sentinel run`: one task, unattended."""

import asyncio
import sys
from argparse import ArgumentParser, Namespace

from msgspec.structs import replace

from sentinel_tui.cli.agent_options import add_agent_options, argument, options_from
from sentinel_tui.cli.common import here
from sentinel_tui.cli.run_output import JsonLines, PlainLines
from sentinel_tui.errors import UsageError
from sentinel_tui.journal.events import Parked
from sentinel_tui.loop.launch import MAX_TASK, drive, open_session
from sentinel_tui.printable import printable
from sentinel_tui.workspace.config import chosen_agent, load_config
from sentinel_tui.workspace.options import read_duration
from sentinel_tui.worktrees.removal import leave

EXIT_CODES = {"done": 0, "failed": 1, "budget": 3, "stuck": 4, "stopped": 4}


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("prompt", metavar="PROMPT", nargs="?", help="the task, or - to read it from standard input")
    add("--file", metavar="PATH", help="read the task from this file")
    add("--until", metavar="CMD", help="go on in rounds until this command passes (default: one round)")
    add("--check-timeout", metavar="10m", type=argument(read_duration), help="the time for one run of that command")
    add("--open-gate", metavar="PATH", action="append", help="open the gates at and under this path; may be repeated")
    add("--allow-registries", action="store_true", help="let package managers install what the repository declares")
    add("--json", action="store_true", help="print the events as JSON, one a line")
    add_agent_options(parser)
    parser.epilog = "Exit codes: 0 done, 1 failed, 2 usage, 3 limit reached, 4 stuck, stopped, cut off or needs you."


def run(arguments: Namespace) -> int:
    task = _task(arguments)
    if arguments.agent and arguments.base_url:
        chosen_agent(arguments.agent, load_config(here()), arguments.base_url)
    options = replace(options_from(arguments), until=arguments.until, check_timeout=arguments.check_timeout)
    if arguments.open_gate:
        options = replace(options, open_gates=tuple(arguments.open_gate))
    for text in (task, options.until):
        if text and any("\ud800" <= each <= "\udfff" or each == "\0" for each in text):
            raise UsageError("The task or its check is not UTF-8 text.")

    async def work() -> int:
        session = open_session(here(), options, task, arguments.resume)
        name, journal = session.id, session.journal
        output: JsonLines | PlainLines
        parked = journal.events(name, only=Parked)
        if arguments.json:
            output = JsonLines(name, journal.blank)
        else:
            output = PlainLines(name, journal.blank, parked)
        ended = await drive(session, task, output.show, allows_registries=arguments.allow_registries)
        if left := leave(session.workspace):
            print(printable(left, lines=False), file=sys.stderr)
        return EXIT_CODES[ended.outcome]

    return asyncio.run(work())


def _task(arguments: Namespace) -> str | None:
    prompt, file = arguments.prompt, arguments.file
    if prompt is not None and file is not None:
        raise UsageError("Give the task as PROMPT or with --file, not both.")
    if file is None and prompt != "-":
        return prompt and str(prompt)
    source, target = file, file
    if file is None:
        source, target = "standard input", 0
    try:
        with open(target, encoding="utf-8-sig", closefd=file is not None) as stream:
            text = stream.read(MAX_TASK + 1)
    except UnicodeDecodeError:
        raise UsageError(f"The task in {source} is not UTF-8 text.") from None
    except OSError as error:
        raise UsageError(f"Cannot read the task from {source}: {error.strerror}.") from error
    if len(text) > MAX_TASK:
        return text
    return text.strip()
