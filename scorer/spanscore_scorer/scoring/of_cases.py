"""Scores cases that are in memory, as those of a file or of a run are, or a sample of them."""

from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass, field

from spanscore_collector.case import Case
from spanscore_scorer.distributed.scoring import ClusterScorer
from spanscore_scorer.result import Score
from spanscore_scorer.results.summary import Batch, crashes_in
from spanscore_scorer.sampling.design import EVERY_CASE, Sample
from spanscore_scorer.sampling.draw import draw_cases
from spanscore_scorer.scoring.driver import Source
from spanscore_scorer.scoring.of_store import JUDGED_BATCH, LOCAL_BATCH
from spanscore_scorer.scoring.pacing import in_timely_batches


@dataclass
class CaseScoring(Source):
    """Nothing is saved."""

    cases: Sequence[Case]
    cluster: ClusterScorer | None = None
    broken: Mapping[str, str] = field(default_factory=dict)
    """By case id, why it is worth no judge call. The free metrics still see it if it was the application that broke."""
    _failed: set[str] = field(default_factory=set)
    _earlier: dict[tuple[str, str], Score] = field(default_factory=dict)

    async def screen(self) -> None:
        free = [plan for plan in self.engine.plans if not plan.judged]
        self.on_drawn(len(self.cases) * len(free))
        scores = await (self.cluster or self.engine).score(self.cases, plans=free)
        self._failed = {score.case_id for score in scores if score.passed is False}
        self._keep(scores)

    async def batches(self, sample: Sample = EVERY_CASE, *, trial: bool = False) -> AsyncIterator[Batch]:
        """Once the judge has stopped, what it was not asked is an error, so that no case goes missing."""
        chances = {} if sample.takes_all else draw_cases(self.cases, sample, self._failed)
        cases = self.cases if sample.takes_all else [case for case in self.cases if case.id in chances]
        self.on_drawn(len(cases) * len(self.engine.plans))
        size = JUDGED_BATCH if self.engine.client else LOCAL_BATCH
        for start in range(0, len(cases), size):
            page = cases[start : start + size]
            async for part, scores in self._parts(page):
                if trial:
                    self._keep(scores)
                yield Batch(scores, chances, crashes_in(part))

    async def _parts(self, page: Sequence[Case]) -> AsyncIterator[tuple[Sequence[Case], list[Score]]]:
        if any(plan.slow for plan in self.engine.plans) and not (self.engine.client or self.cluster):
            async for part in in_timely_batches(page, self._score):
                yield part
        else:
            yield page, await self._score(page)

    async def _score(self, cases: Sequence[Case]) -> list[Score]:
        sound = [case for case in cases if case.id not in self.broken]
        scores = await (self.cluster or self.engine).score(sound, earlier=self._earlier)
        for case in cases:
            if problem := self.broken.get(case.id):
                measured = [plan for plan in self.engine.plans if case.error and not plan.judged]
                refused = [plan for plan in self.engine.plans if plan.judged or not case.error]
                scores += await self.engine.score([case], plans=measured)
                scores += self.engine.refuse(case, f"not scored: {problem}", refused)
        return scores

    def _keep(self, scores: list[Score]) -> None:
        self._earlier.update({(score.case_id, score.metric_key): score for score in scores})
