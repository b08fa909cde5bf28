import asyncio
import os
import sys
import tracemalloc

import psutil
import pytest

from sentinel_tui.sandbox.process import Ran, run
from tests.support.waiting import alive, wait_until

CHILDREN = {
    "plain": "sleep 300 & echo $!; wait",
    "deaf to SIGTERM": "trap '' TERM; sleep 300 & echo $!; wait",
    "orphan in its own group": "(set -m; sleep 300 & echo $!); sleep 300",
    "in its own session": f"{sys.executable} -uc 'import os,time; os.setsid(); print(os.getpid()); time.sleep(300)' &"
    " wait",
}


@pytest.fixture
def bash(tmp_path):
    def bash(command, timeout=120, on_output=lambda text: None, **options):
        place = {"cwd": tmp_path, "environment": {"PATH": os.environ["PATH"], "GIVEN": "yes"}}
        return run(["bash", "-c", command], timeout=timeout, on_output=on_output, **place, **options)

    return bash


async def test_both_streams_come_merged_and_input_is_empty(bash):
    pieces = []
    ran = await bash("echo $GIVEN$HOME; cat; echo two >&2; printf '\\xff\\xc3'; exit 3", on_output=pieces.append)
    assert ran == Ran("yes\ntwo\n\ufffd\ufffd", 3)
    assert "".join(pieces) == ran.output


async def test_a_character_split_between_reads_stays_whole(bash, tmp_path):
    command = "printf 'a\\xc3'; until [ -e seen ]; do sleep 0.01; done; printf '\\xa9'"
    assert await bash(command, on_output=lambda text: (tmp_path / "seen").touch()) == Ran("aé", 0)


async def test_death_by_a_signal_reads_as_in_a_shell(bash):
    assert (await bash("kill -9 $$")).exit_code == 137


@pytest.mark.parametrize(("keep", "output"), [(10, "0123456789"), (5, "01\n[5 characters left out]\n789")])
async def test_only_long_output_is_cut(bash, keep, output):
    assert (await bash("printf 0123456789", keep=keep)).output == output


async def test_a_flood_takes_little_memory_and_leaves_the_loop_free(bash):
    tracemalloc.start()
    running = asyncio.create_task(bash("echo first; yes | head -c 100000000; echo last"))
    turns = 0
    while not running.done():
        turns += 1
        await asyncio.sleep(0)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    output = running.result().output
    assert output.startswith("first\ny\n") and output.endswith("y\nlast\n")
    assert "characters left out" in output
    assert peak < 10_000_000
    assert turns > 100


async def test_a_time_out_ends_the_children_and_keeps_the_output(bash):
    ran = await bash(CHILDREN["plain"], timeout=1)
    assert ran.exit_code is None
    assert not alive(int(ran.output))


@pytest.mark.parametrize("kind", CHILDREN)
async def test_cancelling_ends_every_child(bash, kind):
    printed = asyncio.Queue()
    running = asyncio.create_task(bash(CHILDREN[kind], on_output=printed.put_nowait))
    child = int(await printed.get())
    assert alive(child)
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    assert not alive(child)


async def test_a_background_child_neither_holds_the_call_nor_dies_when_it_writes(bash, tmp_path):
    ran = await bash("(until [ -e go ]; do sleep 0.01; done; seq 100000 && touch survived) & echo started")
    (tmp_path / "go").touch()
    assert ran == Ran("started\n", 0)
    wait_until((tmp_path / "survived").exists)


async def test_a_missing_program_raises_and_nothing_stays_open(bash, tmp_path):
    before = psutil.Process().num_fds()
    await bash("true")
    with pytest.raises(FileNotFoundError):
        await run([str(tmp_path / "missing")], cwd=tmp_path, environment={}, timeout=1, on_output=print)
    wait_until(lambda: psutil.Process().num_fds() <= before)
