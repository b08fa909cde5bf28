import os
import shutil
import subprocess
import sys

import pexpect
import pytest

CASES = {
    "sentinel chec": "checkpoint",
    "sentinel --daily-b": "--daily-budget",
    "sentinel --agent buil": "builtin",
    "sentinel run --unt": "--until",
    "sentinel checkpoint resto": "restore",
    "sentinel completion fi": "fish",
}
SHELLS = {
    "bash": (["--norc", "--noprofile"], 'eval "$(cat script)"'),
    "zsh": (["-f"], 'autoload -U compinit; compinit -u -D; eval "$(cat script)"'),
}


def prepare(shell, folder):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    script = subprocess.check_output([sys.executable, "-m", "sentinel_tui", "completion", shell])
    (folder / "script").write_bytes(script)
    return {"PATH": os.environ["PATH"], "HOME": str(folder), "TERM": "dumb"}


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes_in_a_real_shell(shell, tmp_path):
    flags, load = SHELLS[shell]
    environment = prepare(shell, tmp_path)
    with pexpect.spawn(shell, flags, cwd=tmp_path, env=environment, encoding="utf-8", timeout=20) as child:
        child.sendline(f'{load}; sentinel() {{ echo "got<$*>"; }}; echo ready$((1+1))')
        child.expect("ready2")
        for typed, word in CASES.items():
            child.sendline(f"{typed}\t")
            child.expect(r"got<(.*?)>")
            assert child.match[1].split()[-1] == word


def test_fish_completes(tmp_path):
    environment = prepare("fish", tmp_path)
    for typed, word in CASES.items():
        command = ["fish", "--no-config", "-c", f"source script; complete -C '{typed}'"]
        assert word in subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).split()
