"""`sentinel demo`: the terminal app on a throwaway repository, with a scripted model."""

import os
from argparse import Namespace

from sentinel_tui.demo.stage import staged
from sentinel_tui.session.errors import UsageError


def run(arguments: Namespace) -> int:
    if not (os.isatty(0) and os.isatty(1)):
        raise UsageError("The demo needs a terminal: run it without a pipe or a redirection.")
    from sentinel_tui.ui.app import run_app

    with staged(os.environ) as demo:
        return run_app(demo.workspace, demo.options, prompt=demo.prompt, resume=None, script=demo.script)
