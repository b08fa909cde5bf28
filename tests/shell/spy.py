"""What the reader takes a command to run, before any of it is graded."""

from unittest.mock import patch

from sentinel_tui.shell.analyzer import Analyzer
from sentinel_tui.shell.builtins import Builtins
from sentinel_tui.shell.commands import Commands
from sentinel_tui.shell.grader import Grader
from sentinel_tui.shell.syntax import TooLarge
from tests.support.grading import CATALOG


def read_calls(command, locations):
    """Each call's words and folder, and the segments. None if the reader gave up on the command."""
    calls, doubts = [], []
    call, find, give_up = Grader.call, Builtins.find, Commands.give_up

    def spied_call(self, words, site, **options):
        calls.append((words, site.cwd))
        return call(self, words, site, **options)

    def spied_give_up(self, span, error):
        doubts.append(error)
        give_up(self, span, error)

    def spied_find(self, name):
        calls.append(([name], None))
        return find(self, name)

    with (
        patch.object(Grader, "call", spied_call),
        patch.object(Builtins, "find", spied_find),
        patch.object(Commands, "give_up", spied_give_up),
    ):
        try:
            segments = Analyzer(locations, CATALOG, lambda path: False).read(command, locations.cwd)
        except TooLarge:
            return None
    is_lost = doubts or any(each.why.startswith("The program's name") for each in segments)
    return None if is_lost else (calls, segments)
