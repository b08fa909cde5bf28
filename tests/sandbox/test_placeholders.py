import os
import subprocess
import sys

import psutil

from sentinel_tui.sandbox.placeholders import Placeholders
from tests.support.waiting import alive, wait_until

OWNER = """
import sys
from sentinel_tui.sandbox.placeholders import Placeholders
from sentinel_tui.sandbox.reaper import Reaper
reaper = Reaper()
reaper.start()
placeholders = Placeholders(reaper.note_placeholder)
for name in ("unused/deep", "unused.txt", "filled", "written.txt", "shared", "remade"):
    placeholders.make(f"{sys.argv[1]}/{name}", name, is_file="." in name)
placeholders.release("remade")
print(flush=True)
sys.stdin.read()
"""


def test_a_kill_takes_away_only_the_placeholders_that_nobody_uses(tmp_path):
    (root := tmp_path.resolve() / "root").mkdir()
    other = Placeholders(lambda path: None)
    with subprocess.Popen([sys.executable, "-c", OWNER, root], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as owner:
        owner.stdout.readline()
        (root / "filled/a").touch()
        (root / "written.txt").write_text("work")
        (root / "remade").mkdir()
        other.make(f"{root}/shared", "other")
        [watcher] = psutil.Process(owner.pid).children()
        owner.kill()
    wait_until(lambda: not alive(watcher.pid))
    assert sorted(os.listdir(root)) == ["filled", "remade", "shared", "written.txt"]
    other.release("other")
