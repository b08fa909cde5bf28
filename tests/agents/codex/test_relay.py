import asyncio
import json
import shutil

import pytest

from sentinel_tui.agents.codex.relay import TOKEN, Relay

DETAILS = {"text": "é %s \\n \0 $(x) `y` 'z'\n" * 20_000}


async def echo(details):
    return {"same": details == DETAILS, "text": " a\\b %s "}


@pytest.mark.parametrize(
    "shell", [[name] for name in ("bash", "dash", "zsh") if shutil.which(name)] + [["bash", "--posix"]]
)
async def test_the_hook_carries_any_text_and_blocks_without_an_answer(shell):
    async def run(token):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), asyncio.subprocess.PIPE)
        process = await asyncio.create_subprocess_exec(
            shutil.which(shell[0]), *shell[1:], "-c", hook, env={TOKEN: token}, **pipes
        )
        output, _ = await process.communicate(
            json.dumps(DETAILS if token == relay.token else {}, ensure_ascii=False).encode()
        )
        return process.returncode, output and json.loads(output)

    relay = Relay(echo, str)
    hook = await relay.open()
    assert await run(relay.token) == (0, {"same": True, "text": " a\\b %s "})
    assert await run("0" * len(relay.token)) == (2, b"")
    await relay.close()
    assert await run(relay.token) == (2, b"")
