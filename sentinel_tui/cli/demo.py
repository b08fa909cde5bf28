"""`sentinel demo`: the terminal app on a throwaway repository, with a scripted model."""

import os
from argparse import Namespace

from sentinel_tui.cli.common import require_terminal
from sentinel_tui.demo.stage import staged


def run(arguments: Namespace) -> int:
    require_terminal()
    from sentinel_tui.ui.app import run_app

    with staged(os.environ) as demo:
        return run_app(demo.workspace, demo.options, prompt=demo.prompt, resume=None, script=demo.script)
