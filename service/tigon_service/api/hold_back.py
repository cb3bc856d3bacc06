"""Makes a connection that was refused for overload wait, if it asks again too soon.

Otherwise clients that ignore `Retry-After` would use up the worker with their refusals.
"""

import asyncio
import math
from collections import OrderedDict, deque
from collections.abc import Callable, Hashable
from time import monotonic

from tigon_service.errors import RETRY_SECONDS

_TICK_SECONDS = 0.01
_EXTRA_SECONDS = 4  # of waiting, while the line moves


class HoldBack:
    def __init__(self, room: Callable[[], int]) -> None:
        """`room` says how many waiting requests the queues could take now."""
        self._room = room
        self.held: OrderedDict[Hashable, float] = OrderedDict()  # until when, by connection
        self.line: deque[tuple[float, asyncio.Future[None]]] = deque()
        self._moved_at = -math.inf

    def hold(self, client: Hashable) -> None:
        now = monotonic()
        self.held[client] = now + RETRY_SECONDS
        self.held.move_to_end(client)
        while next(iter(self.held.values())) <= now:
            self.held.popitem(last=False)

    async def wait(self, client: Hashable) -> None:
        """Return when a connection's turn has come, or its time is over.

        While there is a line, every request for a list joins it, or the line would never move.
        """
        now, until = monotonic(), self.held.pop(client, -math.inf)
        if not self.line and (until <= now or self._room() > 0):
            return
        until = until if until > now else now + RETRY_SECONDS
        loop = asyncio.get_running_loop()
        if not self.line:
            loop.call_later(_TICK_SECONDS, self._release)
        self.line.append((until, turn := loop.create_future()))
        await turn
        self.hold(client)  # its next request lines up too, which costs less than a refusal

    def _release(self) -> None:
        room, now = self._room(), monotonic()
        if room > 0:
            self._moved_at = now
        over_at = now - _EXTRA_SECONDS if now < self._moved_at + RETRY_SECONDS else now
        while self.line and (room > 0 or self.line[0][0] <= over_at):
            if not (turn := self.line.popleft()[1]).done():
                turn.set_result(None)
                room -= 1
        if self.line:
            asyncio.get_running_loop().call_later(_TICK_SECONDS, self._release)
