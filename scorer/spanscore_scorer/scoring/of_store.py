"""Scores stored traces a batch at a time. The database is never held while a metric or the judge works."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import timedelta
from itertools import compress, takewhile

from spanscore_collector.case import Case
from spanscore_collector.store import Store, StoredCase
from spanscore_collector.store.access.spool import Spool
from spanscore_collector.store.tables import scalar, stream
from spanscore_scorer.distributed.scoring import ClusterScorer
from spanscore_scorer.engine import Earlier, Plan
from spanscore_scorer.result import Score
from spanscore_scorer.results.score_table import Rates, partial_rates, raise_rates, save_scores, scores_of
from spanscore_scorer.results.summary import Batch, crashes_in
from spanscore_scorer.sampling.accumulation import drawn_by_other_unit, is_second_look, release
from spanscore_scorer.sampling.design import EVERY_CASE, Chance, Sample
from spanscore_scorer.sampling.dimensions import check_dimension
from spanscore_scorer.sampling.loading import StoredTraffic, Traffic, load, pages, still_stored
from spanscore_scorer.sampling.population import Drawn, Population
from spanscore_scorer.sampling.tasks import Task, due_tasks, tasks_for
from spanscore_scorer.scoring.driver import Source
from spanscore_scorer.scoring.golden_index import GoldenIndex

LOCAL_BATCH = 10_000
JUDGED_BATCH = 500
"""Smaller, so that scores appear in the store while a long run is still going."""
TURNS_A_CONVERSATION = 10
CLUSTER_BATCHES = 3
"""Under way at once, so that workers stay busy while cases are loaded and scores saved."""


@dataclass
class StoreScoring(Source):
    """Draws from a population, loads and scores what was drawn, and saves each score with its chance."""

    store: Store
    population: Population
    goldens: GoldenIndex | None = None
    traffic: Traffic | None = None
    """By default the store's own traces."""
    cluster: ClusterScorer | None = None
    is_second_look: bool = False
    """The cases turned out to be chosen by their scores, so the new ones count towards no rate."""
    verdicts_kept: int = 0
    """Stored verdicts that were still fresh, and so were not replaced by an error."""

    def count_unsettled(self) -> int:
        with self._traffic.read() as con:
            return int(scalar(con, *self.population.unsettled()))

    async def screen(self) -> None:
        free = [plan for plan in self.engine.plans if not plan.judged]
        async for _ in self._run(tasks_for(self.population, free, EVERY_CASE)):
            pass

    def batches(self, sample: Sample = EVERY_CASE, *, trial: bool = False) -> AsyncIterator[Batch]:
        """Every metric on the sample. Each batch comes once it is saved, fresh stored scores included."""
        tasks = tasks_for(self.population, self.engine.plans, sample)
        return self._run([task._replace(counts=not trial) for task in tasks])

    def due(self, sample: Sample, *, retry: timedelta, limit: int | None) -> AsyncIterator[Batch]:
        """Only what has no fresh score, and of that the oldest `limit` cases."""
        return self._run(due_tasks(self.population, self.engine.plans, sample, retry, limit))

    @property
    def _traffic(self) -> Traffic:
        return self.traffic or StoredTraffic(self.store)

    async def _run(self, tasks: Sequence[Task]) -> AsyncIterator[Batch]:
        started: deque[asyncio.Task[Batch]] = deque()
        with ExitStack() as stack:
            draws = [self._draw(task, stack.enter_context(Spool())) for task in tasks]
            self.on_drawn(sum(count * len(task.plans) for task, _, count in draws))
            try:
                for task, spool, _ in draws:
                    size = JUDGED_BATCH if task.judged else LOCAL_BATCH
                    for page in pages(spool, size // TURNS_A_CONVERSATION if task.population.conversations else size):
                        if self.engine.stopped and task.judged:
                            break
                        started.append(asyncio.create_task(self._score(task, page)))
                        if len(started) >= (CLUSTER_BATCHES if self.cluster else 1):
                            yield await started.popleft()
                while started:
                    yield await started.popleft()
            finally:
                for unfinished in started:
                    unfinished.cancel()

    def _draw(self, task: Task, spool: Spool) -> tuple[Task, Spool, int]:
        count = 0
        with self._traffic.read() as con:
            for name in task.sample.strata:
                check_dimension(con, name)
            if self.engine.dry_run:
                task = task._replace(counts=False)
            elif is_second_look(con, task):
                task, self.is_second_look = task._replace(counts=False), True
            superseded = drawn_by_other_unit(con, task)
            for rows in stream(con.execute(*task.query())):
                spool.extend([rows])
                count += len(rows)
        if superseded:
            with self.store.write() as con:
                release(con, task, superseded)
        return task, spool, count

    async def _score(self, task: Task, page: Sequence[Drawn]) -> Batch:
        batch = load(self._traffic, page, conversations=task.population.conversations)
        if self.goldens:
            batch = [StoredCase(self.goldens.apply(stored.case), stored.digest) for stored in batch]
        cases = [stored.case for stored in batch]
        with self.store.read(drain=False) as con:
            earlier = {(score.case_id, score.metric_key): score for score in scores_of(con, cases)}
            rates = partial_rates(con, cases) if earlier else {}
        scorer = self._score_all if task.retry is None else self._score_missing
        scores = await scorer(batch, task.plans, earlier)
        chances = {one.case_id: Chance(one.rate, one.upstream, one.by_session) for one in page}
        if not self.engine.dry_run:
            kept = Batch(scores, chances if task.counts else {})
            if self.engine.stopped and task.judged:
                kept = _until_stopped(kept)
            new = [one for one in kept.scores if _should_replace(earlier.get((one.case_id, one.metric_key)), one)]
            raised = _drawn_at_a_higher_rate(earlier, rates, kept.chances, task.plans)
            self._save(cases, new, raised, kept.chances)
        return Batch(scores, chances, crashes_in(cases), task.population.conversations)

    def _save(self, cases: list[Case], new: list[Score], raised: list[Score], chances: Mapping[str, Chance]) -> None:
        if not new and not raised:
            return
        with self.store.write() as con:
            wanted = new if self.traffic else still_stored(con, cases, new)
            self.verdicts_kept += save_scores(con, cases, wanted, chances=chances)
            if raised:
                raise_rates(con, raised, chances)

    async def _score_all(self, batch: Sequence[StoredCase], plans: Sequence[Plan], earlier: Earlier) -> list[Score]:
        cases, digests = [stored.case for stored in batch], [stored.digest for stored in batch]
        return await (self.cluster or self.engine).score(cases, plans=plans, digests=digests, earlier=earlier)

    async def _score_missing(self, batch: Sequence[StoredCase], plans: Sequence[Plan], earlier: Earlier) -> list[Score]:
        """Unlike the engine, this leaves alone even the scores of a metric that is not reusable."""

        def is_missing(stored: StoredCase, plan: Plan) -> bool:
            old = earlier.get((stored.case.id, plan.key))
            return old is None or old.case_digest != stored.digest or (plan.judged and old.status == "error")

        alike: dict[tuple[bool, ...], list[StoredCase]] = {}
        for stored in batch:
            alike.setdefault(tuple(is_missing(stored, plan) for plan in plans), []).append(stored)
        scores = []
        for missing, members in alike.items():
            scores += await self._score_all(members, list(compress(plans, missing)), {})
        return scores


def _drawn_at_a_higher_rate(
    earlier: Earlier, rates: Rates, chances: Mapping[str, Chance], plans: Sequence[Plan]
) -> list[Score]:
    """The stored scores of these metrics that this sample was likelier to make than the one that made them."""
    keys = {plan.key for plan in plans}
    return [
        score
        for score in (earlier.values() if rates else ())
        if score.metric_key in keys
        and score.case_id in chances
        and rates.get((score.case_id, score.metric, score.method), 1) < chances[score.case_id].rate
    ]


def _until_stopped(batch: Batch) -> Batch:
    """A bad key or a spend cap says nothing about the cases, so those errors are not kept.

    The sample ends where the judge stopped: stored scores beyond that are no fair share of the cases around them.
    """
    scores, chances = batch.scores, batch.chances
    unanswered = {score.case_id for score in scores if score.status == "error" and score.method == "judge"}
    kept = [score for score in scores if score.status != "error" or score.method != "judge"]
    return Batch(kept, dict(takewhile(lambda item: item[0] not in unanswered, chances.items())))


def _should_replace(old: Score | None, new: Score) -> bool:
    """Scoring without the goldens does not wipe out what scoring with them found."""
    if old is None or old.case_digest != new.case_digest:
        return True
    lacks_golden = new.status == "not_applicable" and old.expected_digest and not new.expected_digest
    return old is not new and not lacks_golden
