import asyncio
from contextlib import closing
from decimal import Decimal

import pytest

from sentinel_tui.errors import SessionError
from sentinel_tui.journal import events
from sentinel_tui.journal.options import Options
from sentinel_tui.loop.remote import Remote, start_detached
from sentinel_tui.session.session import Session
from tests.support.driver import write
from tests.support.model_server import Hang, ModelServer, replies


async def test_a_detached_run_is_steered_and_taken_over(workspace):
    async def until(kind):
        async with asyncio.timeout(90):
            while not isinstance(event := await seen.get(), kind):
                pass
        return event

    async def requests(count):
        async with asyncio.timeout(90):
            while len(server.requests) < count:
                await asyncio.sleep(0.02)

    gated, seen = write("migrations/2.sql"), asyncio.Queue()
    with ModelServer(replies(gated, Hang(), gated, "Done.", Hang())) as server:
        options = Options(base_url=server.openai_url, until="false", turn_limit=1, price=(Decimal(1), Decimal(1)))
        name = await asyncio.to_thread(start_detached, workspace, options, "Migrate")
        with closing(Remote(workspace)) as remote:
            following = asyncio.create_task(remote.follow(seen.put_nowait))
            try:
                await requests(2)
                remote.pause()
                await until(events.LoopPaused)
                remote.answer(remote.waiting()[0].id, "once")
                remote.resume()
                assert (await until(events.RoundEnded)).files == 1
                assert "Reached" in (await until(events.LoopPaused)).why
                with pytest.raises(SessionError, match="has changed"):
                    remote.raise_limits("1 round")
                remote.raise_limits()
                await requests(5)
            finally:
                await remote.release()
            assert (await until(events.LoopEnded)).outcome == "stopped"
            following.cancel()
    await Session(workspace, Options(), resume=name).close()
