"""How many requests are under way at once, and how long each may take. Both follow what the server can do."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass


class Crowded(TimeoutError):
    """A request timed out among others, so fewer at once may do."""


@dataclass(eq=False)
class _Flight:
    deadline: asyncio.Timeout
    crowd: int = 1
    """The most requests that were under way at one time during this one."""
    overtaken: int = 0


class Pace:
    """A server such as Ollama answers one request at a time and queues the rest, which must not time out there."""

    def __init__(self, most: int, seconds: float) -> None:
        self.width = float(most)
        self._most = most
        self._seconds = seconds
        self._admitted = 0
        self._flights: set[_Flight] = set()
        self._freed = asyncio.Event()

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        while self._admitted >= int(self.width):
            self._freed.clear()
            await self._freed.wait()
        self._admitted += 1
        try:
            yield
        finally:
            self._admitted -= 1
            self._freed.set()

    @asynccontextmanager
    async def timed(self) -> AsyncIterator[None]:
        """Around one request. Raises `TimeoutError`; the block may too, for a gateway that gave up waiting."""
        clock = asyncio.get_running_loop().time
        started, flight = clock(), _Flight(asyncio.timeout(self._seconds))
        try:
            async with flight.deadline:
                self._flights.add(flight)
                for other in self._flights:
                    other.crowd = max(other.crowd, len(self._flights))
                yield
        except TimeoutError as error:
            if flight.crowd == 1:
                self.width = self._most  # the crowd was not to blame
                raise
            self._narrow(flight.crowd / 4)
            raise Crowded(*error.args) from None
        finally:
            self._flights.discard(flight)
        for other in self._flights:
            # Its own turn may have come only now, but it cannot stand behind more requests than were there.
            other.overtaken += 1
            if other.overtaken < other.crowd and not other.deadline.expired():
                other.deadline.reschedule(clock() + self._seconds)
        if (took := clock() - started) > self._seconds:
            self._narrow(flight.crowd * self._seconds / took / 2)
        else:
            self.width = min(self._most, self.width + 1 / self.width)

    def _narrow(self, width: float) -> None:
        self.width = max(1.0, min(self.width, width))
