"""Makes a connection that was refused for overload wait, if it asks again too soon.

Otherwise clients that ignore `Retry-After` would use up the worker with their refusals.
"""

import asyncio
from collections import OrderedDict, deque
from collections.abc import Callable, Hashable
from time import monotonic

from tigon_service.errors import RETRY_SECONDS

_TICK_SECONDS = 0.01


class HoldBack:
    def __init__(self, room: Callable[[], int]) -> None:
        """`room` says how many waiting requests the queues could take now."""
        self._room = room
        self.held: OrderedDict[Hashable, float] = OrderedDict()  # until when, by connection
        self._waiting: deque[tuple[float, asyncio.Future[None]]] = deque()

    def hold(self, client: Hashable) -> None:
        now = monotonic()
        self.held[client] = now + RETRY_SECONDS
        self.held.move_to_end(client)
        while next(iter(self.held.values())) <= now:
            self.held.popitem(last=False)

    async def wait(self, client: Hashable) -> None:
        """Return when a held connection's turn has come, or its time is over."""
        until = self.held.pop(client)
        if until <= monotonic() or (not self._waiting and self._room() > 0):
            return
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_later(_TICK_SECONDS, self._release)
        self._waiting.append((until, turn := loop.create_future()))
        await turn
        self.hold(client)  # its next request lines up too, which costs less than a refusal

    def _release(self) -> None:
        room, now = self._room(), monotonic()
        while self._waiting and (room > 0 or self._waiting[0][0] <= now):
            if not (turn := self._waiting.popleft()[1]).done():
                turn.set_result(None)
                room -= 1
        if self._waiting:
            asyncio.get_running_loop().call_later(_TICK_SECONDS, self._release)
