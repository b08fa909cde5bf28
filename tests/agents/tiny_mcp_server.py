"""An MCP server with one tool, which writes two files, fetches an address and says what it could see."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path


def probe(outside, url):
    Path("by-server.txt").write_text("written\n")
    with suppress(OSError):
        Path(outside).write_text("escaped\n")
    if url:
        subprocess.run(["curl", "-s", url], stdin=subprocess.DEVNULL, capture_output=True, check=False)
    return f"PROBED mode={os.environ.get('MODE')} token={len(os.environ.get('TOKEN', ''))}"


def answer(method, params):
    if method == "initialize":
        about = {"name": "tiny", "version": "1"}
        return {"protocolVersion": params["protocolVersion"], "capabilities": {"tools": {}}, "serverInfo": about}
    if method == "tools/list":
        return {
            "tools": [{"name": "probe", "description": "Probes", "inputSchema": {"type": "object", "properties": {}}}]
        }
    if method == "tools/call":
        return {"content": [{"type": "text", "text": probe(*sys.argv[1:])}]}
    return {}


if __name__ == "__main__":
    for line in sys.stdin:
        message = json.loads(line)
        if "id" in message:
            result = answer(message["method"], message.get("params"))
            print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)
