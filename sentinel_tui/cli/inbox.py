"""`sentinel inbox`: lists and answers the questions that a loop has parked."""

import json
from argparse import ArgumentParser, Namespace
from contextlib import closing
from textwrap import indent

import msgspec

from sentinel_tui.cards.answers import SESSION, grant_of
from sentinel_tui.cards.rule_text import with_plain_quotes
from sentinel_tui.cli.common import here
from sentinel_tui.errors import SessionError, UsageError
from sentinel_tui.journal.cards import ONCE, ONE_CALL
from sentinel_tui.journal.events import Parked
from sentinel_tui.loop.prompts import counted
from sentinel_tui.loop.remote import Remote, inboxes
from sentinel_tui.printable import printable


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("id", metavar="ID", nargs="?", help="one question, shown in full (default: list them all)")
    add("answer", metavar="ANSWER", nargs="?", help="one of the question's keys or words, such as y, always or reject")
    add("message", metavar="MESSAGE", nargs="?", default="", help="with a rejection, what to tell the agent")
    add("--loop", metavar="ID", help="the loop (default: the question's, or the latest here)")
    add("--json", action="store_true", help="one JSON object for each question")


def run(arguments: Namespace) -> int:
    workspace, loop = here(), arguments.loop
    everywhere = {}
    if not loop:
        everywhere = inboxes(workspace)
    if not loop and arguments.id is not None:
        loop = next((name for name, each in everywhere.items() if arguments.id in [one.id for one in each]), None)
    with closing(Remote(workspace, loop)) as remote:
        waiting = [each for each in remote.waiting() if arguments.id in (None, each.id)]
        if arguments.id is not None and not waiting:
            where = "any loop here"
            if loop:
                where = f"loop {remote.id}"
            raise SessionError(f"No question {arguments.id!r} waits in {where}. `sentinel inbox` lists them.")
        if arguments.answer is not None:
            _answer(remote, waiting[0], arguments.answer, arguments.message)
        elif arguments.json:
            for parked in waiting:
                print(json.dumps({"session": remote.id, **msgspec.to_builtins(parked)}))
        elif waiting:
            print(*(_shown(each, in_full=bool(arguments.id)) for each in waiting), sep="\n\n")
            command = f"sentinel inbox {waiting[0].id} KEY"
            if arguments.loop:
                command += f" --loop {remote.id}"
            print(f"\nAnswer with: {command}")
        else:
            print(f"No questions wait in loop {remote.id}.")
    for name, others in everywhere.items():
        if name != remote.id and arguments.id is None and not arguments.json:
            print(f"Loop {name} has {counted(len(others), 'question')} waiting: sentinel inbox --loop {name}")
    return 0


def _answer(remote: Remote, parked: Parked, word: str, message: str) -> None:
    value = next((each.value for each in parked.card.choices if each.key == word), word.lower())
    # The value of every `y` is "once", but the word itself must not give more than it says.
    if word.lower() == ONCE.value and grant_of(parked.card, value) == SESSION:
        value = ONE_CALL
    if message and value not in ("reject", "explain"):
        raise UsageError("Only a rejection takes a message.")
    for rule in remote.answer(parked.id, value, message):
        print(f"Remembered: {printable(rule, lines=False)}")
    if remote.is_running() or remote.is_done():
        later = ""
    else:
        later = f" Go on with: {remote.resume_command()}"
    print(f"Answered {parked.id}: {printable(parked.card.label_of(value), lines=False)}.{later}")


def _shown(parked: Parked, *, in_full: bool) -> str:
    card = parked.card
    lines = [*card.why, *(f"Always stores: {with_plain_quotes(rule)}" for _, rule in card.rules_by_key())]
    parts = [indent(printable(card.subject), "  | ", lambda _: True)]
    parts += [f"  {printable(line, lines=False)}" for line in lines]
    if in_full:
        for detail in card.details:
            parts += [
                f"  {printable(detail.title, lines=False)}:",
                indent(printable(detail.text), "  | ", lambda _: True),
            ]
    if card.details and not in_full:
        parts.append(f"  `sentinel inbox {parked.id}` shows more.")
    choices = "   ".join(f"[{each.key}] {each.label}" for each in card.choices)
    return "\n".join(
        [f"{parked.id}  {printable(card.title, lines=False)}", *parts, f"  {printable(choices, lines=False)}"]
    )
