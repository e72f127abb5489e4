"""Scores stored traces: draws them, sets aside those whose scores are fresh, and takes the rest a page at a time."""

from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import timedelta
from itertools import takewhile
from typing import NamedTuple

from spanscore_collector.store import Store
from spanscore_collector.store.access.spool import Spool
from spanscore_collector.store.tables import Row, scalar, stream
from spanscore_scorer.distributed.scoring import ClusterScorer
from spanscore_scorer.results.summary import Batch, Unlisted
from spanscore_scorer.sampling.accumulation import drawn_by_other_unit, is_second_look, release
from spanscore_scorer.sampling.design import EVERY_CASE, Sample
from spanscore_scorer.sampling.dimensions import check_dimension
from spanscore_scorer.sampling.loading import StoredTraffic, Traffic, pages
from spanscore_scorer.sampling.population import Population
from spanscore_scorer.sampling.tasks import Task, due_tasks, tasks_for
from spanscore_scorer.scoring.driver import Source
from spanscore_scorer.scoring.fresh import Listing, set_aside_fresh
from spanscore_scorer.scoring.golden_index import GoldenIndex
from spanscore_scorer.scoring.pacing import overlapped
from spanscore_scorer.scoring.pages import PageScoring
from spanscore_scorer.scoring.workers import Workers, workers_for

LOCAL_BATCH = 10_000
JUDGED_BATCH = 500
"""Smaller, so that scores appear in the store while a long run is still going."""
TURNS_A_CONVERSATION = 10
CLUSTER_BATCHES = 3
"""Under way at once, so that workers stay busy while cases are loaded and scores saved."""


class _Draw(NamedTuple):
    task: Task
    rows: Iterable[Row]
    cases: int
    unlisted: Unlisted | None


@dataclass
class StoreScoring(Source):
    """Draws from a population, loads and scores what was drawn, and saves each score with its chance."""

    store: Store
    population: Population
    goldens: GoldenIndex | None = None
    traffic: Traffic | None = None
    """By default the store's own traces."""
    cluster: ClusterScorer | None = None
    listing: Listing = "all"
    is_second_look: bool = False
    """The cases turned out to be chosen by their scores, so the new ones count towards no rate."""

    def count_unsettled(self) -> int:
        with self._traffic.read() as con:
            return int(scalar(con, *self.population.unsettled()))

    async def screen(self) -> None:
        free = [plan for plan in self.engine.plans if not plan.judged]
        async for _ in self._run(tasks_for(self.population, free, EVERY_CASE), "new"):
            pass

    def batches(self, sample: Sample = EVERY_CASE, *, trial: bool = False) -> AsyncIterator[Batch]:
        """Every metric on the sample. Each batch comes once it is saved, fresh stored scores included."""
        tasks = tasks_for(self.population, self.engine.plans, sample)
        return self._run([task._replace(counts=not trial) for task in tasks], "all" if trial else self.listing)

    def due(self, sample: Sample, *, retry: timedelta, limit: int | None) -> AsyncIterator[Batch]:
        """Only what has no fresh score, and of that the oldest `limit` cases."""
        return self._run(due_tasks(self.population, self.engine.plans, sample, retry, limit), "all")

    @property
    def _traffic(self) -> Traffic:
        return self.traffic or StoredTraffic(self.store)

    async def _run(self, tasks: Sequence[Task], listing: Listing) -> AsyncIterator[Batch]:
        with ExitStack() as stack:
            draws = [self._draw(task, stack.enter_context(Spool()), listing) for task in tasks]
            self.on_drawn(sum(draw.cases * len(draw.task.plans) for draw in draws))
            for draw in draws:
                if draw.unlisted:
                    yield Batch([], conversations=draw.task.population.conversations, unlisted=draw.unlisted)
                async for batch in self._score(draw):
                    yield batch

    def _draw(self, task: Task, spool: Spool, listing: Listing) -> _Draw:
        count = 0
        with self._traffic.read() as con:
            for name in task.sample.strata:
                check_dimension(con, name)
            if self.engine.dry_run:
                task = task._replace(counts=False)
            elif is_second_look(con, task):
                task, self.is_second_look = task._replace(counts=False), True
            superseded = drawn_by_other_unit(con, task)
            rest, unlisted = set_aside_fresh(con, task, self.goldens, "all" if superseded else listing)
            for rows in stream(con.execute(*rest)):
                spool.extend([rows])
                count += len(rows)
        if superseded:
            with self.store.write() as con:
                release(con, task, superseded)
        return _Draw(task, spool, count, unlisted)

    async def _score(self, draw: _Draw) -> AsyncIterator[Batch]:
        task = draw.task
        scoring = PageScoring(self.engine, self.store, task, self.goldens, self.traffic, self.cluster)
        size = JUDGED_BATCH if task.judged or (task.slow and self.cluster) else LOCAL_BATCH
        size //= TURNS_A_CONVERSATION if task.population.conversations else 1
        if (count := workers_for(scoring, draw.cases)) > 1:
            with Workers(scoring, count) as workers:
                async for batch in overlapped(map(workers.whole, pages(draw.rows, size)), count + 1):
                    yield batch
        elif task.slow and not (task.judged or self.cluster):
            for page in pages(draw.rows, size):
                async for batch in scoring.in_parts(page):
                    yield batch
        else:
            wanted = takewhile(lambda _: not (self.engine.stopped and task.judged), pages(draw.rows, size))
            async for batch in overlapped(map(scoring.whole, wanted), CLUSTER_BATCHES if self.cluster else 1):
                yield batch
