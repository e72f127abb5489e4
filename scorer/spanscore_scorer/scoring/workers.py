"""Processes that each take whole pages through `PageScoring`, so that metrics in pure Python use several cores.

Up to three of them score the built-in metrics on 15,000 or more stored cases, unless a metric runs a model, which has
up to four threads that share one copy of it.
"""

import asyncio
import gc
import pickle
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue
from typing import Any

from msgspec import Struct, json, structs

from spanscore.errors import SpanscoreError
from spanscore_collector.children import Child, join_parent, usable_cores
from spanscore_collector.store import Store
from spanscore_scorer.engine import Engine
from spanscore_scorer.result import Score
from spanscore_scorer.results.summary import Batch
from spanscore_scorer.sampling.population import Drawn
from spanscore_scorer.scoring.pages import PageScoring

MOST_WORKERS = 3
"""A page holds the database for over a third of its time, so more would only wait."""
FEWEST_CASES = 15_000
"""Fewer are scored sooner than the workers start."""


class _SentScore(Score, frozen=True, array_like=True):
    """Without its field names, which are half of its bytes."""


class _Reply(Struct):
    batch: Batch | None = None
    """Without its scores."""
    scores: list[_SentScore] = []
    matched_goldens: set[int] = set()
    refusal: str | None = None


def workers_for(scoring: PageScoring, cases: int) -> int:
    """The user's own metrics stay in the user's process, on whose state they may rely."""
    task = scoring.task
    is_portable = all(plan.reusable and not plan.judged and not plan.slow for plan in task.plans)
    is_plain = task.retry is None and not (scoring.traffic or scoring.cluster or scoring.engine.dry_run)
    return min(usable_cores(), MOST_WORKERS) if is_portable and is_plain and cases >= FEWEST_CASES else 1


class Workers:
    def __init__(self, scoring: PageScoring, count: int) -> None:
        self._scoring = scoring
        self._children = [Child(__name__, str(scoring.store.path)) for _ in range(count)]
        self._free: SimpleQueue[Child] = SimpleQueue()
        self._waiters = ThreadPoolExecutor(count)

    def __enter__(self) -> "Workers":
        scoring = self._scoring
        job = pickle.dumps((scoring.store.timeout, scoring.task, scoring.goldens))
        for child in self._children:
            child.send(job)
            self._free.put(child)
        return self

    def __exit__(self, *exception: object) -> None:
        for child in self._children:
            child.process.kill()  # a page is saved whole or not at all
        self._waiters.shutdown(cancel_futures=True)
        for child in self._children:
            child.reap()

    async def whole(self, page: Sequence[Drawn]) -> Batch:
        encoded = await asyncio.wrap_future(self._waiters.submit(self._ask, json.encode(page)))
        if encoded is None:
            raise SpanscoreError("a scoring process ended; what was saved is kept, so run the command again")
        reply = json.decode(encoded, type=_Reply)
        if reply.batch is None:
            raise SpanscoreError(reply.refusal)
        if self._scoring.goldens:
            self._scoring.goldens.matched |= reply.matched_goldens
        self._scoring.engine.on_progress(len(reply.scores))
        return reply.batch._replace(scores=list(reply.scores))

    def _ask(self, page: bytes) -> bytes | None:
        child = self._free.get()
        try:
            child.send(page)
            return next(child.messages(), None)
        finally:
            self._free.put(child)


async def main() -> None:
    messages: SimpleQueue[Any] = SimpleQueue()
    path, parent = join_parent(str, messages.put)
    gc.set_threshold(100_000)  # a page is a great many small objects with no cycles
    timeout, task, goldens = pickle.loads(messages.get())
    scoring = PageScoring(Engine(task.plans, None), Store(path, timeout=timeout), task, goldens)
    while True:
        try:
            batch = await scoring.whole(json.decode(messages.get(), type=list[Drawn]))
            scores: list[Any] = list(map(structs.astuple, batch.scores))
            reply = _Reply(batch._replace(scores=[]), scores, goldens.matched if goldens else set())
        except (SpanscoreError, OSError) as error:
            reply = _Reply(refusal=str(error))
        parent.send(json.encode(reply))


if __name__ == "__main__":
    asyncio.run(main())
