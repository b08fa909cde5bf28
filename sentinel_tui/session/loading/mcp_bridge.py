"""What an agent starts in place of a repository's MCP server. It joins its input and output to a Unix socket."""

import os
import socket
import sys
import threading

CHUNK = 1 << 16


def send_input(server: socket.socket) -> None:
    while data := os.read(0, CHUNK):
        server.sendall(data)
    server.shutdown(socket.SHUT_WR)


def main(path: str) -> None:
    server = socket.socket(socket.AF_UNIX)
    server.connect(path)
    threading.Thread(target=send_input, args=(server,), daemon=True).start()
    while data := server.recv(CHUNK):
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main(sys.argv[1])
