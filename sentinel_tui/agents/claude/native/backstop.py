"""A settings hook, run as a script: it asks Sentinel about each prompt, and each call that the plugin has not allowed.

It works when the plugin does not, and refuses unless Sentinel answers. It imports little, since a prompt waits for it.
"""

import json
import socket
import sys

ANSWER_SECONDS = 20
REFUSED = "Sentinel did not pass this, so it did not run. Quit, and carry on with `sentinel --native --resume`."


def ask(socket_path: str, token: str, event: object) -> object:
    body = json.dumps({"kind": "backstop", "data": event}).encode()
    with socket.socket(socket.AF_UNIX) as link:
        link.settimeout(ANSWER_SECONDS)
        link.connect(socket_path)
        link.sendall(f"POST / HTTP/1.1\r\nToken: {token}\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body)
        return json.loads(link.makefile("rb").read().partition(b"\r\n\r\n")[2])


def refusal(event_name: str) -> object:
    if event_name == "UserPromptSubmit":
        return {"decision": "block", "reason": REFUSED}
    return {"hookSpecificOutput": {"hookEventName": event_name, "decision": {"behavior": "deny", "message": REFUSED}}}


def main() -> None:
    event = json.load(sys.stdin)
    try:
        answer = ask(sys.argv[1], sys.argv[2], event)
    except (OSError, ValueError):
        answer = None
    json.dump(refusal(event["hook_event_name"]) if answer is None else answer, sys.stdout)


if __name__ == "__main__":
    main()
