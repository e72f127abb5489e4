"""Loads, scores and saves one page of drawn cases. The database is never held while a metric or the judge works."""

from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress, takewhile

from spanscore_collector.case import Case
from spanscore_collector.store import Store, StoredCase
from spanscore_scorer.distributed.scoring import ClusterScorer
from spanscore_scorer.engine import Earlier, Engine, Plan
from spanscore_scorer.result import Score
from spanscore_scorer.results.score_table import Rates, partial_rates, raise_rates, save_scores, scores_of
from spanscore_scorer.results.summary import Batch, crashes_in
from spanscore_scorer.sampling.design import Chance
from spanscore_scorer.sampling.loading import StoredTraffic, Traffic, load, still_stored
from spanscore_scorer.sampling.population import Drawn
from spanscore_scorer.sampling.tasks import Task
from spanscore_scorer.scoring.golden_index import GoldenIndex
from spanscore_scorer.scoring.pacing import in_timely_batches


@dataclass(frozen=True)
class PageScoring:
    engine: Engine
    store: Store
    task: Task
    goldens: GoldenIndex | None = None
    traffic: Traffic | None = None
    cluster: ClusterScorer | None = None

    async def whole(self, page: Sequence[Drawn]) -> Batch:
        loaded, earlier, rates = self._load(page)
        return self._finish(loaded, await self._score(loaded, earlier), _chances(page), earlier, rates)

    async def in_parts(self, page: Sequence[Drawn]) -> AsyncIterator[Batch]:
        """For slow metrics."""
        loaded, earlier, rates = self._load(page)
        chances = _chances(page)
        async for part, scores in in_timely_batches(loaded, partial(self._score, earlier=earlier)):
            own = {stored.case.id: chances[stored.case.id] for stored in part}
            yield self._finish(part, scores, own, earlier, rates)

    def _load(self, page: Sequence[Drawn]) -> tuple[list[StoredCase], Earlier, Rates]:
        loaded = load(self.traffic or StoredTraffic(self.store), page, conversations=self.task.population.conversations)
        if self.goldens:
            loaded = [StoredCase(self.goldens.apply(stored.case), stored.digest) for stored in loaded]
        cases = [stored.case for stored in loaded]
        with self.store.read(drain=False) as con:
            earlier = {(score.case_id, score.metric_key): score for score in scores_of(con, cases)}
            return loaded, earlier, partial_rates(con, cases) if earlier else {}

    async def _score(self, loaded: Sequence[StoredCase], earlier: Earlier) -> list[Score]:
        """Of what is due, even the scores of a metric that is not reusable are left alone."""
        plans = self.task.plans
        if self.task.retry is None:
            return await self._score_all(loaded, plans, earlier)

        def is_missing(stored: StoredCase, plan: Plan) -> bool:
            old = earlier.get((stored.case.id, plan.key))
            return old is None or old.case_digest != stored.digest or (plan.judged and old.status == "error")

        alike: dict[tuple[bool, ...], list[StoredCase]] = {}
        for stored in loaded:
            alike.setdefault(tuple(is_missing(stored, plan) for plan in plans), []).append(stored)
        scores = []
        for missing, members in alike.items():
            scores += await self._score_all(members, list(compress(plans, missing)), {})
        return scores

    async def _score_all(self, loaded: Sequence[StoredCase], plans: Sequence[Plan], earlier: Earlier) -> list[Score]:
        cases, digests = [stored.case for stored in loaded], [stored.digest for stored in loaded]
        return await (self.cluster or self.engine).score(cases, plans=plans, digests=digests, earlier=earlier)

    def _finish(
        self,
        loaded: Sequence[StoredCase],
        scores: list[Score],
        chances: Mapping[str, Chance],
        earlier: Earlier,
        rates: Rates,
    ) -> Batch:
        cases, task, withheld = [stored.case for stored in loaded], self.task, 0
        if not self.engine.dry_run:
            kept = Batch(scores, chances if task.counts else {})
            if self.engine.stopped and task.judged:
                kept = _until_stopped(kept)
            new = [one for one in kept.scores if _should_replace(earlier.get((one.case_id, one.metric_key)), one)]
            raised = _drawn_at_a_higher_rate(earlier, rates, kept.chances, task.plans)
            withheld = self._save(cases, new, raised, kept.chances) if new or raised else 0
        return Batch(scores, chances, crashes_in(cases), task.population.conversations, withheld)

    def _save(self, cases: list[Case], new: list[Score], raised: list[Score], chances: Mapping[str, Chance]) -> int:
        with self.store.write() as con:
            withheld = save_scores(con, cases, new if self.traffic else still_stored(con, cases, new), chances=chances)
            if raised:
                raise_rates(con, raised, chances)
        return withheld


def _chances(page: Sequence[Drawn]) -> dict[str, Chance]:
    return {one.case_id: Chance(one.rate, one.upstream, one.by_session) for one in page}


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
