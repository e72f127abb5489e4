"""Compares a run with its baseline: pairs the goldens, and turns the statistics into checks."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from spanscore_scorer.gating.baseline import Baseline, BaselineGolden, check_same_metrics, outline
from spanscore_scorer.gating.soundness import RARELY_APPLICABLE
from spanscore_scorer.gating.usage import usage_changes, usage_checks
from spanscore_scorer.gating.verdict import BaselineComparison, Check, Flip, Measure, MetricChange
from spanscore_scorer.results.outcomes import UNSCORED, Standing
from spanscore_scorer.results.run_record import Attempt, RunRecord
from spanscore_scorer.results.run_view import golden_result
from spanscore_scorer.statistics.comparison import Change, Comparison, Verdict, compare
from spanscore_scorer.wording import counted, listed

Pairs = Mapping[str, tuple[BaselineGolden, BaselineGolden]]
Outcomes = dict[str, list[bool]]
_IF_MEANT = " (if that is meant, make a new baseline):"


class _Column(NamedTuple):
    """One thing that may have dropped: a pass rate, or the share of cases on which a metric gives a verdict."""

    metric: str | None
    coverage: bool = False

    def marks(self, golden: BaselineGolden) -> str:
        return golden.overall if self.metric is None else golden.metrics[self.metric]

    def outcomes(self, golden: BaselineGolden, *, in_baseline: bool) -> list[bool]:
        """An unscored repeat counts against the run. In the baseline it is left out, or it would lower the bar."""
        marks = self.marks(golden)
        if self.coverage:
            if in_baseline and "F" in marks and "P" not in marks:
                return []  # no pass to lose: a fix may put an apology, which makes no claim, in place of a false one
            return [mark != "-" for mark in marks if mark in "PF-"]
        left_out = ("E" if in_baseline else "") + ("-" if self.metric else "")
        return [mark == "P" for mark in marks if mark not in left_out]

    def paired(self, pairs: Pairs) -> tuple[Outcomes, Outcomes]:
        """Those of the baseline and of the run, on the goldens for which both have some."""
        before, after = {}, {}
        for golden_id, (old, new) in pairs.items():
            was, now = self.outcomes(old, in_baseline=True), self.outcomes(new, in_baseline=False)
            if was and now:
                before[golden_id], after[golden_id] = was, now
        return before, after


def compare_runs(
    baseline: Baseline, run: RunRecord, tolerance: float, max_increases: Mapping[Measure, float]
) -> tuple[BaselineComparison, list[Check]]:
    now = outline(run)
    check_same_metrics(baseline, now)
    shared = {key: (old, now.goldens[key]) for key, old in baseline.goldens.items() if key in now.goldens}
    pairs = {key: pair for key, pair in shared.items() if not _edited(*pair)}
    compared = _compare_columns(pairs, run.metrics, tolerance)
    rates = {column.metric: change for column, change in compared.changes.items() if not column.coverage}
    attempts = run.by_golden()
    regressed = _flips({metric: change.regressed for metric, change in rates.items()}, attempts, baseline)
    improved = _flips({metric: change.improved for metric, change in rates.items()}, attempts, baseline)
    metric_changes = [_metric_change(metric, change) for metric, change in rates.items()]
    is_open = any(change.verdict == "inconclusive" for change in rates.values())
    comparison = BaselineComparison(
        run_id=baseline.run_id,
        git_commit=baseline.git_commit,
        tolerance=tolerance,
        changes=metric_changes,
        usage=usage_changes(baseline, now, pairs),
        regressed=list(regressed.values()),
        improved=[flip for key, flip in improved.items() if key not in regressed],
        added=[key for key in now.goldens if key not in baseline.goldens],
        removed=[key for key in baseline.goldens if key not in now.goldens],
        edited=[key for key in shared if key not in pairs],
        # Ready-made cases have no application to call again.
        more_repeats=compared.more_repeats if is_open and run.app else None,
        more_goldens=compared.more_goldens if is_open else None,
    )
    checks = [_rate_check(change, tolerance, run.counts(change.metric)) for change in metric_changes]
    for column, change in compared.changes.items():
        if column.coverage:
            checks += _coverage(column, change, pairs)
    checks += usage_checks(comparison.usage, max_increases, baseline, now, pairs)
    checks += _golden_checks(comparison, pairs, attempts)
    if any(metric.key != baseline.metrics[name].key for name, metric in now.metrics.items()):
        message = "the judge has the same name as in the baseline but another address; it is taken to be the same."
        checks.append(Check(name="judge", verdict="pass", message=message))
    return comparison, checks


def _compare_columns(pairs: Pairs, metrics: Collection[str], tolerance: float) -> Comparison[_Column, str]:
    """All go through one test, so that together they keep to its rate of false alarms."""
    columns = [_Column(metric) for metric in (None, *metrics)]
    columns += [_Column(metric, coverage=True) for metric in metrics if metric not in RARELY_APPLICABLE]
    before, after = {}, {}
    for column in columns:
        was, now = column.paired(pairs)
        if was:
            before[column], after[column] = was, now
    return compare(before, after, tolerance=tolerance)


def _edited(old: BaselineGolden, new: BaselineGolden) -> bool:
    return old.expects != new.expects or bool(old.given and new.given and old.given != new.given)


def _may_have_fallen(old: BaselineGolden, new: BaselineGolden) -> bool:
    """Whether it fails a metric on which the baseline has no verdict to compare with."""
    return any(
        "E" in marks and set(marks) <= set("E-") and set(new.metrics[name]) & set("FX")
        for name, marks in old.metrics.items()
    )


def _flips(
    moved: Mapping[str | None, Sequence[str]], attempts: Mapping[str, Sequence[Attempt]], baseline: Baseline
) -> dict[str, Flip]:
    metrics: dict[str, list[str]] = {}
    for metric, golden_ids in moved.items():
        for golden_id in golden_ids:
            metrics.setdefault(golden_id, []).extend([metric] if metric else [])
    return {
        golden_id: Flip(
            golden=golden_result(attempts[golden_id], names),
            baseline_passed=baseline.goldens[golden_id].overall.count("P"),
            baseline_attempts=len(baseline.goldens[golden_id].overall),
            metrics=tuple(names),
        )
        for golden_id, names in metrics.items()
    }


def _metric_change(metric: str | None, change: Change[str]) -> MetricChange:
    assert change.difference and change.baseline_rate is not None and change.candidate_rate is not None
    return MetricChange(
        metric=metric,
        verdict=change.verdict,
        goldens=change.goldens,
        baseline_rate=change.baseline_rate,
        rate=change.candidate_rate,
        difference=change.difference.value,
        low=change.difference.low,
        high=change.difference.high,
        p_value=change.p_value,
    )


def _rate_check(change: MetricChange, tolerance: float, counts: Mapping[Standing, int]) -> Check:
    tolerated = f"{tolerance * 100:g} points"
    endings: dict[Verdict, str] = {
        "pass": f"no drop of more than {tolerated}",
        "fail": f"a drop of more than the {tolerated} tolerated",
        "inconclusive": f"a drop of more than {tolerated} is neither shown nor ruled out",
    }
    message = f"{change.baseline_rate:.1%} to {change.rate:.1%} on {counted(change.goldens, 'golden')}"
    if unscored := sum(counts[standing] for standing in UNSCORED):
        message += f", with {unscored:,} unchecked counted as not passed"
    if change.verdict == "inconclusive":
        message += f" (95% interval {change.low * 100:+.1f} to {change.high * 100:+.1f} points)"
    message += f"; {endings[change.verdict]}."
    return Check(name="baseline", metric=change.metric, verdict=change.verdict, message=message)


def _coverage(column: _Column, change: Change[str], pairs: Pairs) -> Iterator[Check]:
    """An agent that stops making claims, say, would otherwise keep a perfect faithfulness."""
    before, after = column.paired({key: pairs[key] for key in change.regressed})
    lost = [key for key in change.regressed if all(before[key]) and not any(after[key])]
    if change.verdict == "fail" or lost or (change.verdict == "inconclusive" and change.regressed):
        yield Check(
            name="coverage",
            metric=column.metric,
            verdict="fail" if change.verdict == "fail" else "inconclusive",
            message=f"it applies less often than in the baseline on {counted(len(change.regressed), 'golden')} "
            f"({change.baseline_rate:.1%} of cases to {change.candidate_rate:.1%}):",
            detail=listed(change.regressed),
        )


def _golden_checks(
    comparison: BaselineComparison, pairs: Pairs, attempts: Mapping[str, Sequence[Attempt]]
) -> Iterator[Check]:
    def check(verdict: Verdict, golden_ids: Sequence[str], message: str) -> Iterator[Check]:
        if golden_ids:
            count = counted(len(golden_ids), "golden")
            yield Check(name="goldens", verdict=verdict, message=message.format(count), detail=listed(golden_ids))

    def fails(golden_id: str) -> bool:
        return not all(attempt.passed for attempt in attempts[golden_id])

    if not pairs:
        yield Check(name="goldens", verdict="fail", message="the run and the baseline have no golden in common.")
    unknown = [key for key, pair in pairs.items() if _may_have_fallen(*pair)]
    new_failures = sum(map(fails, comparison.added))
    yield from check("inconclusive", comparison.removed, f"the run lacks {{}} of the baseline{_IF_MEANT}")
    yield from check("inconclusive", comparison.edited, f"input or expectations changed in {{}}{_IF_MEANT}")
    yield from check("inconclusive", unknown, "the baseline could not score {} that the run does not pass:")
    yield from check("pass", comparison.added, f"{{}} added since the baseline, not compared; {new_failures} failing:")
