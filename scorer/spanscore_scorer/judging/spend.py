"""Counts what a judge uses, and keeps it under the cap.

Each reply is given a token limit, and the most that a call can cost is set aside before it starts. The price is the one
in [prices], else that of the provider at the address, else, behind a gateway, that of the model's maker. Cache reads
and writes count, as does a higher cost that the reply states, and a request that timed out counts in full. Where
thinking is billed beyond the limit, calls already under way can pass the cap; later ones allow for it.
"""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass

from spanscore_scorer.judging.faults import JudgeStopped

Price = Callable[[int, int], float | None]
"""The most that so many input and output tokens can cost, in US dollars; None if the model has no known price."""

FEWEST_REPLY_TOKENS = 256


@dataclass
class Spend:
    calls: int = 0
    cached: int = 0
    """Questions that the verdict cache answered. They add no tokens and no cost."""
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = 0.0
    """In US dollars; None once a call was made to a model with no known price."""

    def add(self, input_tokens: int, output_tokens: int, cost: float | None) -> None:
        self.calls += 1
        self.input_tokens += input_tokens
        self.output_tokens += output_tokens
        self.cost = None if cost is None or self.cost is None else self.cost + cost


class SpendCap:
    """Before a call starts, the most that it can cost is set aside. So calls in flight cannot overrun together."""

    def __init__(self, limit: float, price: Price, spend: Spend) -> None:
        self._limit = limit
        self._price = price
        self._spend = spend
        self._held: list[float] = []
        self._unconfirmed = 0.0
        self._released = asyncio.Event()
        self._longest_overrun = 0

    @asynccontextmanager
    async def hold(self, input_tokens: int, output_tokens: int) -> AsyncIterator[int]:
        """Yields the limit to put on the reply: `output_tokens`, or fewer when the cap is nearly reached."""
        while (worst := self._worst(input_tokens, output_tokens)) > self._left:
            if self._held:
                self._released.clear()
                await self._released.wait()
            elif output_tokens > FEWEST_REPLY_TOKENS:
                output_tokens //= 2
            else:
                raise JudgeStopped(
                    f"the spend cap of ${self._limit:g} is reached: ${self._spend.cost:.4f} is spent, "
                    "and the next call could cost more than is left; raise the cap to go on"
                )
        self._held.append(worst)
        try:
            yield output_tokens
        finally:
            self._held.remove(worst)
            self._released.set()

    def write_off(self, input_tokens: int, output_tokens: int) -> None:
        """For a request that timed out, which the provider may bill although no reply says how much."""
        self._unconfirmed += self._worst(input_tokens, output_tokens)

    def note_overrun(self, output_tokens: int) -> None:
        """A reply passed its limit, as where thinking does not count towards it. Later ones may be longer still."""
        self._longest_overrun = max(self._longest_overrun, output_tokens)

    def _worst(self, input_tokens: int, output_tokens: int) -> float:
        return self._price(input_tokens, max(output_tokens, 2 * self._longest_overrun)) or 0.0

    @property
    def _left(self) -> float:
        return self._limit - (self._spend.cost or 0.0) - self._unconfirmed - sum(self._held)
