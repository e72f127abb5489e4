"""Runs the engine's free metrics on a cluster's workers."""

import asyncio
from collections.abc import Sequence
from itertools import chain
from math import ceil
from typing import TYPE_CHECKING

from spanscore.errors import SpanscoreError
from spanscore_collector.case import Case
from spanscore_scorer.calling.blocking import run_blocking
from spanscore_scorer.engine import Earlier, Engine, Plan
from spanscore_scorer.result import Score

if TYPE_CHECKING:
    from spanscore_scorer.distributed.cluster import Cluster

FEWEST_CASES_A_TASK = 20
MOST_CASES_A_TASK = 500


class ClusterScorer:
    """Scores as `Engine.score` does.

    The judge is still asked from this process alone. So its concurrency, spend cap and cache hold however many workers
    there are, its key stays here, and a worker's death cannot make it be paid twice.
    """

    def __init__(self, engine: Engine, cluster: "Cluster") -> None:
        self._engine = engine
        self._cluster = cluster
        cluster.send_source_of(getattr(plan.metric, "function", plan.metric) for plan in engine.plans)

    async def score(
        self,
        cases: Sequence[Case],
        *,
        plans: Sequence[Plan] | None = None,
        digests: Sequence[str] | None = None,
        earlier: Earlier | None = None,
    ) -> list[Score]:
        plans, earlier = self._engine.plans if plans is None else plans, earlier or {}
        free, judged = [plan for plan in plans if not plan.judged], [plan for plan in plans if plan.judged]
        size = min(MOST_CASES_A_TASK, max(FEWEST_CASES_A_TASK, ceil(len(cases) / self._cluster.workers)))
        parts = [slice(start, start + size) for start in range(0, len(cases), size) if free]
        work = [self._on_worker(cases[part], free, digests and digests[part], earlier) for part in parts]
        if judged:
            work.append(self._engine.score(cases, plans=judged, digests=digests, earlier=earlier))
        found = {(score.case_id, score.metric_key): score for score in chain(*await asyncio.gather(*work))}
        return [found[case.id, plan.key] for case in cases for plan in plans]

    async def _on_worker(
        self, cases: Sequence[Case], plans: Sequence[Plan], digests: Sequence[str] | None, earlier: Earlier
    ) -> list[Score]:
        keys = [(case.id, plan.key) for case in cases for plan in plans]
        known = {key: earlier[key] for key in keys if key in earlier}
        made = await self._cluster.run(_new_scores, cases, plans, digests, known)
        self._engine.on_progress(len(keys))
        return [score or known[key] for key, score in zip(keys, made, strict=True)]


def _new_scores(
    cases: Sequence[Case], plans: Sequence[Plan], digests: Sequence[str] | None, earlier: Earlier
) -> list[Score | None]:
    """Runs on a worker. None stands for an earlier score that is still fresh."""
    if other := [plan.metric.name for plan in plans if plan.metric.version != plan.settings["version"]]:
        raise SpanscoreError(f"this worker has another version of {other[0]}; install one spanscore on every node")
    scores = run_blocking(Engine(plans, None, threads=1).score(cases, digests=digests, earlier=earlier))
    return [None if score is earlier.get((score.case_id, score.metric_key)) else score for score in scores]
