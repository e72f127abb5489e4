"""Hands on slow scores every few seconds, so that they are saved and shown long before the last one is made."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable, Sequence
from typing import Any, TypeVar

from spanscore_scorer.result import Score

T = TypeVar("T")

BATCH_SECONDS = 5.0
_SLICE = 4
_SLICES_AHEAD = 16
"""Enough to keep every thread busy while a batch is saved."""


async def overlapped(jobs: Iterable[Coroutine[Any, Any, T]], at_once: int) -> AsyncIterator[T]:
    """Their results in order."""
    started: deque[asyncio.Task[T]] = deque()
    try:
        for job in jobs:
            started.append(asyncio.create_task(job))
            if len(started) >= at_once:
                yield await started.popleft()
        while started:
            yield await started.popleft()
    finally:
        for unfinished in started:
            unfinished.cancel()


async def in_timely_batches(
    cases: Sequence[T], score: Callable[[Sequence[T]], Coroutine[Any, Any, list[Score]]]
) -> AsyncIterator[tuple[Sequence[T], list[Score]]]:
    """The cases, in order, with their scores."""
    slices = (score(cases[start : start + _SLICE]) for start in range(0, len(cases), _SLICE))
    scores: list[Score] = []
    first, end, since = 0, 0, time.monotonic()
    async for made in overlapped(slices, _SLICES_AHEAD):
        scores += made
        end += _SLICE
        if end >= len(cases) or time.monotonic() - since >= BATCH_SECONDS:
            yield cases[first:end], scores
            scores, first, since = [], end, time.monotonic()
