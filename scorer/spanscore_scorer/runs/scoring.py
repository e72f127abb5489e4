"""Scores attempts and makes a run of them."""

import secrets
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from msgspec import structs

from spanscore_scorer.engine import Engine
from spanscore_scorer.results.outcomes import by_case
from spanscore_scorer.results.run_record import Attempt, MetricRecord
from spanscore_scorer.runs.run import Run
from spanscore_scorer.scoring.driver import Driver, Progress, no_progress
from spanscore_scorer.scoring.of_cases import CaseScoring


def new_run_id(started_at: datetime) -> str:
    return f"{started_at:%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"


async def score_attempts(
    engine: Engine, attempts: Sequence[Attempt], progress: Progress = no_progress, **about: Any
) -> Run:
    """`about` holds the fields of the run that the engine does not know."""
    broken = {attempt.case.id: problem for attempt in attempts if (problem := attempt.app_error or attempt.fault)}
    driver = Driver(CaseScoring(engine, [attempt.case for attempt in attempts], broken=broken), progress)
    own = by_case([score async for batch in driver.batches() for score in batch.scores])
    return Run(
        **about,
        finished_at=datetime.now(UTC),
        judge=engine.client.judge.model if engine.client else None,
        metrics={
            plan.metric.name: MetricRecord(plan.method, plan.key, plan.settings, plan.requested)
            for plan in engine.plans
        },
        planned=len(attempts),
        attempts=tuple(structs.replace(attempt, scores=tuple(own[attempt.case.id])) for attempt in attempts),
    )
