"""Scores attempts and makes a run of them."""

import secrets
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from msgspec import structs

from spanscore_scorer.engine import Engine
from spanscore_scorer.metrics.tools.tool_calls import CALLS_NOT_RECORDED
from spanscore_scorer.result import Score
from spanscore_scorer.results.run_record import Attempt, MetricRecord
from spanscore_scorer.results.summary import by_case
from spanscore_scorer.runs.run import Run


def new_run_id(started_at: datetime) -> str:
    return f"{started_at:%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"


async def score_attempts(engine: Engine, attempts: Sequence[Attempt], *, requested: bool = True, **about: Any) -> Run:
    """`about` holds the fields of the run that the engine does not know. A broken attempt costs no judge call."""
    scores = await engine.score([attempt.case for attempt in attempts if not (attempt.app_error or attempt.fault)])
    for attempt in attempts:
        if problem := attempt.app_error or attempt.fault:
            scores += engine.refuse(attempt.case, f"not scored: {problem}")
    if not requested:
        toolless = {attempt.case.id for attempt in attempts if _is_row_without_tools(attempt)}
        scores = [_excused(score) if score.case_id in toolless else score for score in scores]
    own = by_case(scores)
    return Run(
        **about,
        finished_at=datetime.now(UTC),
        judge=engine.client.judge.model if engine.client else None,
        metrics={
            plan.metric.name: MetricRecord(plan.method, plan.key, plan.settings, requested) for plan in engine.plans
        },
        planned=len(attempts),
        attempts=tuple(structs.replace(attempt, scores=tuple(own[attempt.case.id])) for attempt in attempts),
    )


def _is_row_without_tools(attempt: Attempt) -> bool:
    expected = attempt.case.expected
    return not attempt.trace_ids and expected.tools is None and not expected.forbidden_tools


def _excused(score: Score) -> Score:
    """A ready-made case that says nothing of tools owes no calls to a metric that nobody named."""
    return structs.replace(score, evidence_missing=False) if score.reason == CALLS_NOT_RECORDED.reason else score
