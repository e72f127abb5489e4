"""Checks that a run shows what it was meant to show. Whatever its pass rate, one that does not fails the gate."""

from collections.abc import Iterator, Sequence

from spanscore_scorer.gating.verdict import Check
from spanscore_scorer.results.outcomes import UNSCORED
from spanscore_scorer.results.rates import Rate
from spanscore_scorer.results.run_record import Attempt, RunRecord
from spanscore_scorer.wording import counted

RARELY_APPLICABLE = ("error_recovery",)
"""These apply only after something went wrong, so a run in which they never apply is a healthy one."""
ONLY_LOOPS = (
    "of the default metrics only loop_detection applied, which any answer passes; "
    "give the goldens expected_tools, or name the metrics."
)


def soundness_checks(run: RunRecord, rates: Sequence[Rate], max_unscored: float) -> Iterator[Check]:
    if not run.attempts:
        why = ": it was cut short or pruned, or is still under way" if run.planned else ""
        yield Check(name="complete", verdict="fail", message=f"the run is empty{why}.")
        return
    if (missing := run.planned - len(run.attempts)) > 0:
        message = f"the run lacks {counted(missing, 'attempt')}: it was cut short, or its traces were pruned."
        yield Check(name="complete", verdict="fail", message=message)
    yield from _unscored(run, rates[1:], max_unscored)
    measured = _measured(run)
    if not measured:
        yield Check(name="applies", verdict="fail", message="no metric scored any case.")
    elif only_loops_checked(run):
        yield Check(name="applies", verdict="fail", message=ONLY_LOOPS)
    if not any(record.requested for record in run.metrics.values()):
        yield from _unread(run)
    for metric, record in run.metrics.items():
        if metric in measured or metric in RARELY_APPLICABLE or not record.requested:
            continue
        if first := next((attempt for attempt in run.attempts if attempt.standing(metric) == "not_applicable"), None):
            message = "it applied to no case, so it checked nothing:"
            yield Check(name="applies", metric=metric, verdict="fail", message=message, detail=_reason(first, metric))


def only_loops_checked(run: RunRecord) -> bool:
    """An application that answers "Sorry, I cannot help" to everything makes no claim, and no loop."""
    measured = _measured(run)
    return measured == {"loop_detection"} and not run.metrics["loop_detection"].requested


def _measured(run: RunRecord) -> set[str]:
    scores = (score for attempt in run.attempts if not attempt.app_error for score in attempt.scores)
    return {score.metric for score in scores if score.status == "scored"}


def _unread(run: RunRecord) -> Iterator[Check]:
    """Says which expectations the default metrics leave unchecked, lest a pass be taken to cover them."""
    expectations = {attempt.golden_id: attempt.case.expected for attempt in run.attempts}.values()
    for field, count, metrics in [
        ("expected_output", sum(one.output is not None for one in expectations), "exact_match or answer_correctness"),
        ("context", sum(one.context is not None for one in expectations), "retrieval_recall"),
    ]:
        if count:
            message = f"no default metric reads the {field} of {counted(count, 'golden')}; name {metrics} for that."
            yield Check(name="unread", verdict="pass", message=message)


def _unscored(run: RunRecord, rates: Sequence[Rate], allowed: float) -> Iterator[Check]:
    for rate in rates:
        if unscored := rate.errors + rate.no_evidence:
            first = next(attempt for attempt in run.attempts if attempt.standing(rate.metric) in UNSCORED)
            causes = [
                rate.errors and counted(rate.errors, "error"),
                rate.no_evidence and f"{rate.no_evidence} lacking evidence",
            ]
            yield Check(
                name="scored",
                metric=rate.metric,
                verdict="pass" if unscored / len(run.attempts) <= allowed else "fail",
                message=f"{unscored} of {counted(len(run.attempts), 'attempt')} unscored "
                f"({', '.join(cause for cause in causes if cause)}; {allowed * 100:g}% allowed). The first:",
                detail=_reason(first, rate.metric),
            )


def _reason(attempt: Attempt, metric: str | None) -> str:
    own = (score.reason for score in attempt.scores if score.metric == metric)
    return attempt.fault or next(own, "its score is no longer stored")
