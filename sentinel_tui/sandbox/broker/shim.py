"""What contained git runs in place of gpg, gpgsm, ssh-keygen, ssh and its credential helper.

It runs as a script, on the standard library alone: `shim.py SOCKET KIND ARGUMENTS...`. It reads the files that git
names and sends their content, so that the broker opens none. Bytes travel as Latin-1 text.
"""

import json
import os
import socket
import sys
from contextlib import chdir
from pathlib import Path

ENCODING = "latin-1"


def main(address: str, kind: str, *arguments: str) -> int:
    signs_file = kind == "ssh-keygen" and arguments[:2] == ("-Y", "sign")
    line = socket.socket(socket.AF_UNIX)
    try:
        with chdir(os.path.dirname(address)):  # The whole path may be too long for an address.
            line.connect(os.path.basename(address))
        socket.send_fds(line, [b"."], [0, 1, 2])
        is_served = line.recv(1) == b"y"
    except OSError:
        is_served = False
    if not is_served:
        line.close()
        run_inside(kind, arguments)
        return 0
    data = b""
    if signs_file:
        data = Path(arguments[-1]).read_bytes()
    elif kind != "ssh":
        data = sys.stdin.buffer.read()
    request = {
        "kind": kind,
        "arguments": arguments,
        "data": data.decode(ENCODING),
        "signature": signature_in(arguments).decode(ENCODING),
    }
    line.sendall(json.dumps(request).encode() + b"\n")
    reply = json.loads(line.makefile("rb").readline() or '{"code": 1, "output": "", "errors": ""}')
    if signs_file and reply["code"] == 0:
        Path(f"{arguments[-1]}.sig").write_bytes(reply["output"].encode(ENCODING))
    else:
        sys.stdout.buffer.write(reply["output"].encode(ENCODING))
    sys.stderr.buffer.write(reply["errors"].encode(ENCODING))
    return int(reply["code"])


def signature_in(arguments: tuple[str, ...]) -> bytes:
    """The signature that git wants checked, if any."""
    for flag in ("--verify", "-s"):
        if flag in arguments[:-1]:
            return Path(arguments[arguments.index(flag) + 1]).read_bytes()
    return b""


def run_inside(kind: str, arguments: tuple[str, ...]) -> None:
    """For a caller that the broker does not serve, such as a test with keys of its own. It gets no login."""
    if kind != "credential":
        os.execvp(kind, [kind, *arguments])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
