"""Applies a check of one turn to a whole conversation.

Among the judged metrics, answer_relevancy, contextual_relevancy and contextual_precision take the worst turn's score,
and answer_correctness reads the last answer. A turn that crashed with no reply fails answer_relevancy and
turn_relevancy, and error_recovery if a call failed in it.
"""

from collections.abc import Callable
from statistics import fmean

from msgspec import structs

from spanscore_collector.case import Case
from spanscore_scorer.result import Result, scored
from spanscore_scorer.wording import counted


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


def whole_and_turns(case: Case, check: Callable[[Case], Result]) -> Result:
    """For checks against a golden: a conversation may have expectations of its own, and so may each turn."""
    whole = check(case)
    if not case.turns:
        return whole
    if whole.passed is False:
        return structs.replace(whole, turn=whole.turn or len(case.turns))
    by_turn = each_turn(case, check)
    if by_turn.passed is False or by_turn.evidence_missing:
        return by_turn
    return whole if whole.passed or whole.evidence_missing else by_turn
