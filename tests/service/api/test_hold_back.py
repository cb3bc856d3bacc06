"""A refused connection that asks again at once waits its turn, by a clock that the test moves."""

import asyncio
from types import SimpleNamespace

from tigon_service.api import hold_back
from tigon_service.errors import RETRY_SECONDS


def test_it_waits_in_line_for_room_or_until_its_time_is_over(monkeypatch):
    state = SimpleNamespace(now=0.0, room=0)
    monkeypatch.setattr(hold_back, "monotonic", lambda: state.now)

    async def scenario():
        holding = hold_back.HoldBack(lambda: state.room)

        async def ask(client):
            await holding.wait(client)
            state.room -= 1

        for client in "abc":
            holding.hold(client)
        first, second = (asyncio.create_task(ask(client)) for client in "ab")
        await asyncio.sleep(0)
        assert not first.done()
        state.room = 1
        await first
        assert not second.done()
        state.now += RETRY_SECONDS
        await second
        assert "c" not in holding.held

    asyncio.run(asyncio.wait_for(scenario(), 30))
