"""Keeps a store scored as traffic arrives: quick metrics on every case, the others on a sample, nothing twice."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta

from spanscore_collector.store import Selection, Store
from spanscore_collector.store.store import EVERYTHING
from spanscore_scorer.engine import Engine, Plan
from spanscore_scorer.result import Score
from spanscore_scorer.sampling.design import EVERY_CASE, Sample
from spanscore_scorer.sampling.population import Population
from spanscore_scorer.sampling.tasks import due_tasks, tasks_for
from spanscore_scorer.scoring.of_store import StoreScoring


@dataclass(frozen=True)
class Due:
    """The settled traces and idle conversations that lack a fresh score. Finding them takes the longer the more traces
    are selected, so give a large store a selection with `since`."""

    store: Store
    sample: Sample = EVERY_CASE
    selection: Selection = EVERYTHING
    idle: timedelta = timedelta(minutes=10)
    """How long nothing must have arrived for a conversation."""
    retry: timedelta = timedelta(minutes=15)
    """How long a judge's error, or a provisional score, stands before it is tried again."""

    def exists(self, plans: Sequence[Plan]) -> bool:
        """Loads no case, writes nothing and needs no judge."""
        tasks = due_tasks(self._population, plans, self.sample, self.retry, 1)
        with self.store.read() as con:
            return any(con.execute(*task.query()).fetchall() for task in tasks)

    def backlog(self, plans: Sequence[Plan], rates: Sequence[float]) -> dict[float, int]:
        """How many cases would be due for these metrics, were they sampled at each of these rates."""
        tasks = tasks_for(self._population, plans, EVERY_CASE)
        with self.store.read() as con:
            rows = [con.execute(*one.population.backlog(rates, one.plans, self.retry)).fetchall()[0] for one in tasks]
        return dict(zip(rates, map(sum, zip(*rows, strict=True)), strict=True))

    async def score(self, engine: Engine, *, limit: int | None = None) -> AsyncIterator[list[Score]]:
        """Yields the new scores once they are saved. `limit` takes only the oldest so many cases of each kind."""
        scoring = StoreScoring(engine, self.store, self._population)
        async for batch in scoring.due(self.sample, retry=self.retry, limit=limit):
            yield batch.scores

    @property
    def _population(self) -> Population:
        return Population(replace(self.selection, settled_only=True), idle=self.idle)
