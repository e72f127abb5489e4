"""Applies a check of one turn to a whole conversation."""

from collections.abc import Callable
from statistics import fmean

from msgspec import structs

from spanscore_collector.case import Case
from spanscore_scorer.metrics.reasons import counted
from spanscore_scorer.result import Result, scored


def each_turn(case: Case, check: Callable[[Case], Result]) -> Result:
    """The first turn that fails decides, else the first that lacks evidence. The score is the mean over turns."""
    if not case.turns:
        return check(case)
    results = list(enumerate(map(check, case.turns), 1))
    scores = [result.score for _, result in results if result.score is not None]
    for turn, result in results:
        if result.passed is False:
            return structs.replace(result, score=fmean(scores), turn=turn, reason=f"Turn {turn}: {result.reason}")
    for turn, result in results:
        if result.evidence_missing:
            return structs.replace(result, reason=f"Turn {turn}: {result.reason}")
    if not scores:
        return results[0][1]
    return scored(
        fmean(scores),
        passed=True,
        reason=f"Passed in the {counted(len(scores), 'turn')} checked.",
        span_ids=[span_id for _, result in results for span_id in result.span_ids],
    )
