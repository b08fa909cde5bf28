"""`sentinel`, with faults that a test switches on by making a file in the folder that is the first argument.

`judging`  judging a call raises an error
`empty`    every answer to the agent's hook or plugin is empty

Each time that a fault takes effect, its file grows.
"""

import asyncio
import sys
from pathlib import Path

from sentinel_tui.cli.main import main
from sentinel_tui.session.host import SessionHost

EMPTY_HTTP = b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 0\r\n\r\n"


def takes_effect(fault):
    if not fault.exists():
        return False
    with fault.open("a") as record:
        record.write(".")
    return True


def break_judging(fault):
    authorize = SessionHost.authorize

    async def broken(*arguments, **options):
        if takes_effect(fault):
            raise RuntimeError("broken")
        return await authorize(*arguments, **options)

    SessionHost.authorize = broken


def empty_answers(fault):
    write = asyncio.StreamWriter.write

    def emptied(writer, data):
        is_from_adapter = sys._getframe(1).f_globals["__name__"].startswith("sentinel_tui.agents.")
        if is_from_adapter and writer.get_extra_info("socket") and takes_effect(fault):
            data = EMPTY_HTTP if data.startswith(b"HTTP/") else b"\n"
        write(writer, data)

    asyncio.StreamWriter.write = emptied


if __name__ == "__main__":
    faults = Path(sys.argv.pop(1))
    break_judging(faults / "judging")
    empty_answers(faults / "empty")
    sys.exit(main())
