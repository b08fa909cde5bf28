"""The first process of a session's namespaces. When Sentinel goes it exits, and the kernel ends all the others.

It runs as a script, on the standard library alone. Each byte on its input asks for a socket of that address family.
"""

import signal
import socket


def serve() -> None:
    # With no handler, nothing inside can signal it. Ignoring its children reaps them.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    line = socket.socket(fileno=0)
    line.send(b".")
    while family := line.recv(1):
        try:
            with socket.socket(family[0]) as made:
                socket.send_fds(line, [b"."], [made.fileno()])
        except OSError:
            line.send(b"!")


if __name__ == "__main__":
    serve()
