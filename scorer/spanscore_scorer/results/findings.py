"""What a run shows, as plain data: its rates, and the goldens that did not pass."""

from collections import Counter
from collections.abc import Collection, Sequence

from msgspec import Struct

from spanscore_scorer.result import Stage
from spanscore_scorer.results.run_record import Attempt, RunRecord
from spanscore_scorer.results.summary import first_fault


class Rate(Struct, frozen=True, kw_only=True):
    """A pass rate, with its 95% interval clustered by golden. All three are None if the metric applied to no case."""

    metric: str | None
    """None for all metrics together."""
    rate: float | None
    low: float | None
    high: float | None
    passed: int
    failed: int
    """Crashes of the application included."""
    errors: int
    no_evidence: int
    not_applicable: int


class GoldenResult(Struct, frozen=True, kw_only=True):
    """How a golden fared. The fields from `reason` on describe its most telling repeat."""

    golden_id: str
    input: str | None
    """The scenario, for a conversation."""
    passed: int
    attempts: int
    unscored: bool = False
    """No repeat failed outright: those that did not pass lack a verdict."""
    reason: str | None = None
    stage: Stage | None = None
    turn: int | None = None
    trace_id: str | None = None


def rates_of(run: RunRecord) -> list[Rate]:
    """The overall one first."""
    rates = []
    for metric in (None, *run.metrics):
        counts = run.counts(metric)
        rate, low, high = run.interval(metric) or (None, None, None)
        rates.append(
            Rate(
                metric=metric,
                rate=rate,
                low=low,
                high=high,
                passed=counts["passed"],
                failed=counts["failed"] + counts["crashed"],
                errors=counts["error"],
                no_evidence=counts["no_evidence"],
                not_applicable=counts["not_applicable"],
            )
        )
    return rates


def golden_results(run: RunRecord) -> list[GoldenResult]:
    return [golden_result(attempts) for attempts in run.by_golden().values()]


def failing(goldens: Sequence[GoldenResult]) -> list[GoldenResult]:
    """Those that did not pass every repeat, the worst first."""
    found = (golden for golden in goldens if golden.passed < golden.attempts)
    return sorted(found, key=lambda golden: golden.passed / golden.attempts)


def first_stages(run: RunRecord) -> dict[str, int]:
    """Failed attempts by their first faulty stage, the commonest first.

    "application" is a crash or a time-out, and "none" a failure that blames no stage, such as a budget's.
    """
    stages = (
        (fault.stage or "none") if (fault := attempt.first_fault) else "application"
        for attempt in run.attempts
        if attempt.outcome == "failed"
    )
    return dict(Counter(stages).most_common())


def golden_result(attempts: Sequence[Attempt], metrics: Collection[str] = ()) -> GoldenResult:
    """From its repeats. A failure on one of `metrics` is shown in preference to any other."""
    missed = [attempt for attempt in attempts if not attempt.passed]
    failed = [attempt for attempt in missed if attempt.outcome == "failed"]
    shown = (failed or missed or attempts)[0]
    fault, reason = shown.first_fault, shown.reason
    for attempt in failed:
        if preferred := first_fault(score for score in attempt.scores if score.metric in metrics):
            shown, fault, reason = attempt, preferred, f"{preferred.metric}: {preferred.reason}"
            break
    turn = fault.turn if fault else None
    return GoldenResult(
        golden_id=shown.golden_id,
        input=shown.case.expected.scenario or shown.case.input,
        passed=len(attempts) - len(missed),
        attempts=len(attempts),
        unscored=bool(missed) and not failed,
        reason=reason,
        stage=fault.stage if fault else None,
        turn=turn,
        trace_id=shown.trace_ids[:turn][-1] if shown.trace_ids else None,
    )
