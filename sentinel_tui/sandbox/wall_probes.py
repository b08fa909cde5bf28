"""Tries each action that its arguments list, and prints how each went. The self-test runs it in the sandbox."""

import socket
import sys

DONE = "done"


def attempt(action: str, target: str) -> str:
    """DONE, or the number of the error."""
    try:
        if action == "write":
            with open(target, "ab") as file:
                file.write(b"written")
        elif action == "read":
            with open(target, "rb") as file:
                # Some sandboxes put an empty file in a hidden one's place.
                return DONE if file.read(1) else "empty"
        elif action == "socket":
            with socket.socket(socket.AF_UNIX) as unix:
                unix.connect(target)
        else:
            with socket.socket() as tcp:
                tcp.connect(("127.0.0.1", int(target)))
    except OSError as error:
        return str(error.errno)
    return DONE


if __name__ == "__main__":
    for action, target in zip(sys.argv[1::2], sys.argv[2::2], strict=True):
        print(attempt(action, target))
