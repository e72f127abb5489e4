"""A gate gives no benefit of the doubt: it counts against a run what a pass rate leaves out."""

from collections import Counter

from spanscore_scorer.results.outcomes import Standing
from spanscore_scorer.results.run_record import Attempt, RunRecord

NOT_IN_ITS_TEST = {"unused": True}
"""The details of the score that stands in for a metric which only other tests of a session use."""


def strict_standing(attempt: Attempt, metric: str | None) -> Standing:
    """A crash fails even a metric that found nothing to check in what was left of the case."""
    if not attempt.app_error:
        return attempt.standing(metric)
    is_unused = any(score.metric == metric and score.details == NOT_IN_ITS_TEST for score in attempt.scores)
    return "not_applicable" if is_unused else "crashed"


def strict_count(run: RunRecord, metric: str | None) -> tuple[int, int]:
    """The attempts that passed, and all that should have."""
    counts = Counter(strict_standing(attempt, metric) for attempt in run.attempts)
    return counts["passed"], counts.total() - (counts["not_applicable"] if metric else 0)
