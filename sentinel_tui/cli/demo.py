"""`sentinel demo`: the terminal app on a throwaway repository, with a scripted model."""

import os
from argparse import Namespace

from sentinel_tui.cli.common import require_terminal
from sentinel_tui.cli.tui import open_app
from sentinel_tui.demo.setup import staged


def run(arguments: Namespace) -> int:
    require_terminal()
    with staged(os.environ) as demo:
        return open_app(demo.workspace, demo.options, prompt=demo.prompt, script=demo.script)
